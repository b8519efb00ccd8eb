"""Sparse rows that share large values with their centres get the dense twin's distances."""

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack, random_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.protocol import Block, Measure
from tests import oracles
from tests.oracles import assert_same_bits, within


@pytest.fixture(
    params=[
        "compiled",
        "plain",
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def where(request, monkeypatch):
    """As `backend`, with plain NumPy as well."""
    if request.param == "plain":
        monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    if request.param == "emulator":
        request.getfixturevalue("emulator")
    return "numpy" if request.param in ("compiled", "plain") else "cuda"


def one_hot(offset, dtype, n=40):
    return np.column_stack([np.full(n, offset), np.eye(4)[np.arange(n) % 4]]).astype(dtype)


def offset_rows(offsets, dtype, n=60, d=70):
    """Three groups with a few small values each, and columns near these offsets."""
    random = np.random.default_rng(0)
    X = (random.normal(0, 3, (3, d)) * (random.random((3, d)) < 0.2))[np.arange(n) % 3]
    X += random.normal(size=(n, d)) * (random.random((n, d)) < 0.1)
    X[:, random.choice(d, len(offsets), replace=False)] += offsets
    return X.astype(dtype) + 0  # no zero has a sign, which a sparse matrix would lose


@pytest.mark.parametrize(
    ("offset", "dtype"), [(1e8, "f8"), (-3e15, "f8"), (1e90, "f8"), (1e9, "f4")]
)
def test_a_constant_column_beside_one_hot_columns(where, offset, dtype):
    X = one_hot(offset, dtype)
    result = gpukm.fit(csr_array(X), 4, init=X[:4], backend=where)
    assert (result.labels.tolist(), result.inertia) == ([0, 1, 2, 3] * 10, 0)
    expected = np.sqrt(2 * (1 - np.eye(4))).astype(dtype)
    np.testing.assert_array_equal(result.transform(csr_array(X[:4])), expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "k-means++"},
        {"init": "k-means||"},
        {"method": "minibatch", "batch_size": 20},
        {"method": "medoids"},
        {"method": "medoids", "metric": "euclidean"},
    ],
    ids=str,
)
def test_every_method_gives_the_dense_twins_bits(where, options):
    X = offset_rows([1e9, -1e12], np.float64, n=30, d=40)
    options = {"init": X[:4], "random_state": 0, "max_iter": 2} | options
    result = gpukm.fit(csr_array(X), 4, backend=where, **options)
    assert_same_bits(result, gpukm.fit(X, 4, backend="numpy", **options))


def test_cosine(where):
    X = one_hot(1e8, np.float64)
    result = gpukm.fit(csr_array(X), 4, init=X[:4], metric="cosine", backend=where)
    assert result.labels.tolist() == [0, 1, 2, 3] * 10


@pytest.mark.filterwarnings("ignore:the centres and the samples")
def test_streamed_and_with_the_same_tolerance():
    X = offset_rows([1.7e9], np.float64, n=900)
    options = {"init": X[:7], "tol": 1e-2}
    result = gpukm.fit(csr_array(X), 7, memory_limit=100_000, **options)
    assert_same_bits(result, gpukm.fit(X, 7, **options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("measure", [Measure.SQUARED, Measure.MANHATTAN])
def test_no_offset_costs_more_than_a_few_digits(engine, dtype, measure):
    power = 1 if measure == Measure.MANHATTAN else 2
    for offset in 10.0 ** np.array([2, 3, 3.5, 6, 7, 12]):
        X = offset_rows([offset / 3], dtype, n=12)
        rows, centers = engine.to_device(csr_array(X)), X[:5] / 2 + X[3:8] / 2
        true = cdist(X, centers, "cityblock" if power == 1 else "sqeuclidean")
        found = engine.distances(rows, engine.to_device(centers), measure, np.float64)
        np.testing.assert_allclose(engine.to_host(found), true, rtol=1e-10)
        labels = engine.to_host(engine.nearest(rows, engine.to_device(centers), measure))
        np.testing.assert_array_equal(labels, oracles.nearest(X, centers, power))


@pytest.mark.parametrize("measure", [Measure.EUCLIDEAN, Measure.MANHATTAN])
@pytest.mark.parametrize(("offset", "d"), [(1e8, 70), (1e8, 3000), (2e3, 70)])
def test_a_table_of_cancelling_distances_is_not_rechecked_in_numpy(monkeypatch, measure, offset, d):
    X = random_array((90, d), density=4 / d, dtype=np.float32, rng=0).toarray()
    X[:, :60:20] = offset
    given = csr_array(X), X[:40], measure, np.float32
    expected = NumpyBackend().distances(*given)
    rechecked, of_pairs = [], Reference.of_pairs

    def counted(self, rows, centers):
        rechecked.append(len(rows))
        return of_pairs(self, rows, centers)

    monkeypatch.setattr(Reference, "of_pairs", counted)
    found = CompiledBackend(library.available_paths()[0]).distances(*given)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert sum(rechecked) < found.size / 8


def test_bounds_hold_as_the_centres_move(engine):
    X, random = offset_rows([3e7, 1e5], np.float64), np.random.default_rng(1)
    centers = X[:9]
    assignment = engine.assignment(Block(engine.to_device(csr_array(X))), 9, prune=True)
    for step in [0, 1e-3, 0.1, 0, 1, 1e-2]:
        centers = centers + step * random.normal(size=centers.shape)
        assignment.relabel(engine.to_device(centers))
        labels = engine.to_host(assignment.labels)
        np.testing.assert_array_equal(labels, oracles.nearest(X, centers))


def test_wide_rows_are_not_made_dense():
    words = random_array((2000, 100_000), density=1e-4, rng=0, format="csr")
    X = hstack([np.full((2000, 1), 1e8), words], format="csr")
    options = {"max_iter": 2, "tol": 0, "backend": "numpy"}
    with within(40e6):
        result = gpukm.fit(X, 3, init=X[:3].toarray(), **options)
    expected = gpukm.fit(words, 3, init=words[:3].toarray(), **options)
    np.testing.assert_array_equal(result.labels, expected.labels)
    assert result.inertia == pytest.approx(expected.inertia, rel=1e-12)
