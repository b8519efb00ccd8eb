"""The compiled neighbour searches and their plain twin, against the same table of distances."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpukm.backends.compiled import neighbors
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Measure
from tests.backends.test_neighbors import check_merges, check_searches, some_rows

every_case = pytest.mark.parametrize(
    ("kind", "n", "d", "dtype", "measure", "count"),
    [
        ("blobs", 500, 1, np.float16, Measure.SQUARED, 3),
        ("ties", 600, 3, np.float64, Measure.SQUARED, 70),
        ("far", 300, 5, np.float32, Measure.SQUARED, 9),
        ("blobs", 300, 13, np.float64, Measure.MANHATTAN, 300),
        ("ties", 300, 16, np.uint8, Measure.SQUARED, 1),
        ("blobs", 600, 17, np.float32, Measure.SQUARED, 9),
        ("ties", 1100, 25, np.uint8, Measure.SQUARED, 20),
        ("far", 300, 33, np.float64, Measure.SQUARED, 9),
        ("blobs", 200, 50, np.float16, Measure.MANHATTAN, 9),
        ("sparse", 530, 40, np.float64, Measure.SQUARED, 9),
        ("sparse", 150, 70, np.float32, Measure.MANHATTAN, 9),
        ("blobs", 200, 2, np.float64, Measure.CHEBYSHEV, 9),
        ("far", 200, 13, np.float32, Measure.CHEBYSHEV, 9),
        ("ties", 100, 21, np.uint8, Measure.CHEBYSHEV, 9),
        ("blobs", 70, 259, np.float64, Measure.CHEBYSHEV, 9),
        ("sparse", 100, 40, np.float32, Measure.CHEBYSHEV, 9),
    ],
)


def check(engine, kind, n, d, dtype, measure, count):
    rows, others = some_rows(kind, n, d, dtype), some_rows(kind, 77, d, dtype, seed=1)
    check_searches(engine, rows, others, measure, kind == "sparse", count)


@every_case
def test_compiled(engine, kind, n, d, dtype, measure, count):
    check(engine, kind, n, d, dtype, measure, count)


@every_case
def test_plain(kind, n, d, dtype, measure, count):
    with (plain := NumpyBackend(1 << 26)).activate():
        check(plain, kind, n, d, dtype, measure, count)


@pytest.mark.parametrize(("kind", "d"), [("ties", 3), ("blobs", 12), ("ties", 25), ("sparse", 40)])
def test_merges(engine, kind, d):
    rows, others = some_rows(kind, 300, d, np.float32), some_rows(kind, 77, d, np.float32, seed=1)
    check_merges(engine, rows, others, kind == "sparse", count=20)
    with (plain := NumpyBackend(1 << 26)).activate():
        check_merges(plain, rows, others, kind == "sparse", count=20)


@pytest.mark.parametrize(
    ("kind", "d", "measure"),
    [
        ("ties", 20, Measure.SQUARED),
        ("blobs", 20, Measure.MANHATTAN),
        ("sparse", 40, Measure.SQUARED),
    ],
)
def test_two_passes_offer_each_pair_once_to_both_rows(engine, monkeypatch, kind, d, measure):
    """A few rows are far from the rest, so that only the targets' limits reach their neighbours."""
    monkeypatch.setattr(neighbors, "_NEAR_ROWS", (200, 200))
    rows, shares = some_rows(kind, 1300, d, np.float32), []
    rows[::101] *= 5
    given = csr_array(rows) if kind == "sparse" else rows
    index = engine.neighbor_index(given, measure, shares.append)
    found = index.nearest(index.order, 6)
    assert shares == sorted(shares)
    np.testing.assert_equal([each[::-1] for each in found], index.nearest(index.order[::-1], 6))
    limit, weights = float(np.median(found[0][:, -1])), np.arange(1300) % 4
    totals = [index.weight_within(limit, *each) for each in ((None, 6), (weights, 40))]
    monkeypatch.setattr(neighbors, "_NEAR_ROWS", (1300, 1300))  # one plain pass
    expected = [index.weight_within(limit, *each) for each in ((None, 6), (weights, 40))]
    np.testing.assert_equal(totals, expected)


def test_the_rows_own_nearest_take_half_the_products(engine):
    n, rows = 2048, np.random.default_rng(0).normal(size=(2048, 30))
    index, everyone = engine.neighbor_index(rows), np.arange(n, dtype=np.int32)
    found = np.empty((n, 3)), np.empty((n, 3), np.int32)
    lists = index.compiled.shared_lists(*found)
    passes = [
        index.compiled.mutual_nearest(everyone, lists, *rows) for rows in ((0, 500), (500, n))
    ]
    assert 0.5 <= sum(each.run(slice(None)) for each in passes) / (n * n / 32) < 0.6


@pytest.mark.parametrize("d", [2, 30])
@pytest.mark.parametrize("scale", [1e-95, 1e95])
def test_extreme_values_and_a_far_row(engine, d, scale):
    rows = some_rows("blobs", 120, d, np.float64) * scale
    rows[7] = 1e99
    check_searches(engine, rows, rows[:40] * 1.01)


@pytest.mark.parametrize(
    ("d", "dtype", "measure", "scale"),
    [
        (20, "f4", Measure.SQUARED, 1),
        (20, "f2", Measure.MANHATTAN, 1),
        (30, "f8", Measure.SQUARED, 1e-90),
        (30, "f4", Measure.SQUARED, 1e30),
        (17, "f4", Measure.CHEBYSHEV, 1e-30),
    ],
)
def test_far_cells_are_skipped_and_change_nothing(engine, d, dtype, measure, scale):
    """Groups along a line, so that the triangle inequality is nearly tight; and a few strays."""
    rng = np.random.default_rng(d)
    rows = (
        rng.random((1100, 1)) + 4 * rng.integers(0, 3, (1100, 1)) + rng.normal(0, 1e-3, (1100, d))
    )
    rows[::97] += rng.normal(0, 1, (12, d))
    rows = (rows * scale).astype(dtype)
    check_searches(engine, rows, rows[::30] * rows.dtype.type(1.1), measure, count=17)
    found = np.empty((1100, 3)), np.empty((1100, 3), np.int32)
    index, queries = engine.neighbor_index(rows, measure), np.arange(1100, dtype=np.int32)
    search = index.compiled.nearest(None, queries, *found)
    assert search.run(slice(None)) < 0.7 * 1100 * 1100 / 32


@pytest.mark.parametrize(("d", "dtype", "values"), [(1, "f4", 1), (2, "u1", 3), (5, "f2", 40)])
def test_a_tree_of_many_subtrees_with_equal_values(engine, d, dtype, values):
    rng, queries = np.random.default_rng(0), np.arange(0, 20_000, 400)
    rows = (rng.geometric(0.3, (20_000, d)) % values).astype(dtype)
    index = engine.neighbor_index(rows)
    assert np.array_equal(np.sort(index.order), np.arange(len(rows)))
    expected = NumpyBackend().neighbor_index(rows).nearest(queries, 9)
    np.testing.assert_equal(index.nearest(queries, 9), expected)


def test_a_tree_of_a_dozen_columns_prunes_where_the_rows_fill_few(engine):
    rng = np.random.default_rng(0)
    everyone = np.arange(3000, dtype=np.int32)
    flat = rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 12))
    for rows, prunes in (flat, True), (rng.normal(size=(3000, 12)), False):
        index, queries = engine.neighbor_index(rows), np.arange(0, 3000, 50)
        found = np.empty((3000, 3)), np.empty((3000, 3), np.int32)
        search = index.compiled.nearest(None, everyone, *found)
        assert (search.run(slice(None)) < 0.25 * 3000 * 3000 / 32) == prunes
        expected = NumpyBackend().neighbor_index(rows).nearest(queries, 40)
        np.testing.assert_equal(index.nearest(queries, 40), expected)


def test_the_merge_table_is_its_twins(engine):
    rng = np.random.default_rng(0)
    edges = np.column_stack([np.arange(1, 300), rng.integers(0, np.arange(1, 300))])
    edges = rng.permutation(300)[rng.permutation(edges)].astype(np.int32)
    assert np.array_equal(engine.merge_table(edges), NumpyBackend().merge_table(edges))
    assert engine.merge_table(edges[:0]).shape == (0, 3)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8"])
def test_dense_rows_that_are_nearly_all_zero_are_searched_as_csr(engine, dtype):
    rng = np.random.default_rng(0)
    rows = ((rng.random((200, 400)) < 0.005) * rng.integers(1, 4, (200, 400))).astype(dtype)
    assert engine.neighbor_index(rows)._is_sparse
    check_searches(engine, rows, rng.integers(0, 3, (40, 400)).astype(dtype), count=5)


@pytest.mark.parametrize("measure", [Measure.SQUARED, Measure.MANHATTAN, Measure.CHEBYSHEV])
def test_csr_rows_with_a_dominant_column(engine, measure):
    rng = np.random.default_rng(0)
    rows = (rng.random((300, 100)) < 0.05) * 1.0
    rows[:, 3] = (rng.random(300) < 0.7) * (20240100 + rng.integers(1, 6, 300))
    check_searches(engine, rows, rows[::9] + (rows[::9] == 1), measure, sparse=True)


@pytest.mark.parametrize("d", [8, 20, 40])
def test_groups_so_far_apart_that_float32_ranks_nothing_between_them(engine, d):
    rows = np.random.default_rng(0).normal(size=(600, d))
    rows[:, 0] = 1e7 * (np.arange(600) % 3)
    check_searches(engine, rows, rows[::20] + 4e6, count=210)


@pytest.mark.parametrize("d", [2, 8, 30])
def test_an_infinite_radius_counts_each_row_once(engine, d):
    index = engine.neighbor_index(np.random.default_rng(0).normal(size=(300, d)))
    assert (index.weight_within(np.inf, None, 1000) == 300).all()


@pytest.mark.parametrize("d", [2, 10, 24])
def test_rows_that_are_all_neighbours_are_united_in_linear_work(engine, d):
    n, index = 20_000, engine.neighbor_index(np.random.default_rng(0).random((20_000, d)))
    everyone, parents = np.arange(n, dtype=np.int32), np.empty(n, np.int32)
    screened = index.compiled.unite(everyone, 100.0, parents).run(slice(None))
    assert screened < 1500 * n / 32
