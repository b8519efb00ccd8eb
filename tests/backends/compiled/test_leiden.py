"""Leiden's compiled steps and the eigensolver's products, against their plain twins."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.numpy.graphs.graph import Graph
from gpukm.methods.graph.dense import inner_products
from gpukm.methods.graph.modularity import whole_weights
from tests import graphs
from tests.backends.compiled.test_graphs import assert_same


def nearby_links(n, count):
    """Each node links to a few of those just after it, and some to themselves."""
    random, sources = np.random.default_rng(0), np.arange(n).repeat(count)
    targets = (sources + random.integers(0, 40, n * count)) % n
    directed = csr_array((random.random(n * count), (sources, targets)), (n, n))
    return directed + directed.T


@pytest.mark.parametrize(
    ("links", "resolution"),
    [
        (nearby_links(8000, 2), 1),  # its batches are long enough for the threads
        (nearby_links(300, 4), 60),
        (graphs.star(700), 2),  # more neighbours than the hash table's least size
        (graphs.cliques(9, 1, 9), 1),
        (csr_array((1, 1)), 0),
    ],
    ids=["long", "fine", "star", "ties", "one node"],
)
def test_moving_refining_and_aggregating(twin, monkeypatch, links, resolution):
    graph, random = whole_weights(links), np.random.default_rng(0)
    alone = np.arange(graph.n, dtype=np.int32)
    order, start = random.permutation(alone), alone // 50

    def steps(host):
        labels = host.move_nodes(graph, order, start, resolution)
        parts = host.refine(graph, order, labels, resolution)
        groups = np.unique(parts, return_inverse=True)[1].astype(np.int32)
        return labels, parts, *host.aggregate(graph, groups, groups.max() + 1)

    expected = steps(twin)
    for threads in (1, 3):
        with (engine := CompiledBackend(library.available_paths()[0], threads=threads)).activate():
            assert_same(steps(engine), expected)


@pytest.mark.parametrize("columns", [8, 16, 40])
def test_a_step_of_chebyshevs_recurrence(engine, twin, columns):
    matrix = Graph.of(nearby_links(301, 3))
    block, *previous = np.random.default_rng(0).normal(size=(2, 301, columns))[[0, 1, 1]]
    for host, out in zip((engine, twin), previous, strict=True):
        host.chebyshev_step(matrix, block, out, 1.7, -0.3)
    np.testing.assert_array_equal(*previous)


@pytest.mark.parametrize(("n", "m", "width"), [(1, 1, 1), (37, 5, 1), (4500, 3, 19)])
def test_dense_products(engine, twin, n, m, width):
    random = np.random.default_rng(0)
    a, b, small = (random.normal(size=shape) for shape in [(n, m), (n, width), (m, width)])
    found = inner_products(engine, a, b), engine.ordered_product(a, small)
    assert_same(found, [inner_products(twin, a, b), twin.ordered_product(a, small)])
    np.testing.assert_allclose(found[0], a.T @ b)
