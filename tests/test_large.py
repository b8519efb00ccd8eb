"""Hard inputs that are too large for `make test`."""

import hashlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from tests import oracles
from tests.data import blobs, mnist, some_rows
from tests.oracles import within

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["lloyd", "fekm", "medians"])
def test_long_sums(method):
    X = np.array([[1], [3]], np.float32).repeat(20_000_000, axis=0)
    result = gpukm.fit(X, 1, method=method)
    assert (result.centers.tolist(), result.inertia) == ([[2]], 4e7)


def test_fresh_processes_give_the_same_bits():
    script = """
import hashlib, numpy as np, gpukm
X = np.random.default_rng(0).random((200_000, 4), np.float32)
result = gpukm.fit(X, 2000, random_state=0, max_iter=20)
print(hashlib.sha256(result.centers.tobytes() + result.labels.tobytes()).hexdigest())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
    assert len(first.strip()) == 2 * hashlib.sha256().digest_size


def test_more_than_two_billion_values():
    X = np.zeros((2**21 + 5, 1024), np.uint8)
    X[-3:, -1] = 9
    result = gpukm.fit(X, 2, init=X[[0, -1]], tol=0)
    assert result.labels[-4:].tolist() == [0, 1, 1, 1]
    assert (result.labels.sum(), result.centers[1, -1], result.inertia) == (3, 9, 0)


def lattice(k):
    return np.column_stack(np.unravel_index(np.arange(k), (65, 65, 65))).astype(np.float32)


def test_more_than_two_billion_pairs_and_65_535_clusters():
    centers = lattice(66_000)
    result = gpukm.fit(centers + 0.25, 66_000, init=centers, max_iter=1)
    np.testing.assert_array_equal(result.labels, np.arange(66_000))
    assert result.inertia == 0


def test_more_than_262_144_clusters():
    centers = lattice(270_000)
    model = replace(gpukm.fit(centers[:2], 2), centers=centers)
    labels = model.predict(centers[-9000:] + 0.25)
    np.testing.assert_array_equal(labels, np.arange(261_000, 270_000))


def test_twenty_thousand_clusters_inside_a_gigabyte():
    X = blobs(200_000, 32, 50)
    with within(10**9):
        result = gpukm.fit(X, 20_000, memory_limit="1GB", random_state=0, max_iter=3)
        labels = result.predict(X)
    np.testing.assert_array_equal(labels, result.labels)
    np.testing.assert_array_equal(labels[-200:], oracles.nearest(X[-200:], result.centers))


def test_medoids_of_200_000_rows_inside_two_gigabytes():
    true = np.random.default_rng(0).normal(0, 20, (20, 10))
    X = (true.repeat(10_000, axis=0) + np.random.default_rng(1).normal(size=(200_000, 10))).astype(
        np.float32
    )
    with within(2 * 10**9):
        result = gpukm.fit(X, 20, method="medoids", memory_limit="2GB", random_state=0)
    assert sorted(result.medoid_indices // 10_000) == list(range(20))
    np.testing.assert_array_equal(result.centers, X[result.medoid_indices])


def test_medoids_of_all_mnist_inside_two_gigabytes():
    X = mnist()
    with within(2 * 10**9):
        result = gpukm.fit(X, 10, method="medoids", memory_limit="2GB", random_state=0)
    np.testing.assert_array_equal(result.centers, X[result.medoid_indices])


def wide_sparse(n):
    random = np.random.default_rng(0)
    offsets = np.append(0, np.cumsum(np.where(np.arange(n) % 1000, 20, 0)))
    columns = random.integers(0, 100_000, offsets[-1])  # unsorted, with repeats
    return csr_array((random.random(len(columns), np.float32), columns, offsets), (n, 100_000))


def test_medoids_of_a_wide_sparse_matrix_are_its_rows():
    X = wide_sparse(9000)  # 3.6 GB if it were dense
    with within(3 * 10**8):
        result = gpukm.fit(X, 5, method="medoids", max_iter=1, random_state=0, memory_limit="300MB")
    np.testing.assert_array_equal(result.centers, X[result.medoid_indices].toarray())


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "cosine"}, *({"method": m} for m in ["project", "sparsify", "minibatch"])],
    ids=str,
)
def test_a_huge_sparse_matrix_is_never_dense(options):
    X = wide_sparse(1_000_000)
    with within(2 * 10**9):
        result = gpukm.fit(X, 5, max_iter=2, random_state=0, **options)
    np.testing.assert_array_equal(result.labels[-2000:], result.predict(X[-2000:]))


@pytest.mark.parametrize("method", ["lloyd", "project", "sparsify", "fekm", "minibatch"])
@pytest.mark.parametrize("limit", [None, 10**8])
def test_extra_memory_on_mnist(method, limit):
    X = mnist()
    with within(limit or 1.5 * X.nbytes):
        gpukm.fit(X, 100, method=method, max_iter=5, memory_limit=limit, random_state=0)


def test_a_file_streams_inside_its_budget(tmp_path):
    X = blobs(1_000_000, 64, 10)
    np.save(tmp_path / "X.npy", X)
    for method in ("lloyd", "fekm"):
        with within(5 * 10**7):
            options = {"init": some_rows(X, 10), "max_iter": 4, "memory_limit": "50MB"}
            gpukm.fit(tmp_path / "X.npy", 10, method=method, **options)
