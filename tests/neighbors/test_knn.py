"""`gpukm.knn` and `knn_graph`, against a table of all the distances."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import pairwise_distances

import gpukm
from gpukm.backends.compiled import library
from gpukm.backends.protocol import Measure
from gpukm.methods.centroid import probes
from gpukm.neighbors.probes import Probes
from gpukm.run import progress
from tests.backends.test_neighbors import some_rows, table_of
from tests.data import blobs, mnist, shards_of
from tests.density import METRICS, mostly_zeros, rows_for

knn = partial(gpukm.knn, backend="numpy")
X = blobs(60, 20, 3)


def least(table, count, without_self=False):
    table = table + np.diag(np.full(len(table), np.inf)) if without_self else table
    rows = np.argsort(table, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(table, rows, axis=1), rows


def assert_close(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0], atol=1e-7)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [3, 30])
def test_every_metric_gives_scikit_learns_distances(metric, d):
    rows = rows_for(metric, 150, d)
    rows, queries = rows[:120], rows[120:]
    found = knn(rows, 7, metric=metric)
    assert (found[0].dtype, found[1].dtype) == (np.float64, np.int32)
    assert_close(found, least(pairwise_distances(rows, metric=metric), 7, without_self=True))
    expected = least(pairwise_distances(queries, rows, metric=metric), 120)
    assert_close(knn(rows, 120, queries, metric=metric), expected)


@pytest.mark.parametrize(("d", "values"), [(1, 9), (3, 3), (20, 2)])
@pytest.mark.parametrize("count", [1, 6, 199])
def test_ties_and_copies_go_to_the_lowest_row(d, values, count):
    random = np.random.default_rng(0)
    rows = random.integers(0, values, (60, d))[random.geometric(0.03, 200) % 60].astype(np.uint8)
    table = table_of(rows, rows, Measure.MANHATTAN)
    search = partial(knn, rows, count, metric="manhattan", memory_limit="8MB")
    np.testing.assert_equal(search(), least(table, count, without_self=True))
    np.testing.assert_equal(search(rows), least(table, count))
    np.testing.assert_equal(search(rows[::7] + 0.0), least(table[::7], count))


def test_a_hundred_thousand_equal_rows():
    distances, rows = knn(np.ones((100_000, 20), np.float32), 3)
    assert not distances.any()
    assert rows[:3].tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3]]
    assert (rows[3:] == [0, 1, 2]).all()


@pytest.mark.parametrize("given", [np.asarray, csr_array])
def test_under_cosine_a_row_of_zeros_is_at_distance_1_from_every_other(given):
    rows = np.array([[1.0, 0], [0, 0], [-1, 0], [0, 0], [5, 0]])
    table = np.array([[0, 1, 2, 1, 0], [1] * 5, [2, 1, 0, 1, 2], [1] * 5, [0, 1, 2, 1, 0]], float)
    search = partial(knn, given(rows), 4, metric="cosine")
    np.testing.assert_equal(search(), least(table, 4, without_self=True))
    np.testing.assert_equal(search(given(rows.copy())), least(table, 4))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_one_answer_dense_or_sparse_on_every_backend(backend, monkeypatch, metric):
    rows = mostly_zeros(blobs(70, 24, 3, spread=2))
    rows, queries = rows[np.arange(60) % 55], rows[60:]
    with monkeypatch.context() as plain:
        plain.setenv(library.VARIABLE, "numpy")
        expected = [knn(rows, 4, each, metric=metric) for each in (None, queries)]
    search = partial(gpukm.knn, count=4, metric=metric, backend=backend)
    np.testing.assert_equal([search(rows), search(rows, queries=queries.toarray())], expected)
    if metric != "cosine":  # a sparse row's length is summed in another order
        dense = rows.toarray()
        np.testing.assert_equal([search(dense), search(dense, queries=queries)], expected)


def test_neither_side_is_rounded_to_the_others_type():
    fine = X.astype(np.float64) + 1e-9
    for rows, queries in (X, fine), (fine, X):
        expected = least(np.sqrt(table_of(queries, rows)), 3)
        np.testing.assert_equal(knn(rows, 3, queries), expected)


def test_queries_stream_from_files(tmp_path):
    queries = blobs(9000, 20, 3, seed=1)
    found = knn(X, 3, shards_of(queries, tmp_path, 3), memory_limit="600kB")
    np.testing.assert_equal(found, knn(X, 3, queries))


def test_columns_are_found_by_name():
    places = pd.DataFrame(rows_for("haversine", 50, 2) * 20, columns=["lat", "lon"])
    swapped, search = places[["lon", "lat"]], partial(knn, count=3, metric="haversine-km")
    np.testing.assert_equal(search(swapped), search(places.to_numpy()))
    expected = search(places.to_numpy(), queries=places.to_numpy()[:9])
    for rows, queries in [
        (swapped, places[:9].assign(height=1.0)),
        (swapped, swapped.to_numpy()[:9]),
        (places.to_numpy(), swapped[:9]),
    ]:
        np.testing.assert_equal(search(rows, queries=queries), expected)


def test_precomputed_distances_may_lack_links():
    table = pairwise_distances(X.astype(np.float64))
    search = partial(knn, metric="precomputed")
    np.testing.assert_equal(search(table, 5), least(table, 5, without_self=True))
    np.testing.assert_equal(search(table, 5, table[:9] + 1), least(table[:9] + 1, 5))
    graph = gpukm.knn_graph(X, 3, backend="numpy")
    distances, rows = search(graph, 5)
    np.testing.assert_equal((distances[:, :3], rows[:, :3]), knn(X, 3))
    assert (rows[:, 3:] == -1).all()
    assert np.isinf(distances[:, 3:]).all()
    assert (gpukm.knn_graph(graph, 5, metric="precomputed") != graph).nnz == 0


def test_the_graph_stores_each_rows_neighbours_in_order_and_its_copies_as_zeros():
    rows = X[np.arange(60) % 50]
    graph, (distances, indices) = gpukm.knn_graph(rows, 4, backend="numpy"), knn(rows, 4)
    assert (type(graph), graph.shape, graph.nnz) == (csr_array, (60, 60), 240)
    np.testing.assert_equal((graph.data, graph.indices), (distances.ravel(), indices.ravel()))
    assert np.count_nonzero(graph.data == 0) == 20


@pytest.mark.parametrize("count", [1, 4, 60])
def test_a_row_that_is_included_comes_before_its_copies(count):
    rows = X[np.arange(60) % 50]
    table = np.sqrt(table_of(rows, rows)) - np.eye(60)
    distances, indices = least(table, count)
    np.testing.assert_equal(knn(rows, count, include_self=True), (distances.clip(0), indices))


def probed(rows, queries, centers, searched, count, measure):
    """The rule in plain loops."""
    costs, table = table_of(rows, centers, measure), table_of(queries, rows, measure)
    used = np.unique(homes := costs.argmin(axis=1))
    keys = table_of(queries, centers[used], measure)
    keys[np.arange(len(keys)), keys.argmin(axis=1)] = -np.inf
    keys += [costs[homes == group, group].mean() / 4 for group in used]
    ranked = used[np.argsort(keys, axis=1, kind="stable")]
    for distances, groups in zip(table, ranked, strict=True):
        own = searched
        while np.isin(homes, groups[:own]).sum() < count:
            own *= 2
        distances[~np.isin(homes, groups[:own])] = np.inf
    return table if measure == Measure.MANHATTAN else np.sqrt(table)


@pytest.mark.parametrize(
    ("kind", "metric", "searched", "count"),
    [("blobs", "euclidean", 1, 12), ("sparse", "manhattan", 5, 4)],
)
def test_a_row_searches_just_its_nearest_groups(
    backend, monkeypatch, kind, metric, searched, count
):
    """One centre has no row, and some groups have too few to fill a list."""
    rows, queries = (some_rows(kind, n, 30, np.float32, seed=n) for n in (90, 15))
    noise = np.random.default_rng(0).normal(0, 0.01, (7, 30))
    centers = np.vstack([np.full(30, 99), rows[:7] / 2 + noise]).astype(np.float32)
    monkeypatch.setattr("gpukm.neighbor_graph.probes_for", lambda *_: Probes(centers, searched))
    given = csr_array(rows) if kind == "sparse" else rows
    search = partial(gpukm.knn, given, count, metric=metric, probes=searched, backend=backend)
    rule = partial(
        probed,
        rows,
        centers=centers,
        searched=searched,
        measure=Measure.manhattan_if(kind == "sparse"),
    )
    np.testing.assert_equal(search(), least(rule(rows, count=count + 1), count, without_self=True))
    if backend == "numpy":
        np.testing.assert_equal(search(queries), least(rule(queries, count=count), count))


def test_more_probes_find_more_with_the_same_bits_under_any_budget(monkeypatch):
    monkeypatch.setattr(probes, "_LEAST_GROUP_ROWS", 100)
    rows = np.random.default_rng(0).normal(size=(2000, 20)).astype(np.float32)
    exact, found = knn(rows, 5), [knn(rows, 5, probes=each) for each in (1, 6, 20)]
    recalls = [(each[1][:, :, None] == exact[1][:, None]).any(axis=2).mean() for each in found]
    assert 0.1 < recalls[0] < 0.7 < recalls[1] < recalls[2] == 1
    assert (found[0][0] >= found[1][0]).all()
    np.testing.assert_equal(knn(rows, 5, probes=6, memory_limit="3MB"), found[1])
    small = rows.astype(np.float16)  # which gets an index for each group
    np.testing.assert_equal(*(knn(each, 5, probes=6) for each in (small, small.astype("f4"))))
    np.testing.assert_equal(knn(rows[:, :3], 5, probes=1), knn(rows[:, :3], 5))


def test_a_tight_group_is_probed_before_a_loose_one_whose_centre_is_nearer(monkeypatch):
    """Rows near the origin are the nearest of most rows of noise."""
    rows = np.random.default_rng(0).normal(size=(600, 200))
    rows[:20] /= 100
    centers = np.vstack([np.zeros(200), rows[20:].reshape(5, -1, 200).mean(axis=1)])
    monkeypatch.setattr("gpukm.neighbor_graph.probes_for", lambda *_: Probes(centers, 2))
    assert (knn(rows, 5, probes=2)[1] < 20).all()


def test_long_work_shows_the_time_that_is_left(monkeypatch, capsys):
    knn(X, 3, progress=True)
    assert "gpukm" in capsys.readouterr().err
    bar, times = progress.Bar(None, delay=0), iter([0, 0, 1, 30, 31, 31])
    monkeypatch.setattr(progress, "monotonic", lambda: next(times))
    shown = []
    for stage, share in ("search", 0), ("search", 0.01), ("search", 0.25), ("sort", 0.5):
        bar.show_stage(stage, share)
        shown.append(bar._bar.postfix)
    bar.close()
    assert shown == ["search: 0%", "search: 1%", "search: 25%, 01:30 left", "sort: 50%"]


def test_a_refusal_names_a_limit_that_is_enough():
    rows = blobs(3000, 20, 3)
    with pytest.raises(MemoryError, match="cannot stream") as refusal:
        knn(rows, 50, memory_limit="1MB")
    needed = int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    np.testing.assert_equal(knn(rows, 50, memory_limit=needed), knn(rows, 50))


@pytest.mark.parametrize(
    ("rows", "count", "options", "message"),
    [
        (X, 60, {}, r"count \(60\) must be less than the number of rows"),
        (X, 61, {"queries": X[:3]}, r"count \(61\) must be at most"),
        (X, 0, {}, "count must be at least 1"),
        (X, 3, {"probes": 0}, "probes must be at least 1"),
        (X, 3, {"metric": "l2"}, "did you mean 'euclidean'"),
        (X, 3, {"queries": X[:, :5]}, "queries has 5 columns, but X has 20"),
        (X, 3, {"queries": X[:3] * [[1], [1], [np.nan]]}, "row 2 of queries has NaN"),
        (X * np.inf, 3, {}, "row 0 of X has -?inf"),
        (X, 3, {"queries": X[:3], "include_self": True}, "a query is none of them"),
        (X, 3, {"metric": "precomputed"}, "a column for each of the 60 rows"),
        (-np.ones((4, 4)), 2, {"metric": "precomputed"}, "Negative values"),
        (np.ones((4, 4)), 2, {"metric": "precomputed", "probes": 2}, "cannot be 'precomputed'"),
        (pd.DataFrame({"a": [1.0]}), 1, {"queries": pd.DataFrame({"b": [1.0]})}, "columns of X"),
    ],
)
def test_bad_input(rows, count, options, message):
    with pytest.raises(ValueError, match=message):
        knn(rows, count, **options)


@pytest.mark.slow
def test_mnist_on_the_leading_axes_and_with_probes():
    rows, some = mnist()[:12_000], np.arange(0, 12_000, 300)
    distances, indices = knn(rows, 15)
    expected = least(np.sqrt(table_of(rows[some], rows)), 16)
    np.testing.assert_equal((distances[some], indices[some]), [each[:, 1:] for each in expected])
    near = knn(rows, 15, probes=4)[1]
    assert (near[:, :, None] == indices[:, None]).any(axis=2).mean() > 0.9
