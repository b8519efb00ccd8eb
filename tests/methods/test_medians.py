import numpy as np
import pytest

import gpukm
from gpukm.backends.numpy import NumpyBackend
from tests import oracles
from tests.data import blobs, near_ties, some_rows
from tests.oracles import assert_same_bits


@pytest.mark.parametrize(
    ("d", "dtype"), [(1, np.float32), (37, np.float32), (5, np.uint8), (3, np.float16), (9, "f8")]
)
def test_centres_are_numpys_medians(backend, d, dtype):
    X = blobs(201, d, 3, dtype=dtype)
    options = {"method": "medians", "init": some_rows(X, 4), "tol": 0}
    result = gpukm.fit(X, 4, backend=backend, **options)
    medians = [np.median(X[result.labels == c].astype(np.float64), axis=0) for c in range(4)]
    np.testing.assert_array_equal(result.centers, np.array(medians, result.centers.dtype))
    np.testing.assert_array_equal(result.labels, oracles.nearest(X, result.centers, power=1))
    assert_same_bits(result, gpukm.fit(X, 4, backend="numpy", **options))


def test_weights_equal_repetition(backend):
    X, counts = blobs(120, 3, 3, spread=2), np.random.default_rng(0).integers(0, 4, 120)
    options = {"method": "medians", "init": some_rows(X, 4), "tol": 0}
    weighted = gpukm.fit(X, 4, sample_weight=counts, backend=backend, **options)
    repeated = gpukm.fit(X.repeat(counts, axis=0), 4, backend="numpy", **options)
    np.testing.assert_array_equal(weighted.centers, repeated.centers)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_near_ties(backend, dtype):
    X, centers = near_ties(200, 40, 6, dtype=dtype)
    model = gpukm.fit(centers, 6, method="medians", init=centers, backend="numpy")
    expected = oracles.nearest(X, centers, power=1)
    np.testing.assert_array_equal(model.predict(X, backend=backend), expected)


def test_holds_the_true_centres_where_outliers_throw_k_means():
    random = np.random.default_rng(0)
    true = np.array([[0, 0], [20, 0], [0, 20], [20, 20]], np.float64)
    X = np.vstack(
        [true.repeat(475, axis=0) + random.normal(size=(1900, 2)), random.normal(0, 500, (100, 2))]
    )
    medians, means = (gpukm.fit(X, 4, method=m, init=true + 3) for m in ("medians", "lloyd"))
    assert np.abs(medians.centers - true).max() < 0.3
    assert np.abs(means.centers - true).max(axis=1).min() > 10


def test_only_clusters_that_changed_are_recomputed(monkeypatch):
    X = np.vstack([blobs(500, 2, 1), blobs(100, 2, 1) + 1000])
    runs, medians = [], NumpyBackend.medians
    monkeypatch.setattr(
        NumpyBackend, "medians", lambda *given: runs.append(len(given[3]) - 1) or medians(*given)
    )
    gpukm.fit(X, 3, method="medians", init=X[[0, 1, -1]], tol=0, backend="numpy")
    assert runs[0] == 3
    assert set(runs[1:]) == {2}


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_seeding_gives_numpys_bits(cuda, init):
    X, options = blobs(150, 5, 4), {"method": "medians", "init": init, "random_state": 0}
    assert_same_bits(
        gpukm.fit(X, 4, backend=cuda, **options), gpukm.fit(X, 4, backend="numpy", **options)
    )
