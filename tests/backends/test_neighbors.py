"""The neighbour searches, on every backend, against a table of all the reference distances."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import Measure


def table_of(queries, rows, measure=Measure.SQUARED):
    term = np.square if measure == Measure.SQUARED else np.abs
    join = partial(np.max, axis=1) if measure == Measure.CHEBYSHEV else ordered_sum
    return np.array([join(term(rows - query)) for query in queries.astype(np.float64)])


def some_rows(kind, n, d, dtype, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "ties":
        return rng.integers(0, 3 if d > 3 else 9, (n, d)).astype(dtype)
    if kind == "sparse":
        return (rng.integers(-2, 3, (n, d)) / 3 * (rng.random((n, d)) < 0.15)).astype(dtype)
    groups = np.random.default_rng(0).normal(size=(4, d)) * (1e4 if kind == "far" else 2)
    return (groups[rng.integers(0, 4, n)] + rng.normal(size=(n, d))).astype(dtype)


def nearest_outside(index, rows, components, floors, ceilings):
    """That search, with its arrays in the order of the rows."""
    order, targets = index.order, np.empty(len(components), np.int32)
    queries = np.flatnonzero(np.isin(order, rows)).astype(np.int32)
    ceilings, targets[order[queries]] = index.nearest_outside(
        queries, components[order], floors[order], ceilings
    )
    return ceilings, targets[rows]


def check_searches(engine, rows, others, measure=Measure.SQUARED, sparse=False, count=7):
    """Every search of `rows`, by their own and by the `others`."""
    rng, n = np.random.default_rng(1), len(rows)
    given = [engine.to_device(csr_array(each) if sparse else each) for each in (rows, others)]
    index, table = engine.neighbor_index(given[0], measure), table_of(rows, rows, measure)
    assert np.array_equal(np.sort(index.order), np.arange(n))
    limit = float(np.sort(table, axis=1)[:, min(3, n - 1)][n // 2])  # a distance that occurs
    within, some = table <= limit, rng.permutation(n)[: n // 2 + 1].astype(np.int32)

    assert np.array_equal(index.weight_within(limit, None, 5), within.sum(axis=1).clip(max=5))
    weights = rng.integers(0, 2**42, n)
    totals = (within @ weights).clip(max=2**44)
    assert np.array_equal(index.weight_within(limit, weights, 2**44), totals)

    members = rng.random(n) < 0.7
    groups = connected_components(within & members & members[:, None])[1]
    lowest = np.unique(groups, return_index=True)[1][groups]
    assert np.array_equal(index.components(limit, members), np.where(members, lowest, -1))

    labels, count = rng.integers(-1, 9, n, np.int32), min(count, n)
    for queries, distances in (some, table[some]), (given[1], table_of(others, rows, measure)):
        least = np.where((distances <= limit) & (labels >= 0), labels, 99).min(axis=1)
        least[least == 99] = -1
        assert np.array_equal(index.least_label(queries, limit, labels), least)
        ranked = np.argsort(distances, axis=1, kind="stable")[:, :count]
        found = index.nearest(queries, count)
        assert np.array_equal(found[1], ranked)
        assert np.array_equal(found[0], np.take_along_axis(distances, ranked, axis=1))

    ranked = np.argsort(table[index.order], axis=1, kind="stable")[:, :count]
    expected = np.take_along_axis(table[index.order], ranked, axis=1), ranked
    np.testing.assert_equal(index.nearest(index.order, count), expected)

    components = np.unique(table[:6].argmin(axis=0), return_inverse=True)[1].astype(np.int32)
    floors = np.sort(table, axis=1)[:, count // 2]
    ceilings = np.where(np.arange(components.max() + 1) % 3 == 2, limit, np.inf)
    edges = np.maximum(np.maximum(table, floors), floors[:, None])
    edges = np.where(components != components[:, None], edges, np.inf)[some]
    lowered, lightest = ceilings.copy(), edges.min(axis=1)
    np.minimum.at(lowered, components[some], lightest)
    reaches = (lightest == lowered[components[some]]) & (lightest < np.inf)
    found = nearest_outside(index, some, components, floors, ceilings)
    assert np.array_equal(found[0], lowered)
    assert np.array_equal(found[1], np.where(reaches, edges.argmin(axis=1), -1))


@pytest.mark.parametrize(
    ("kind", "n", "d", "dtype", "measure"),
    [
        ("blobs", 1, 2, np.float64, Measure.SQUARED),
        ("blobs", 300, 2, np.float64, Measure.SQUARED),
        ("ties", 200, 2, np.float64, Measure.SQUARED),
        ("ties", 150, 7, np.uint8, Measure.MANHATTAN),
        ("blobs", 150, 40, np.float32, Measure.SQUARED),
        ("far", 100, 40, np.float32, Measure.SQUARED),
        ("ties", 100, 35, np.uint8, Measure.MANHATTAN),
        ("sparse", 100, 70, np.float32, Measure.SQUARED),
        ("ties", 100, 3, np.float64, Measure.CHEBYSHEV),
        pytest.param("far", 100, 35, np.float32, Measure.CHEBYSHEV, marks=pytest.mark.slow),
        pytest.param("sparse", 70, 70, np.float32, Measure.CHEBYSHEV, marks=pytest.mark.slow),
    ],
)
def test_the_searches_give_what_the_table_does(engine, kind, n, d, dtype, measure):
    rows, others = some_rows(kind, n, d, dtype), some_rows(kind, 45, d, dtype, seed=1)
    check_searches(engine, rows, others, measure, sparse=kind == "sparse")


def check_merges(engine, rows, others, sparse=False, count=7):
    """Three interleaved parts of the rows, of which the first is too small to fill a list."""
    given = csr_array if sparse else np.asarray
    found = np.full((len(others), count), np.inf), np.full((len(others), count), -1, np.int32)
    table, seen = table_of(others, rows), np.zeros(len(rows), bool)
    numbers = np.random.default_rng(0).permutation(len(rows)).astype(np.int32)
    for part in map(np.sort, np.split(numbers, [count - 2, len(rows) // 2])):
        index, seen[part] = engine.neighbor_index(engine.to_device(given(rows[part]))), True
        found = index.merge_nearest(engine.to_device(given(others)), part, *found)
        ranked = np.argsort(np.where(seen, table, np.inf), axis=1, kind="stable")[:, :count]
        distances = np.where(seen[ranked], np.take_along_axis(table, ranked, axis=1), np.inf)
        np.testing.assert_equal(found, (distances, np.where(seen[ranked], ranked, -1)))


@pytest.mark.parametrize(
    ("kind", "d", "dtype", "count"),
    [("ties", 2, np.float64, 7), ("blobs", 40, np.float32, 20), ("sparse", 70, np.float32, 7)],
)
def test_the_nearest_of_several_indexes_merge(engine, kind, d, dtype, count):
    rows, others = some_rows(kind, 90, d, dtype), some_rows(kind, 35, d, dtype, seed=1)
    check_merges(engine, rows, others, kind == "sparse", count)


@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (40, np.float32)])
def test_no_queries_and_no_members(engine, d, dtype):
    index = engine.neighbor_index(engine.to_device(some_rows("blobs", 40, d, dtype)))
    none = np.zeros(0, np.int32)
    assert (index.components(1.0, np.zeros(40, bool)) == -1).all()
    assert index.least_label(none, 1.0, np.zeros(40, np.int32)).shape == (0,)
    assert (index.least_label(index.order, 1e9, np.full(40, -1, np.int32)) == -1).all()
    assert index.nearest(none, 3)[0].shape == (0, 3)
    ceilings, targets = index.nearest_outside(none, index.order % 2, np.zeros(40), np.ones(2))
    assert (ceilings.tolist(), targets.shape) == ([1, 1], (0,))
