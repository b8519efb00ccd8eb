"""Each Backend operation against plain arithmetic, on NumPy, the emulator and a GPU."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpukm.backends.fixed_point import Extent, FixedPointFormat
from gpukm.backends.protocol import Block, Measure, Stopping, center_dtype
from gpukm.backends.randomness import random_bits, uniform
from tests import oracles
from tests.data import blobs, some_rows

TYPES = [np.uint8, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("dtype", TYPES)
def test_extent_is_the_largest_and_least_magnitude(engine, dtype):
    X = blobs(301, 7, 3, dtype=dtype)
    X[5] = 0
    sizes = np.abs(X.astype(np.float64))
    assert engine.extent(engine.to_device(X)) == (sizes.max(), sizes[sizes > 0].min())
    assert engine.extent(engine.to_device(X * 0)) == Extent()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_extent_shows_a_value_that_is_not_finite(engine, bad):
    X = blobs(301, 7, 3)
    X[-1, -1] = bad
    assert engine.extent(engine.to_device(X)).largest == math.inf


def test_total_is_exact_over_the_whole_range(engine):
    random = np.random.default_rng(0)
    values = np.append(10.0 ** random.uniform(-280, 280, 500), [0, 1, 1])
    weights = random.uniform(0, 3, len(values))
    on_device = engine.to_device(values)
    assert engine.total(on_device) == sum(map(Fraction, values))
    weighted = engine.total(on_device, engine.to_device(weights))
    assert weighted == sum(map(Fraction, values * weights))


@pytest.mark.parametrize("dtype", TYPES)
def test_costs_follow_the_written_order(engine, dtype):
    for d in (1, 3, 31, 32, 33, 100):
        X = blobs(20, d, 3, dtype=dtype)
        centers, labels = some_rows(X, 3) * 1.1, np.arange(20, dtype=np.int32) % 3
        costs = engine.costs(*map(engine.to_device, (X, centers, labels)))
        expected = list(map(oracles.reference_distance, X, centers[labels]))
        assert engine.to_host(costs).tolist() == expected


def test_distances_survive_cancellation(engine):
    X = blobs(40, 9, 3) + np.float32(1e4) * (np.arange(40)[:, None] % 2).astype(np.float32)
    centers = some_rows(X, 5)
    distances = engine.distances(
        engine.to_device(X), engine.to_device(centers), Measure.EUCLIDEAN, X.dtype
    )
    np.testing.assert_allclose(engine.to_host(distances), cdist(X, centers), rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_centre_is_within_an_ulp_of_the_mean_beside_an_outlier(engine, dtype, weighted):
    X = blobs(300, 3, 2, dtype=dtype)
    X[0] *= 1e9
    labels = np.minimum(np.arange(300), 1 + np.arange(300) % 2).astype(np.int32)
    weights = 2.0 ** np.random.default_rng(0).integers(-3, 3, 300) if weighted else np.ones(300)
    block = Block(engine.to_device(X), engine.to_device(weights) if weighted else None)
    weight_extent = Extent(weights.max(), weights.min()) if weighted else None
    sum_format = FixedPointFormat.covering(engine.extent(block.rows), dtype, weight_extent)
    clusters = engine.clusters(np.zeros((3, 3), dtype), sum_format, Stopping(1, 0.0))
    engine.add_rows(block, engine.to_device(labels), clusters.sums)
    clusters.recenter()
    means = [
        [oracles.exact_mean(column, weights[labels == c]) for column in X[labels == c].T]
        for c in range(3)
    ]
    np.testing.assert_array_max_ulp(engine.to_host(clusters.centers), np.array(means, dtype), 1)


def test_sums_of_moved_rows_equal_sums_made_afresh(engine):
    X = blobs(400, 5, 4)
    block = Block(engine.to_device(X))
    sum_format = FixedPointFormat.covering(engine.extent(block.rows), X.dtype, None)
    moved, fresh = (engine.clusters(X[:4], sum_format, Stopping(1, 0.0)).sums for _ in range(2))
    assignment = engine.assignment(block, 4, prune=True)
    for seed in range(4):
        assignment.relabel(engine.to_device(some_rows(X, 4, seed)), moved)
    engine.add_rows(block, assignment.labels, fresh)
    np.testing.assert_array_equal(engine.to_host(moved.limbs), engine.to_host(fresh.limbs))


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (40, np.float32), (40, np.float64)])
def test_margins_are_lower_bounds_and_nearly_tight(engine, d, dtype):
    X = blobs(200, d, 5, dtype=dtype)
    centers = some_rows(X, 5)
    assignment = engine.assignment(Block(engine.to_device(X)), 5)
    assignment.relabel(engine.to_device(centers))
    ranked = np.sort(cdist(X, centers), axis=1)
    margins, true = assignment.margins(), ranked[:, 1] - ranked[:, 0]
    assert (margins <= true).all()
    assert margins.sum() > 0.95 * true.sum()


def test_signs_are_the_generators_top_bits(engine):
    bits = random_bits(7, np.arange(50)[:, None], np.arange(11))
    signs = engine.to_host(engine.signs(50, 11, 7))
    np.testing.assert_array_equal(signs, np.where(bits >= 2**63, -1, 1))
    assert abs(signs.mean()) < 0.15


@pytest.mark.parametrize("dtype", TYPES)
def test_projection_is_the_product(engine, dtype):
    X = blobs(70, 45, 3, dtype=dtype)
    signs = engine.signs(45, 6, 1)
    projected = engine.to_host(engine.project(engine.to_device(X), signs, 47, 0.5))
    assert projected.dtype == center_dtype(dtype)
    np.testing.assert_allclose(projected, X @ engine.to_host(signs) / 2, rtol=1e-7, atol=1e-11)


def test_sparsification_goes_by_position_and_is_unbiased(engine):
    X = blobs(90, 45, 3)
    X[:, ::3] = 0
    sketch = engine.sparsify(Block(engine.to_device(X), start=1000), 5, 0.1, 0.2)
    chance = np.minimum(0.1 + 0.2 * np.abs(X.astype(np.float64)), 1)
    kept = uniform(5, 1000 + np.arange(90)[:, None], np.arange(45)) < chance
    dense = engine.to_host(engine.take(sketch, np.arange(90)))
    np.testing.assert_array_equal(dense, np.where(kept, X / chance, 0).astype(np.float32))
    assert np.abs(dense).sum() == pytest.approx(np.abs(X).sum(), rel=0.03)


def test_streamed_pieces_arrive_whole_and_in_order(engine):
    X = blobs(100, 5, 3, dtype=np.float64)
    pieces = (X[start : start + 17] for start in range(0, 100, 17))
    arrived = [engine.to_host(rows).copy() for rows in engine.stream(pieces, (17, 5), np.float32)]
    np.testing.assert_array_equal(np.concatenate(arrived), X.astype(np.float32))
