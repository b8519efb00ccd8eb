"""`k_nearest` on every backend and CPU path, against a sort of all the reference distances."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from bench.gpu_paths import DENSE, forced
from gpukm.backends import select_backend
from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.reference import Reference, finished
from gpukm.backends.protocol import Measure, center_dtype
from tests.data import blobs, near_ties, sparse_rows


def by_sorting(X, centers, count, measure, prices, weights):
    n, k = X.shape[0], len(centers)
    reference = Reference(NumpyBackend(), X, centers, measure)
    every = reference.of_pairs(*np.divmod(np.arange(n * k), k)).reshape(n, k)
    every = np.fmin(every, np.inf)
    keys = every * (1 if weights is None else weights[:, None]) + (0 if prices is None else prices)
    indices = np.argsort(keys, axis=1, kind="stable")[:, :count]
    return finished(np.take_along_axis(every, indices, axis=1), measure), indices


def check(engine, X, centers, count, measure=Measure.SQUARED, prices=None, weights=None):
    centers = centers.astype(center_dtype(X.dtype))
    expected = by_sorting(X, centers, count, measure, prices, weights)
    engines = [engine]
    if engine.name == "numpy":
        engines = [NumpyBackend(), *map(CompiledBackend, library.available_paths()[:-1])]
    for each in engines:
        with each.activate():
            given = [
                None if a is None else each.to_device(a) for a in (X, centers, prices, weights)
            ]
            found = each.k_nearest(*given[:2], count, measure, *given[2:])
            for array, truth in zip(found[::-1], expected[::-1], strict=True):
                np.testing.assert_array_equal(each.to_host(array), truth)


@pytest.mark.parametrize(
    ("n", "d", "k", "count", "dtype"),
    [
        (70, 3, 45, 8, np.float32),
        (9, 1, 1, 1, np.float32),
        (5, 2, 75, 75, np.float64),
        (135, 40, 67, 3, np.float32),
        (20, 33, 300, 40, np.float32),
        (20, 48, 33, 17, np.uint8),
        (20, 72, 16, 16, np.float16),
        (20, 30, 70, 2, np.float64),
    ],
)
def test_awkward_shapes(engine, n, d, k, count, dtype):
    X = blobs(n + k, d, 5, dtype=dtype, spread=3)
    check(engine, X[:n], X[n:], count)


@pytest.mark.parametrize("measure", [Measure.EUCLIDEAN, Measure.MANHATTAN])
@pytest.mark.parametrize("sparse", [False, True])
def test_measures(engine, measure, sparse):
    X = sparse_rows(70, 40, 4)
    check(engine, csr_array(X[:25]) if sparse else X[:25], X[25:], 5, measure)


@pytest.mark.parametrize("d", [2, 32])
def test_ties_go_to_the_lowest_index(engine, d):
    X = np.random.default_rng(0).integers(0, 2, (110, d)).astype(np.float32)
    check(engine, X[:20], X[20:], 7)
    check(engine, *near_ties(20, d, 40), 2)


@pytest.mark.parametrize("d", [2, 32])
@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_prices_and_weights(engine, d, size):
    random, X = np.random.default_rng(0), blobs(100, d, 5) * np.float32(size)
    prices = random.normal(size=70) * X.astype(np.float64).var() * d
    weights = 10.0 ** random.integers(-2, 3, 30)
    weights[:2], prices[3] = (1e-60, 1e60), prices[3] * 1e20
    check(engine, X[:30], X[30:], 4, prices=prices)
    check(engine, X[:30], X[30:], 4, prices=prices, weights=weights)


def test_a_tie_of_a_price_with_a_distance(engine):
    """The first centre's bound is its key, and the second's is below its own, which is the same."""
    check(engine, np.zeros((1, 1)), np.array([[0], [1]]), 1, prices=np.array([1.0, 0.0]))


def test_direct_sums_that_round_past_each_other(engine):
    check(engine, *near_ties(200, 7, 3), 1)


def test_groups_far_apart(engine):
    X = blobs(230, 32, 3)
    X[::2] += 1e4
    check(engine, X[:30], X[30:], 3)


@pytest.mark.parametrize("d", [4, 32])
@pytest.mark.parametrize("size", [2.0**-135, 2.0**50, 2.0**120])
def test_extreme_rows_and_centres(engine, d, size):
    X = np.random.default_rng(0).normal(size=(60, d))
    X[15:25] *= size
    check(engine, X[:20].astype(np.float32), X[20:], 37)
    check(engine, X[:20].astype(np.float32), X[20:], 3)


@pytest.mark.parametrize(
    "path", ["mma.sync, 8 bits", pytest.param("wgmma, 8 bits", marks=pytest.mark.slow)]
)
def test_a_gpus_other_tiles(cuda, path):
    X, prices = blobs(370, 70, 5), np.linspace(-30, 30, 70)
    with (gpu := select_backend(cuda, None, None)).activate(), forced(DENSE[path]):
        check(gpu, X[:300], X[300:], 3, prices=prices)
