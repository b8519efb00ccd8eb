"""Sparse input, and the cosine metric that usually goes with it."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score

import gpukm
from tests.data import blobs, real_file, sparse_rows
from tests.oracles import assert_same_bits

DENSE = sparse_rows(150, 30, 4)
METHODS = [
    {},
    {"metric": "cosine"},
    {"method": "project", "dim": 10},
    {"method": "sparsify", "keep": 0.7},
    {"method": "minibatch", "batch_size": 40, "max_iter": 2},
    {"method": "medoids"},
]


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_equals_its_dense_twin(backend, options):
    options = {"init": DENSE[1:5], "random_state": 0, "max_iter": 4} | options
    X, weights = sparse.csr_array(DENSE), np.arange(150) % 3
    result = gpukm.fit(X, 4, sample_weight=weights, backend=backend, **options)
    twin = gpukm.fit(DENSE, 4, sample_weight=weights, backend="numpy", **options)
    assert_same_bits(result, gpukm.fit(X, 4, sample_weight=weights, backend="numpy", **options))
    np.testing.assert_allclose(result.centers, twin.centers, rtol=1e-6)
    np.testing.assert_array_equal(result.labels[1:], twin.labels[1:])
    np.testing.assert_array_equal(result.labels, result.predict(X))
    assert result.inertia == pytest.approx(twin.inertia, rel=1e-6)


def untidy():
    """Every entry twice as halves, in falling order of column, with int64 indices."""
    tidy = sparse.csr_array(DENSE[:, ::-1])
    X = sparse.csr_array(DENSE.shape, dtype=np.float32)
    X.data, X.indptr = (tidy.data / 2).repeat(2), 2 * tidy.indptr.astype(np.int64)
    X.indices = (29 - tidy.indices).repeat(2).astype(np.int64)
    return sparse.csr_array((X.data, X.indices, X.indptr), X.shape)


@pytest.mark.parametrize(
    "make", [sparse.csc_array, sparse.coo_matrix, sparse.lil_matrix, sparse.bsr_array, None]
)
def test_any_format_gives_the_same_bits_and_is_left_alone(make):
    X = make(DENSE) if make else untidy()
    before, expected = X.copy(), gpukm.fit(sparse.csr_array(DENSE), 4, random_state=0)
    assert_same_bits(gpukm.fit(X, 4, random_state=0), expected)
    np.testing.assert_array_equal(X.data, before.data)


def test_streams_in_parts():
    X = sparse.csr_array(sparse_rows(4000, 60, 4))
    options = {"init": X[1:6].toarray(), "max_iter": 5}
    streamed = gpukm.fit([X[:1500], X[1500:].tocsc()], 5, memory_limit=300_000, **options)
    assert_same_bits(streamed, gpukm.fit(X, 5, **options))


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo"])
def test_a_damaged_matrix_is_refused_before_it_is_converted(layout):
    X = sparse.csr_array(DENSE).asformat(layout)
    (X.row if layout == "coo" else X.indices)[-1] = 10**9
    with pytest.raises(ValueError, match="X is a damaged sparse matrix"):
        gpukm.fit(X, 4)


def on_device(data, indices, indptr):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    arrays = data, indices.astype(np.int32), indptr.astype(np.int32)
    return csr_matrix(tuple(map(cupy.asarray, arrays)), shape=DENSE.shape)


@pytest.mark.parametrize("repeats", [1, 3])
def test_cupys_sparse_matrices(cuda, repeats):
    X = sparse.csr_array(DENSE)
    values = X.data.repeat(repeats) * np.resize(
        np.float32([1, 1e-3, 0.7][:repeats]), X.nnz * repeats
    )
    arrays = values, X.indices.repeat(repeats), X.indptr * repeats
    options = {"init": DENSE[1:5], "max_iter": 3}
    result = gpukm.fit(on_device(*arrays), 4, **options)
    expected = gpukm.fit(sparse.csr_array(arrays, X.shape), 4, backend="numpy", **options)
    np.testing.assert_array_equal(result.centers.get(), expected.centers)


@pytest.mark.parametrize(
    ("part", "place", "value"), [("indices", -1, 10**6), ("indices", 0, -1), ("indptr", 5, 10**6)]
)
def test_a_damaged_matrix_on_a_gpu_is_refused(cuda, part, place, value):
    X = sparse.csr_array(DENSE)
    getattr(X, part)[place] = value
    with pytest.raises(ValueError, match="X is a damaged sparse matrix"):
        gpukm.fit(on_device(X.data, X.indices, X.indptr), 4)


@pytest.mark.parametrize("method", ["medians", "fekm"])
def test_a_method_that_cannot_take_it_says_which_can(method):
    with pytest.raises(ValueError, match=r"cannot take sparse X; use 'lloyd' or .*'medoids'"):
        gpukm.fit(sparse.csr_array(DENSE), 4, method=method)


def test_cosine_is_spherical_k_means(backend):
    X = blobs(200, 12, 4, spread=3, dtype=np.float64)
    result = gpukm.fit(X, 5, metric="cosine", init=X[:5], tol=0, backend=backend)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    similarities = units @ result.centers.T
    sums = np.array([units[result.labels == c].sum(axis=0) for c in range(5)])
    np.testing.assert_allclose(result.centers, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    np.testing.assert_array_equal(result.labels, similarities.argmax(axis=1))
    np.testing.assert_allclose(result.transform(X * 3), 1 - similarities, atol=1e-12)
    assert result.inertia == pytest.approx((1 - similarities.max(axis=1)).sum())


@pytest.mark.slow
def test_cosine_finds_newsgroups_as_well_as_scikit_learn():
    X = TfidfTransformer().fit_transform(sparse.load_npz(real_file("newsgroups_counts.npz")))
    groups = np.load(real_file("newsgroups_labels.npy"))
    ours, theirs = (
        sum(normalized_mutual_info_score(groups, cluster(seed)) for seed in range(3))
        for cluster in (
            lambda seed: gpukm.fit(X, 20, metric="cosine", random_state=seed).labels,
            lambda seed: KMeans(20, random_state=seed).fit_predict(X),
        )
    )
    assert ours >= theirs
