"""Inputs that have broken other clustering libraries, through every method that they apply to."""

import numpy as np
import pytest

import gpukm
from tests import oracles
from tests.data import blobs, some_rows
from tests.every_method import CENTROID_METHODS
from tests.oracles import assert_same_bits

# With these options, each method's centres are the means of their clusters.
MEANS = {"lloyd": {}, "fekm": {}, "project": {}, "sparsify": {"keep": 1, "sampling": "uniform"}}
SEEDINGS = ["k-means++", "k-means||", "random"]


def column(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(-1, 1)


@pytest.fixture
def fit(backend, method):
    def fit(X, k, **options):
        # Limits that bind have answers of their own, which test_balanced.py checks.
        own = {**MEANS, "minibatch": {"batch_size": 32}, "balanced": {"size_min": 0}}.get(
            method, {}
        )
        usual = {"method": method, "backend": backend, "random_state": 0}
        return gpukm.fit(X, k, **usual | own | options)

    return fit


every_method = pytest.mark.parametrize("method", CENTROID_METHODS)
means = pytest.mark.parametrize("method", MEANS)


@every_method
@pytest.mark.parametrize("d", [8, 16])
def test_blobs_far_from_the_origin(fit, d):
    start, true = column(-10001, -10000, 10000, 10001).repeat(d, axis=1), np.arange(64) % 4
    X = (start[true] + np.random.default_rng(0).normal(0, 0.05, (64, d))).astype(np.float32)
    np.testing.assert_array_equal(fit(X, 4, init=start, max_iter=2).labels, true)


@means
def test_a_tiny_inertia_survives(fit):
    X = column(-64 - 2**-10, -64 + 2**-10, 64 - 2**-10, 64 + 2**-10)
    assert fit(X, 2).inertia == 2**-18


@pytest.mark.parametrize(
    "method",
    [pytest.param(m, marks=pytest.mark.slow) if m == "medoids" else m for m in CENTROID_METHODS],
)
def test_float16_sums_do_not_overflow(fit, backend):
    n = 70_000 if backend == "numpy" else 330  # 330 x 200 is past float16 already
    result = fit(column(200, 300, dtype=np.float16).repeat(n, axis=0), 2, max_iter=1)
    assert (sorted(result.centers.ravel()), result.inertia) == ([200, 300], 0)


def ranged(kind):
    X = blobs(60, 12, 3)
    if kind == "outlier":
        X[7] *= 1e9
    elif kind == "constant":
        X[:, 2] = 12345.678
    else:
        X *= np.float32(kind)
    return X


@means
@pytest.mark.parametrize("kind", [1e30, 1e-30, 1e-42, "outlier", "constant"])
def test_any_range_gives_what_a_float64_loop_does(fit, kind):
    X = ranged(kind)
    centers, labels, _ = oracles.lloyd(X, X[5:9])
    result = fit(X, 4, init=X[5:9], tol=0)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_max_ulp(result.centers, centers, 1)


@pytest.mark.parametrize("method", ["minibatch", "medians", "medoids"])
@pytest.mark.parametrize("scale", [2.0**100, 2.0**-100])
def test_a_power_of_two_changes_no_label(fit, scale):
    X = blobs(40, 12, 3)
    expected = fit(X, 4, max_iter=2, backend="numpy")
    np.testing.assert_array_equal(fit(X * np.float32(scale), 4, max_iter=2).labels, expected.labels)


@every_method
def test_an_empty_cluster_is_put_to_use(fit, method):
    result = fit(column(100, 101, 110, 111), 3, init=column(100, 110, 900))
    assert len(set(result.labels)) == 3
    expected = 1 if result.metric == "manhattan" else 0.5
    assert result.inertia == pytest.approx(expected, rel=0.1 if method == "minibatch" else 0)


@every_method
def test_duplicates(fit, backend):
    X = np.zeros((249, 512) if backend == "numpy" else (25, 16), np.float32)
    X[-1] = 1
    assert sorted(np.bincount(fit(X, 2).labels)) == [1, len(X) - 1]
    with pytest.warns(RuntimeWarning, match="fewer than k = 3 distinct rows"):
        result = fit(X, 3)
    assert np.isfinite(result.centers).all()
    assert (result.converged, result.inertia) == (True, 0)


@every_method
def test_a_start_on_three_equal_rows(fit):
    result = fit(column(0, 5, 9).repeat(50, axis=0), 3, init=column(0, 0, 0))
    assert (sorted(result.centers.ravel()), result.inertia) == ([0, 5, 9], 0)


@every_method
@pytest.mark.parametrize("init", SEEDINGS)
def test_a_weightless_row_is_never_a_centre(fit, init, backend):
    for seed in range(8 if backend == "numpy" else 1):
        X, weights = column(0, 0, 7, 7, 5000), [1, 1, 1, 1, 0]
        result = fit(X, 2, sample_weight=weights, init=init, random_state=seed)
        assert sorted(result.centers.ravel()) == [0, 7]


@means
def test_weighted_means(fit):
    result = fit(column(0, 4, 20, 24), 2, sample_weight=[3, 9, 5, 5], init=column(0, 24))
    assert (result.centers.ravel().tolist(), result.inertia) == ([3, 22], 76)


@pytest.mark.parametrize("method", [*MEANS, "medians"])
def test_stops_when_no_label_changes(fit, backend):
    X = np.random.default_rng(0).normal(size=(6000 if backend == "numpy" else 100, 6)).astype("f4")
    result = fit(X, 4, tol=0, max_iter=1000)
    assert (result.converged, result.history[-1].shift) == (True, 0)
    assert all(step.shift > 0 for step in result.history[:-1])


@every_method
def test_labels_are_not_stale(fit, backend):
    X = np.random.default_rng(0).random((2000 if backend == "numpy" else 60, 2), np.float32)
    result = fit(X, 20, max_iter=2, init=X[:20])
    np.testing.assert_array_equal(result.labels, result.predict(X))
    differences = np.abs(X.astype(np.float64) - result.centers[result.labels])
    power = 1 if result.metric == "manhattan" else 2
    assert result.inertia == pytest.approx((differences**power).sum(), rel=1e-12)


@every_method
def test_transform_gives_distances(fit):
    centers = np.array([[0, 0], [6, 8]], np.float32)
    result = fit(centers, 2, init=centers)
    assert result.transform([[3, 4]]).tolist() == [
        [7, 7] if result.metric == "manhattan" else [5, 5]
    ]


def test_a_median_is_taken_in_each_column(backend):
    X = np.array([(0, 9), (1, 0), (2, 8), (3, 7), (4, 1)], np.float32)
    result = gpukm.fit(X, 1, method="medians", backend=backend)
    assert (result.centers.tolist(), result.inertia) == ([[2, 7]], 22)


@pytest.mark.parametrize("d", [1, 3, 15, 17, 100, 1536, 4097])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_shapes(backend, d, dtype):
    X = blobs(500 if backend == "numpy" else 21, d, 4, dtype=dtype)
    start = some_rows(X, 7)
    centers, labels, _ = oracles.lloyd(X, start, max_iter=1)
    result = gpukm.fit(X, 7, init=start, max_iter=1, tol=0, backend=backend)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_allclose(result.centers, centers, rtol=1e-7, atol=1e-14)


@every_method
def test_one_cluster_and_as_many_as_rows(fit):
    X = blobs(9, 3, 2)
    assert not fit(X, 1).labels.any()
    result = fit(X, 9)
    assert (sorted(result.labels), result.inertia) == (list(range(9)), 0)


@every_method
def test_a_bad_value_at_the_very_end(fit):
    X = blobs(40, 3, 2)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=r"row 19 of X\[1\] has NaN in column 2"):
        fit(np.split(X, 2), 2)
    with pytest.raises(ValueError, match="k = 5 is more than the 3 rows"):
        fit(X[:3], 5)
    assert fit(X[:-1], 2, max_iter=1).n_iter == 1


@every_method
def test_any_layout(fit, tmp_path, backend):
    X = blobs(30, 3, 3)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    layouts = [
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f4"),
        unaligned,
        np.load(tmp_path / "X.npy", mmap_mode="r"),
    ]
    options = {"init": np.asfortranarray(X[:3]), "max_iter": 1}
    expected = fit(X, 3, backend="numpy", **options)
    for layout in layouts:
        assert_same_bits(fit(layout, 3, **options), expected)
        np.testing.assert_array_equal(layout, X)


@pytest.mark.parametrize("method", ["lloyd", "fekm", "minibatch", "medoids"])
@pytest.mark.parametrize("zero_rows", [0, 1])
def test_cosine_groups_by_direction(fit, method, zero_rows):
    X = np.array([(1, 0), (50, 0), (0, 1), (0, 50), *[(0, 0)] * zero_rows], np.float32)
    result = fit(X, 2, metric="cosine")
    assert result.labels[0] == result.labels[1] != result.labels[2] == result.labels[3]
    assert result.inertia == zero_rows
    assert np.isfinite(result.transform(X)).all()
    if method != "medoids":
        assert sorted(result.centers.tolist()) == [[0, 1], [1, 0]]
