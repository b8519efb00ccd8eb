"""`scale` and `missing`: a fit equals that of the table prepared by hand, wherever the rows are."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from tests.data import in_mixed_units, shards_of, with_gaps
from tests.every_method import CENTROID_METHODS
from tests.oracles import assert_same_bits, within

WHOLE = in_mixed_units(600, 4)
X = with_gaps(WHOLE)
COMPLETE = ~np.isnan(X).any(axis=1)
OPTIONS = {"random_state": 0, "max_iter": 10}
SLOW = pytest.mark.slow
OWN_OPTIONS = {"project": {"dim": 3}}


@pytest.mark.parametrize("method", CENTROID_METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_method_fits_the_scaled_complete_rows(method, dtype):
    rows, weights = X.astype(dtype), 1 + np.arange(len(X)) % 3
    options = {"method": method, **OPTIONS, **OWN_OPTIONS.get(method, {})}
    model = gpukm.fit(rows, 4, scale="minmax", missing="drop", sample_weight=weights, **options)
    kept = rows[COMPLETE].astype(np.float64)
    least, width = kept.min(axis=0), np.ptp(kept, axis=0)
    by_hand = ((kept - least) / width).astype(dtype)
    expected = gpukm.fit(by_hand, 4, sample_weight=weights[COMPLETE], **options)

    assert (model.scale, model.missing, model.inertia) == ("minmax", "drop", expected.inertia)
    np.testing.assert_array_equal(model.labels[COMPLETE], expected.labels)
    assert (model.labels[~COMPLETE] == -1).all()
    np.testing.assert_array_equal(model.sizes, expected.sizes)
    assert model.centers.dtype == dtype
    np.testing.assert_allclose((model.centers - least) / width, expected.centers, atol=1e-6)
    np.testing.assert_array_equal(model.transform(rows)[COMPLETE], expected.transform(by_hand))
    if method != "balanced":
        np.testing.assert_array_equal(model.predict(rows), model.labels)
        assert model.score(rows, weights) == -model.inertia
    if model.sketch_labels is not None:
        np.testing.assert_array_equal(model.sketch_labels < 0, ~COMPLETE)


@pytest.mark.parametrize("scale", [None, "standard", "minmax", "robust"])
@pytest.mark.parametrize("missing", ["mean", "median"])
def test_columns_are_filled_and_then_scaled(scale, missing):
    rows = X.astype(np.float32)
    fills = {"mean": np.nanmean, "median": np.nanmedian}[missing](rows.astype(np.float64), axis=0)
    filled = np.where(np.isnan(rows), fills, rows).astype(np.float32)
    model = gpukm.fit(rows, 4, scale=scale, missing=missing, **OPTIONS)
    assert_same_bits(model, gpukm.fit(filled, 4, scale=scale, **OPTIONS))
    np.testing.assert_array_equal(model.predict(rows[:7]), model.labels[:7])
    assert np.isnan(rows).sum() == np.isnan(X).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "standard", "missing": "drop"},
        pytest.param({"scale": "robust", "missing": "mean", "metric": "cosine"}, marks=SLOW),
        pytest.param({"missing": "median", "method": "fekm", "sample_size": 500}, marks=SLOW),
    ],
    ids=str,
)
def test_streams_to_the_same_bits(options, tmp_path):
    rows = with_gaps(in_mixed_units(24_000, 4))  # 960 kB
    rows[6000:12_000, 0] = np.nan  # whole blocks, and a whole file
    options = {"init": WHOLE[:4], "max_iter": 3, **options}
    expected = gpukm.fit(rows, 4, **options)
    for source in (shards_of(rows, tmp_path, 4), lambda: iter(np.array_split(rows, 9))):
        model = gpukm.fit(source, 4, memory_limit="1MB", **options)
        assert_same_bits(model, expected)
        np.testing.assert_array_equal(model.predict(source), expected.labels)


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["drop", "median"])
def test_stays_within_the_memory_limit(missing, tmp_path):
    np.save(tmp_path / "X.npy", with_gaps(np.tile(in_mixed_units(100_000, 4), 8), share=0.002))
    options = {"scale": "robust", "missing": missing, "max_iter": 2, "backend": "numpy"}
    with within(10_000_000):  # of 32 MB
        gpukm.fit(tmp_path / "X.npy", 4, memory_limit="10MB", **options)


@pytest.mark.parametrize("memory_limit", [None, pytest.param("1MB", marks=SLOW)])
def test_a_gpu_gives_the_same_bits_from_the_host_and_from_its_own_rows(cuda, memory_limit):
    import cupy

    rows = with_gaps(in_mixed_units(3000 if memory_limit else 200, 3, dtype=np.float32))
    options = {"scale": "standard", "missing": "drop", "init": np.nan_to_num(rows[:3]), "tol": 0.1}
    expected = gpukm.fit(rows, 3, backend="numpy", **options)
    assert_same_bits(
        gpukm.fit(rows, 3, backend=cuda, memory_limit=memory_limit, **options), expected
    )
    model = gpukm.fit(cupy.asarray(rows), 3, backend=cuda, memory_limit=memory_limit, **options)
    np.testing.assert_array_equal(model.centers.get(), expected.centers)
    np.testing.assert_array_equal(model.labels.get(), expected.labels)
    distances = model.distance_to_center(cupy.asarray(rows), model.labels)
    np.testing.assert_array_equal(distances.get(), expected.distance_to_center(rows))
    assert model.profile(cupy.asarray(rows)).to_records() == expected.profile(rows).to_records()


def test_a_dropped_row_has_no_label_and_no_distance():
    model, kept = gpukm.fit(X, 4, scale="standard", missing="drop", **OPTIONS), X[COMPLETE]
    scaled = ((each - kept.mean(axis=0)) / kept.std(axis=0) for each in (X, model.centers))
    table = cdist(*scaled)
    np.testing.assert_allclose(model.transform(X), table)
    distances, indices = model.nearest(X, 2)
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, :2])
    np.testing.assert_array_equal(indices < 0, np.isnan(distances))
    np.testing.assert_array_equal(model.distance_to_center(X), distances[:, 0])
    np.testing.assert_array_equal(model.distance_to_center(X, model.labels), distances[:, 0])
    np.testing.assert_array_equal(model.exemplars(X, 3), table.argsort(axis=0)[:3].T)
    assert np.isnan(model.distance_to_center(kept[:2], [-1, 0])).tolist() == [True, False]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_new_rows_may_all_be_dropped(metric):
    model, rows = gpukm.fit(WHOLE, 4, missing="drop", metric=metric, **OPTIONS), X[~COMPLETE][:2]
    assert model.predict(rows).tolist() == [-1, -1]
    assert np.isnan(model.transform(rows)).all()
    assert model.score(rows) == 0
    with pytest.raises(ValueError, match="every row of X has a missing value"):
        model.exemplars(rows)


def test_a_start_and_a_callbacks_centres_are_in_the_original_units():
    steps = []
    model = gpukm.fit(WHOLE, 4, scale="standard", tol=0, random_state=0, callback=steps.append)
    np.testing.assert_array_equal(steps[-1].centers, model.centers)
    means = [WHOLE[model.labels == label].mean(axis=0) for label in range(4)]
    np.testing.assert_allclose(model.centers, means)
    again = gpukm.fit(WHOLE, 4, scale="standard", init=model.centers[::-1], max_iter=1)
    np.testing.assert_array_equal(again.labels, 3 - model.labels)


def test_a_centre_of_equal_values_is_that_value():
    rows = np.repeat([[0, 19.99, 7], [1, 5.25, 7], [1, 300, 7]], [3, 7, 11], axis=0)
    model = gpukm.fit(rows, 3, scale="standard", init=rows[[0, 3, 10]])
    np.testing.assert_array_equal(model.centers, rows[[0, 3, 10]])


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_medoids_are_rows_of_x_as_it_was_given(metric):
    start = np.flatnonzero(COMPLETE)[[5, 100, 200, -1]]
    options = {"method": "medoids", "metric": metric, "scale": "robust"}
    model = gpukm.fit(X, 4, missing="drop", init=start, **options)
    np.testing.assert_array_equal(model.centers, X[model.medoid_indices])
    expected = gpukm.fit(X[COMPLETE], 4, init=[5, 100, 200, COMPLETE.sum() - 1], **options)
    np.testing.assert_array_equal(model.centers, expected.centers)
    with pytest.raises(ValueError, match=f"the row {COMPLETE.argmin()}, .* is dropped"):
        gpukm.fit(X, 4, missing="drop", init=[*start[:3], COMPLETE.argmin()], **options)


def test_a_checkpoint_resumes_and_knows_both_options(tmp_path):
    options = {"scale": "robust", "missing": "drop", "random_state": 0, "tol": 0}
    path, steps = tmp_path / "checkpoint", []
    gpukm.fit(X, 7, checkpoint=path, callback=lambda step: step.number == 2, **options)
    resumed = gpukm.fit(X, 7, checkpoint=path, callback=steps.append, **options)
    assert steps[0].number == 3
    assert_same_bits(resumed, gpukm.fit(X, 7, **options))
    for other in ({"scale": None}, {"missing": "mean"}):
        with pytest.raises(ValueError, match=f"other settings .{next(iter(other))} was"):
            gpukm.fit(X, 7, checkpoint=path, **options | other)


def test_a_batch_and_choose_k_take_both():
    options = {"scale": "standard", "missing": "drop", "improve": False, **OPTIONS}
    problems = [X, X[:300] * 7]
    for rows, model in zip(problems, gpukm.fit_batch(problems, 4, **options), strict=True):
        assert_same_bits(model, gpukm.fit(rows, 4, **options))
    choice = gpukm.choose_k(X, [3, 4, 5], silhouette_size=200, **options)
    expected = gpukm.choose_k(X[COMPLETE], [3, 4, 5], silhouette_size=200, **options)
    assert_same_bits(choice.fits[4], gpukm.fit(X, 4, **options))
    assert choice.silhouette == expected.silhouette
    np.testing.assert_array_equal(X[choice.sample_indices], X[COMPLETE][expected.sample_indices])


def test_passes_are_counted_and_the_defaults_take_none():
    def passes(**options):
        return gpukm.fit(WHOLE, 4, init=WHOLE[:4], max_iter=1, **options).n_passes

    assert passes(scale=None, missing="error") == passes()
    assert [passes(scale=scale) - passes() for scale in ("minmax", "standard")] == [1, 2]
    assert passes(missing="drop") == passes(scale="minmax", missing="mean") == passes() + 1


CELLS = {"n": [None, 2, 3, 40, 41], "x": [0.5, 1.5, None, 9.0, 8.0], "b": [True] * 4 + [None]}


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells).convert_dtypes(),
        lambda cells: pd.DataFrame(cells).convert_dtypes(dtype_backend="pyarrow"),
        lambda cells: pd.DataFrame(cells).convert_dtypes().astype(object),
        lambda cells: pytest.importorskip("polars").DataFrame(cells),
        pa.table,
    ],
    ids=["pandas", "nullable", "arrow-backed", "objects", "polars", "arrow"],
)
def test_a_frames_nulls_are_missing_values(make):
    frame, rows = make(CELLS), np.array(list(CELLS.values()), float).T
    expected = gpukm.fit(rows, 2, missing="median", random_state=0)
    assert_same_bits(gpukm.fit(frame, 2, missing="median", random_state=0), expected)
    with pytest.raises(ValueError, match=r"row 0 of X has NaN in column 'n'.*--missing drop"):
        gpukm.fit(frame, 2)


@pytest.mark.parametrize(
    ("values", "kind", "dtype"),
    [
        ([1, None, 200], "UInt8", np.float32),
        ([1, None, 200], "Int64", np.float32),
        ([1_700_000_001, None, 1_700_000_041], "Int64", np.float64),
        ([[1, 2], None, [200, 3]], "Int64", np.float32),
        ([[1, 2], [5, None], [200, 3]], "Int64", np.float32),
    ],
)
def test_a_null_does_not_change_how_integers_are_read(values, kind, dtype):
    pl = pytest.importorskip("polars")
    kind = pl.List(getattr(pl, kind)) if np.ndim(values[0]) else getattr(pl, kind)
    model = gpukm.fit(pl.DataFrame({"n": values}, {"n": kind}), 2, missing="drop")
    assert (model.centers.dtype, model.labels[1]) == (dtype, -1)
    np.testing.assert_array_equal(model.centers[model.labels[::2]].ravel(), np.ravel(values[::2]))


def edited(rows, place, value):
    rows = rows.copy()
    rows[place] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"scale": "zscore"}, "scale must be one of 'standard', 'minmax', 'robust'"),
        (X, {"missing": None}, "missing must be one of 'error', 'drop'"),
        (X, {}, f"row {COMPLETE.argmin()} of X has NaN .*--missing drop.*missing='drop'"),
        (X, {"scale": "robust"}, f"row {COMPLETE.argmin()} of X has NaN .*--missing drop"),
        (edited(X, -1, np.inf), {"missing": "drop"}, "row 599 of X has inf in column 0; values"),
        (edited(X, -1, -np.inf), {"missing": "mean"}, "row 599 of X has -inf in column 0"),
        (edited(X, np.s_[:, 1], np.nan), {"missing": "median"}, "no row .* in column 1: leave it"),
        (edited(X, np.s_[:, 1:3], np.nan), {"missing": "drop"}, "in columns 1, 2: leave them"),
        (np.where(np.eye(5), np.nan, 1), {"missing": "drop"}, "every row .*--missing mean"),
        (X, {"missing": "drop", "sample_weight": ~COMPLETE}, "every row of non-zero weight"),
        (edited(WHOLE, np.s_[1:, 0], np.nan), {"missing": "drop"}, "k = 2 is more than the 1 rows"),
        (X, {"missing": "drop", "sample_weight": np.ones(5)}, "X has 600 rows"),
        (WHOLE, {"scale": "minmax", "init": np.ones((2, 3))}, r"init has shape \(2, 3\)"),
        (csr_array(WHOLE), {"scale": "standard"}, "need dense rows"),
        (csr_array(X), {}, "has NaN in column .; values must be finite"),
        (np.eye(4), {"missing": "drop", "method": "medoids", "metric": "precomputed"}, "not for"),
        (
            np.float32([[0], [1e-30], [2e-30], [3e-30], [1e30]]),
            {"scale": "robust"},
            "row 4 .*large",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(rows, 2, **options)


def test_bad_new_rows_are_named_as_they_were_given():
    model = gpukm.fit(WHOLE, 4, scale="standard", **OPTIONS)
    for rows, message in [
        (X, f"row {COMPLETE.argmin()} of X has NaN .*fit with --missing drop"),
        (edited(WHOLE, (9, 2), 1e120), r"row 9 of X has 1e\+120 in column 2"),
        (WHOLE[:, :4], "X has 4 columns, but the model has 5"),
        (csr_array(WHOLE), "must be dense"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


def test_an_estimator_refuses_what_it_would_not_apply():
    with pytest.raises(ValueError, match="Pipeline"):
        gpukm.KMeans(2, method_options={"scale": "standard"}).fit(WHOLE)
