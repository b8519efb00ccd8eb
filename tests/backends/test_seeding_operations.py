"""The operations of k-means++ by rejection, on NumPy, the emulator and a GPU."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Block, Measure, center_dtype
from gpukm.backends.randomness import uniform
from tests.backends.test_error_bound import mirrored
from tests.data import blobs, sparse_rows


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("unit", [1e-9, 2.0, 1e9])
def test_rows_are_drawn_by_position_weight_and_cost(engine, weighted, unit):
    n, start, key = 333, 2**32 - 400, 2**63 + 5
    costs, weights = np.arange(n) % 5 / 3, np.arange(n) % 4 / 2 if weighted else np.ones(n)
    on_device = engine.to_device(weights) if weighted else None
    block = Block(engine.to_device(blobs(n, 1, 1)), on_device, start)
    drawn = engine.draw_by_cost(block, engine.to_device(costs), key, unit)
    expected = np.flatnonzero(uniform(key, start + np.arange(n)) * unit < weights * costs)
    np.testing.assert_array_equal(drawn, [expected, costs[expected], weights[expected]])


ROWS = {
    "float32": lambda: blobs(67, 35, 3),
    "far float64": lambda: blobs(67, 3, 3, dtype=np.float64) + 1e9,
    "uint8": lambda: blobs(67, 33, 3, dtype=np.uint8),
    "huge": lambda: blobs(67, 5, 3) * np.float32(1e30),
    "tiny": lambda: blobs(67, 5, 3) * np.float32(1e-30),
    "sparse": lambda: csr_array(sparse_rows(67, 40, 3)),
}


@pytest.mark.parametrize(
    ("name", "measure"),
    [*((name, Measure.SQUARED) for name in ROWS), ("float32", Measure.MANHATTAN)],
)
def test_pairs_are_those_strictly_within_each_rows_limit(engine, name, measure):
    X, plain, k = ROWS[name](), NumpyBackend(), 66 if name == "float32" else 9
    centers = plain.take(X, np.arange(k)).astype(center_dtype(X.dtype))
    table = np.array([plain.costs(X, center[None], None, measure) for center in centers])
    limits = np.sort(table, axis=0)[np.arange(67) % 5, np.arange(67)]
    limits[::2] = np.nextafter(limits[::2], np.inf) * (limits[::2] > 0)
    owners, rows = np.nonzero(table < limits)
    given = engine.to_device(X), engine.to_device(centers), limits, measure == Measure.MANHATTAN
    pairs = engine.pairs_within(*given, len(rows))
    np.testing.assert_array_equal(np.diff(pairs.offsets), np.bincount(owners, minlength=k))
    np.testing.assert_array_equal(pairs.rows, rows)
    np.testing.assert_array_equal(pairs.distances, table[owners, rows])
    assert engine.pairs_within(*given, len(rows) - 1) is None
    assert not len(engine.pairs_within(*given[:2], 0 * limits, given[3], 0).rows)


def test_a_long_row_keeps_its_error_bound_beside_short_ones(engine):
    """On tensor cores a thread has rows 8 apart. Every long row is just within its limit."""
    random, plain = np.random.default_rng(0), NumpyBackend()
    X, center = mirrored(random.normal(size=(32, 24)).astype(np.float32)), blobs(1, 24, 1)
    X[np.arange(64) % 16 >= 8] /= 4096
    limits = np.nextafter(plain.costs(X, center), np.inf)
    pairs = engine.pairs_within(engine.to_device(X), engine.to_device(center), limits, False, 64)
    assert len(pairs.rows) == 64
