"""A light row counts in full, however heavy the others are."""

from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest

import gpukm
from gpukm.backends.fixed_point import MAX_LIMBS, Extent, FixedPointFormat, weight_limbs
from tests import oracles


def column(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(-1, 1)


def exact_median(values, weights):
    order = np.argsort(values)
    running = list(accumulate(Fraction(weight) for weight in weights[order].tolist()))
    lower = next(place for place, up_to in enumerate(running) if 2 * up_to >= running[-1])
    upper = next(place for place, up_to in enumerate(running) if 2 * up_to > running[-1])
    return (float(values[order[lower]]) + float(values[order[upper]])) / 2


@pytest.mark.parametrize("weights", [[1, 1, 100, 1e20], [1e-50, 1e-50, 1e-48, 1e50]])
def test_a_heavy_row_leaves_another_clusters_median_alone(backend, weights):
    options = {"method": "medians", "init": column(0, 1000), "backend": backend}
    result = gpukm.fit(column(0, 1, 10, 1000), 2, sample_weight=weights, **options)
    assert result.centers.ravel().tolist() == [10, 1000]


@pytest.mark.parametrize(
    ("light", "median"), [([1, 3], 4), ([3, 1], 2), ([2, 2], 3), ([1, 1 + 2**-52], 4)]
)
def test_light_rows_tip_the_balance_between_heavy_ones(backend, light, median):
    weights = [1e50, *np.array(light) * 2.0**-160, 1e50]
    options = {"method": "medians", "sample_weight": weights, "backend": backend}
    assert gpukm.fit(column(0, 2, 4, 9), 1, **options).centers.item() == median


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_medians_are_those_of_exact_fractions(engine, dtype):
    random, offsets = np.random.default_rng(0), np.array([0, 1, 3, 9, 21, 45])
    X = (random.integers(0, 12, (45, 5)) * (1 if dtype == np.uint8 else -1.37)).astype(dtype)
    for sizes in ([0.1], [0.1, 0.2, 0.3], [1, 2**32 - 1, 2**32], [1e-50, 1 / 3, 1e50]):
        members, weights = random.permutation(45), random.choice(np.float64(sizes), 45)
        found = engine.to_host(engine.medians(engine.to_device(X), members, offsets, weights))
        expected = [
            [exact_median(values, weights[run]) for values in X[members[run]].T]
            for run in map(slice, offsets, offsets[1:])
        ]
        np.testing.assert_array_equal(found, np.array(expected, found.dtype))


@pytest.mark.parametrize(("weights", "count"), [([1, 2, 4e9], 1), ([0.1], 2), ([1e-50, 1e50], 13)])
def test_weights_take_the_fewest_limbs_that_hold_them(weights, count):
    limbs = weight_limbs(np.float64(weights)).astype(object)
    integers = sum(limb << 32 * place for place, limb in enumerate(limbs))
    assert len({Fraction(w) / i for w, i in zip(weights, integers, strict=True)}) == 1
    assert len(limbs) == count


@pytest.mark.parametrize("method", ["lloyd", "fekm", "project"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_lightest_rows_have_their_mean_beside_the_heaviest(backend, method, dtype):
    X, weights = column(0.1, 1, 10, 1e30, dtype=dtype), np.array([1e-50, 1e-50, 1e-48, 1e50])
    options = {"method": method, "init": X[[0, 3]], "sample_weight": weights, "backend": backend}
    expected = column(oracles.exact_mean(X[:3, 0], weights[:3]), 1e30, dtype=dtype)
    np.testing.assert_array_max_ulp(gpukm.fit(X, 2, **options).centers, expected, 1)


def test_no_format_has_more_limbs_than_the_kernels_are_checked_with():
    widest = FixedPointFormat.covering(Extent(1e100, 5e-324), np.float64, Extent(1e50, 1e-50))
    assert widest.limbs == MAX_LIMBS


def test_a_near_tie_of_ordinary_weights_falls_as_in_the_first_release(backend):
    X, weights = np.arange(3000, dtype=np.float32)[:, None], np.repeat([0.3, 0.1, 0.4], 1000)
    result = gpukm.fit(X, 1, method="medians", init=X[:1], sample_weight=weights, backend=backend)
    assert (result.centers.item(), exact_median(X[:, 0], weights)) == (1999, 2000)
