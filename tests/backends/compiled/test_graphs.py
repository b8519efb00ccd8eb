"""The compiled work on graphs and trees against its plain twins. It has one instruction set."""

import numpy as np
import pytest

from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.protocol import Linkage
from gpukm.methods.hierarchy.connectivity import Links
from gpukm.methods.hierarchy.rounds import merge_in_rounds
from gpukm.neighbors.space import Space
from gpukm.neighbors.spanning_tree import spanning_tree
from tests.backends.lockstep import ignore
from tests.methods.test_hierarchy import Unreducible


@pytest.fixture
def engine():
    with (backend := CompiledBackend(library.available_paths()[0], threads=3)).activate():
        yield backend


def random_tree(n, rng):
    """Each row hangs from one of the few before it, so that parts of every size meet."""
    rows = np.arange(1, n)
    edges = np.column_stack([rows, rng.integers(np.maximum(rows - 30, 0), rows)])
    return rng.permutation(n)[rng.permutation(edges)].astype(np.int32)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("n", "values"), [(1, 1), (30_000, 1), (30_000, 9000), (30_000, 2**62)])
def test_equal_keys(engine, twin, n, values):
    keys = np.random.default_rng(0).integers(0, values, n).astype(np.float64)
    assert_same([engine.first_equal(keys)], [twin.first_equal(keys)])


@pytest.mark.parametrize("n", [0, 1, 300, 70_000])
@pytest.mark.parametrize("values", [1, 50, 2**50])
def test_sorted_edges(engine, twin, n, values):
    rng = np.random.default_rng(0)
    found = rng.integers([-1, 0], 300, (n, 2), np.int32), rng.integers(0, values, n) / 7
    found[1][::11], found[1][1::11] = np.inf, -0.0
    twin.sort_edges(*(expected := [array.copy() for array in found]))
    engine.sort_edges(*found)
    assert_same(found, expected)


@pytest.mark.parametrize("n", [1, 2, 7, 9000])
@pytest.mark.parametrize("min_size", [2, 5, 100, 2**70])
def test_the_condensed_tree_and_its_selection(engine, twin, n, min_size):
    rng = np.random.default_rng(n)
    edges, weights = random_tree(n, rng), rng.integers(1, 500, n - 1) / 3
    weights[: n // 2], weights[n - n // 50 :] = rng.choice([0, 1e-320], n // 2), np.inf
    tree, expected = (
        each.condensed_tree(edges, np.sort(weights), min_size) for each in (engine, twin)
    )
    assert_same(tree, expected)
    allowed = rng.random(len(tree.parents)) < 0.8
    assert_same([engine.excess_of_mass(tree, allowed)], [twin.excess_of_mass(tree, allowed)])


@pytest.mark.parametrize("min_samples", [1, 4, 30])
def test_the_forest_on_a_grid_with_copies(engine, twin, monkeypatch, min_samples):
    X = np.random.default_rng(0).integers(0, 200, (20_000, 2)).astype(np.float32)
    found = spanning_tree(space := Space.of(engine, X, "euclidean"), min_samples)
    monkeypatch.setattr(engine, "forest", twin.forest)
    assert_same(found[:3], spanning_tree(space, min_samples)[:3])


def test_the_rounds_of_a_hierarchy(engine, twin):
    assert_same(*(merge_in_rounds(each, Unreducible(200), 200, ignore) for each in (engine, twin)))


def random_links(n, rng):
    """A tree, as many links again, and one row that is linked to a third of the others."""
    hub = np.column_stack([np.full(n // 3, n // 2), rng.integers(0, n, n // 3)])
    return Links.between(n, *np.vstack([random_tree(n, rng), rng.integers(0, n, (n, 2)), hub]).T)


@pytest.mark.parametrize("linkage", Linkage)
@pytest.mark.parametrize(("n", "d", "levels"), [(2, 1, 9), (150, 2, 3), (60, 21, 0), (60, 70, 0)])
def test_merges_along_links(engine, twin, linkage, n, d, levels):
    rng = np.random.default_rng(0)
    links = random_links(n, rng).ends
    shape = (n, d) if linkage.compares_means else len(links)
    values = rng.integers(0, levels, shape) / 7 if levels else rng.random(shape)
    assert_same(*(each.linked_merges(n, links, values, linkage, ignore) for each in (engine, twin)))
    shuffled = rng.permutation(links)
    assert_same(*([each.spanning_links(n, shuffled)] for each in (engine, twin)))


def check_table_merges(engine, twin, linkage, m, levels):
    rng = np.random.default_rng(0)
    table, sizes = (1 + rng.integers(0, levels, m * (m - 1) // 2)) / 4, rng.choice([1.0, 1, 5], m)
    assert_same(
        *(each.table_merges(table.copy(), sizes, linkage, ignore) for each in (engine, twin))
    )


@pytest.mark.parametrize("linkage", [Linkage.WEIGHTED, Linkage.CENTROID, Linkage.MEDIAN])
@pytest.mark.parametrize(("m", "levels"), [(1, 1), (2, 9), (70, 1), (70, 4), (70, 2**50)])
def test_merges_in_a_table(engine, twin, linkage, m, levels):
    check_table_merges(engine, twin, linkage, m, levels)


@pytest.mark.slow
def test_merges_in_a_table_that_threads_share(engine, twin):
    check_table_merges(engine, twin, Linkage.CENTROID, 4300, 99)
