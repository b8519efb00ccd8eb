"""Exact k-means against an independent loop, and the laws that it obeys."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import gpukm
from tests import oracles
from tests.data import blobs, mnist, real, some_rows
from tests.oracles import assert_same_bits


@pytest.mark.slow
@pytest.mark.parametrize(("k", "most"), [(10, 300), (100, 30)])
def test_every_mnist_label_equals_a_float64_loops(k, most):
    X = mnist()
    start = some_rows(X, k)
    result = gpukm.fit(X, k, init=start, tol=0, max_iter=most)
    centers, labels, n_iter = oracles.lloyd(X, start, most, label=oracles.nearest_by_product)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_max_ulp(result.centers, centers, 1)
    assert (result.n_iter, result.converged) == (n_iter, k == 10)


@pytest.mark.parametrize(
    ("d", "dtype"),
    [(3, np.float32), (20, np.float32), (32, np.uint8), (24, np.float16), (20, np.float64)],
)
def test_equals_the_plain_loop(backend, d, dtype):
    X = blobs(300, d, 4, dtype=dtype, spread=3)
    start = some_rows(X, 7)
    result = gpukm.fit(X, 7, init=start, tol=0, backend=backend)
    centers, labels, n_iter = oracles.lloyd(X, start)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_allclose(result.centers, centers, rtol=1e-12)
    assert result.n_iter == n_iter == len(result.history)
    assert result.n_passes == n_iter + 2
    assert result.inertia == pytest.approx(oracles.cost(X, centers, labels), rel=1e-12)
    assert_same_bits(result, gpukm.fit(X, 7, init=start, tol=0, backend="numpy"))


@pytest.mark.parametrize("narrow", [False, True])
def test_a_slice_of_mnist_gives_numpys_bits(cuda, narrow):
    X = (real("mnist") if narrow else mnist())[:200]
    options = {"init": some_rows(X, 10), "max_iter": 5}
    result = gpukm.fit(X, 10, backend=cuda, **options)
    assert result.backend == "cuda:0"
    assert_same_bits(result, gpukm.fit(X, 10, backend="numpy", **options))


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["lloyd", "project", "sparsify"])
@pytest.mark.parametrize("k", [10, 100])
def test_all_of_mnist_gives_numpys_bits_on_a_gpu(method, k):
    fits = [
        gpukm.fit(mnist(), k, method=method, random_state=0, max_iter=30, backend=backend)
        for backend in ("cuda", "numpy")
    ]
    assert_same_bits(*fits)


def test_tol_means_what_it_does_in_scikit_learn():
    X = blobs(3000, 6, 5, spread=3, dtype=np.float64)
    start = some_rows(X, 9)
    for tol in (1e-2, 1e-3, 1e-4):
        peer = KMeans(9, init=start, n_init=1, tol=tol).fit(X)
        result = gpukm.fit(X, 9, init=start, tol=tol)
        assert result.n_iter == peer.n_iter_
        np.testing.assert_allclose(result.centers, peer.cluster_centers_)


def test_weights_equal_repetition(backend):
    X = blobs(150, 3, 4, spread=2)
    counts = np.random.default_rng(0).integers(0, 4, 150)
    options = {"init": some_rows(X, 5), "tol": 0, "backend": backend}
    weighted = gpukm.fit(X, 5, sample_weight=counts, **options)
    repeated = gpukm.fit(X.repeat(counts, axis=0), 5, **options)
    np.testing.assert_array_equal(weighted.centers, repeated.centers)
    assert weighted.inertia == pytest.approx(repeated.inertia, rel=1e-12)


def test_an_iteration_limit_leaves_outputs_that_agree(backend):
    X = blobs(300, 3, 2, spread=4)
    result = gpukm.fit(X, 9, init=some_rows(X, 9), max_iter=2, backend=backend)
    assert (result.n_iter, result.converged) == (2, False)
    np.testing.assert_array_equal(result.labels, result.predict(X))
    assert result.inertia == pytest.approx(oracles.cost(X, result.centers, result.labels), 1e-12)
    np.testing.assert_array_equal(result.transform(X).argmin(axis=1), result.labels)


def test_threads_do_not_change_a_bit():
    X = blobs(20_000, 30, 10, spread=4)
    fits = []
    for threads in (1, 2, 5):
        with threadpool_limits(threads):
            fits.append(gpukm.fit(X, 40, random_state=1, backend="numpy"))
    assert_same_bits(fits[1], fits[0])
    assert_same_bits(fits[2], fits[0])


def test_an_empty_cluster_moves_to_the_farthest_row(backend):
    X = np.array([[0.0], [1], [2], [10], [-8]], np.float32)
    start = np.array([[1.0], [500], [600]])
    result = gpukm.fit(X, 3, init=start, max_iter=1, backend=backend)
    assert result.centers.ravel().tolist() == [1, 10, -8]


def test_device_arrays_in_give_device_arrays_out(cuda):
    import cupy

    X = blobs(200, 3, 4)
    result = gpukm.fit(cupy.asarray(X), 4, init=X[:4])
    assert isinstance(result.centers, cupy.ndarray)
    np.testing.assert_array_equal(result.labels.get(), gpukm.fit(X, 4, init=X[:4]).labels)
    assert isinstance(result.predict(cupy.asarray(X)), cupy.ndarray)
    assert isinstance(result.predict(X), np.ndarray)
