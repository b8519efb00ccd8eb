"""Every backend's sums of distances are those that the protocol writes down, bit for bit."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpukm.backends.arcs import angles
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Members, PairMetric, Tile
from tests.data import blobs, sparse_rows
from tests.oracles import reference_distance

K = 5


def tile_of(backend, rows, seed):
    """Each row is in two clusters, cluster 2 is empty, and the totals do not start at zero."""
    n, random = rows.shape[0], np.random.default_rng(seed)
    clusters = np.column_stack([random.integers(0, 2, n), random.integers(3, K, n)])
    matrix = csr_array((np.ones(2 * n), (clusters.ravel(), np.arange(n).repeat(2))), (K, n))
    present = np.unique(clusters)
    numbers = present, matrix[present].indptr, matrix.indices
    weights = backend.to_device(random.random(n)[matrix.indices])
    members = Members(*(backend.to_device(each, np.int32) for each in numbers), weights)
    return Tile(backend.to_device(rows), members, backend.to_device(random.random((K, n))))


def totals_by(backend, rows, points, metric, dropped_bits):
    """Of each against itself and against the other."""
    tiles = tile_of(backend, rows, 0), tile_of(backend, points, 1)
    sums = backend.distance_sums(tiles[0].rows, metric, dropped_bits)
    sums.add(tiles[0], tiles[0])
    sums.add(*tiles)
    return [backend.to_host(tile.totals) for tile in tiles]


def check_sums(backend, rows, points, metric, dropped_bits):
    with (twin := NumpyBackend(threads=1)).activate():
        expected = totals_by(twin, rows, points, metric, dropped_bits)
    np.testing.assert_equal(totals_by(backend, rows, points, metric, dropped_bits), expected)


def unit_vectors(n, seed):
    rows = blobs(n, 3, 3, seed=seed, dtype=np.float64)
    rows[1] = -rows[0]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def case(name):
    if name == "arcs":
        return unit_vectors(13, 0), unit_vectors(10, 1), PairMetric.ARC, 0
    if name == "sparse":
        rows, points = (csr_array(sparse_rows(n, 70, 3, seed=n)) for n in (13, 10))
        return rows, points, PairMetric.MANHATTAN, 17
    return blobs(13, 70, 3), blobs(10, 70, 3), PairMetric.EUCLIDEAN, 29


@pytest.mark.parametrize("name", ["dense", "sparse", "arcs"])
def test_totals_follow_the_definition(engine, name):
    rows, points, metric, dropped_bits = case(name)

    def rounded(value):
        fraction, exponent = math.frexp(value)
        bits = 53 - dropped_bits
        whole = (int(fraction * 2**53) + (1 << dropped_bits) // 2) >> dropped_bits
        return math.ldexp(whole, exponent - bits)

    def distance(a, b):
        if metric == PairMetric.MANHATTAN:
            return rounded(reference_distance(a, b, 1))
        square = rounded(reference_distance(a, b))
        return rounded(angles(np.array([square]))[0] if name == "arcs" else math.sqrt(square))

    tiles = [tile_of(NumpyBackend(), each, seed) for seed, each in enumerate((rows, points))]
    dense = [each.toarray() if name == "sparse" else each for each in (rows, points)]
    for source, target in (0, 0), (0, 1), (1, 0):
        members, totals = tiles[source].members, tiles[target].totals
        clusters = members.clusters.repeat(np.diff(members.offsets))
        for cluster, row, weight in zip(clusters, members.rows, members.weights, strict=True):
            totals[cluster] += [weight * distance(dense[source][row], x) for x in dense[target]]
    found = totals_by(engine, rows, points, metric, dropped_bits)
    np.testing.assert_equal(found, [tile.totals for tile in tiles])
