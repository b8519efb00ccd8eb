"""The statistics behind `scale` and `missing` are exact, whatever the blocks."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import gpukm
from gpukm.data.preprocessing.moments import exact_sums
from gpukm.sources.dropped import DroppedRows
from tests.data import with_gaps

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "normal": RANDOM.normal(size=401),
    "ties": RANDOM.integers(-1, 3, 401) * 1.0,
    "far from zero": 1.7e9 + RANDOM.normal(size=401) / 1000,
    "any size": RANDOM.normal(size=401) * 10.0 ** RANDOM.integers(-40, 40, 401),
    "neighbours": 1 + RANDOM.integers(0, 5, 401) * 2.0**-52,
    "tiny": RANDOM.normal(size=401) * 1e-200,
    "signed zeros": RANDOM.choice([-0.0, 0.0, 1.0, 2.0], 401),
}
X = np.column_stack(list(COLUMNS.values()))


def learned(rows, **options):
    return gpukm.fit(rows, 1, backend="numpy", **options)._preprocessing


def exact_quantile(column, share):
    ordered, place = sorted(map(Fraction, column)), share * (len(column) - 1)
    lower, upper = ordered[int(place)], ordered[-(-place // 1)]
    return float(lower + (upper - lower) * (place % 1))


def test_sums_are_exact():
    terms = np.vstack([X.T, np.full(len(X), 5e-324), np.full(len(X), 1e150 / 3)])
    expected = [sum(map(Fraction, row)) for row in terms]
    assert [Fraction(each, 2**1126) for each in exact_sums(terms)] == expected


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)],
)
def test_a_scale_is_scikit_learns(scale, scaler):
    rows = np.column_stack([X[:400, :2] * [1e4, 1], np.full(400, 0.1)])
    found = learned(rows, scale=scale)
    expected = scaler().fit_transform(rows)
    np.testing.assert_allclose(found.scaled(rows, rows.dtype), expected, atol=1e-12)
    assert (found.offsets[2], found.divisors[2]) == (0.1, 1)


def test_means_are_correctly_rounded_and_deviations_do_not_cancel():
    found = learned(X, scale="standard")
    for column, mean, deviation in zip(X.T, found.offsets, found.divisors, strict=True):
        values = list(map(Fraction, column))
        assert mean == float(sum(values) / len(values))
        variance = sum((value - Fraction(mean)) ** 2 for value in values) / len(values)
        assert float(Fraction(deviation) ** 2 / variance) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("n", [1, 2, 3, 398, 401])
def test_quartiles_are_exact(n):
    found = learned(X[:n], scale="robust")
    lower, median, upper = (
        np.array([exact_quantile(column, Fraction(quarters, 4)) for column in X[:n].T])
        for quarters in (1, 2, 3)
    )
    np.testing.assert_array_equal(found.offsets, median)
    np.testing.assert_array_equal(found.divisors, np.where(upper > lower, upper - lower, 1))


def test_a_fill_is_that_of_the_values_that_are_present():
    rows = with_gaps(X)
    present = [column[~np.isnan(column)] for column in rows.T]
    medians = [exact_quantile(column, Fraction(1, 2)) for column in present]
    means = [float(sum(map(Fraction, column)) / len(column)) for column in present]
    assert learned(rows, missing="median").fills.tolist() == medians
    assert learned(rows, missing="mean").fills.tolist() == means


@pytest.mark.filterwarnings("ignore:the centres and the samples")
@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_a_small_budget_changes_only_the_passes(scale):
    rows, weights = with_gaps(X[:150]), np.random.default_rng(1).random(150)
    options = {"scale": scale, "missing": "median", "sample_weight": weights}
    found, expected = learned(rows, memory_limit="100kB", **options), learned(rows, **options)
    np.testing.assert_equal(found.arrays, expected.arrays)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
@pytest.mark.parametrize("missing", ["drop", "mean", "median"])
def test_weights_equal_repetition(scale, missing):
    rows, weights = with_gaps(X[:, :3]), np.arange(len(X)) % 4
    rows[0] = 1e30  # it weighs 0
    found = learned(rows, scale=scale, missing=missing, sample_weight=weights / 8)
    expected = learned(rows.repeat(weights, axis=0), scale=scale, missing=missing)
    for name, array in expected.arrays.items():
        rtol = 1e-15 if scale == "standard" or missing == "mean" else 0  # products are rounded
        np.testing.assert_allclose(found.arrays[name], array, rtol=rtol * 10)


def test_a_light_row_decides_a_median_between_heavy_ones():
    rows, weights = [[0.0], [1], [10], [1000], [np.nan]], [1e30, 1, 2, 1e30, 1]
    assert learned(rows, missing="median", sample_weight=weights).fills == 10


def test_dropped_rows_are_numbered_both_ways():
    dropped, kept = DroppedRows(8, np.array([0, 1, 4, 7])), np.array([2, 3, 5, 6])
    np.testing.assert_array_equal(dropped.among_all(np.arange(4)), kept)
    np.testing.assert_array_equal(dropped.among_kept(kept), np.arange(4))
    assert dropped.marked(kept).tolist() == [-1, -1, 2, 3, -1, 5, 6, -1]
