"""Agglomerative clustering along a graph, against scikit-learn and against its own laws."""

import re
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

import gpukm
from gpukm.run import Run
from tests.data import blobs
from tests.oracles import within

pytestmark = pytest.mark.filterwarnings(
    "ignore:connectivity falls into", "ignore:the number of connected components"
)

X = np.random.default_rng(0).normal(size=(72, 4))
GRID = grid_to_graph(8, 9)
GRAPHS = {
    "grid": GRID,
    "directed": kneighbors_graph(X, 5),
    "in pieces": sparse.diags([np.arange(69) % 30], [3], dtype=float),
}
CASES = [
    ("ward", "euclidean"),
    ("single", "euclidean"),
    ("average", "cosine"),
    ("complete", "manhattan"),
]


def fit(X, graph, linkage="ward", **options):
    options |= {"connectivity": graph, "linkage": linkage}
    return gpukm.fit(X, 1, method="agglomerative", **options)


def tree(*arguments, **options):
    return fit(*arguments, **options).linkage_matrix


def assert_is_scikit_learns(rows, graph, linkage, metric="euclidean"):
    theirs = AgglomerativeClustering(
        connectivity=graph, linkage=linkage, metric=metric, compute_distances=True
    ).fit(rows)
    ours = fit(rows, graph, linkage, metric=metric)
    np.testing.assert_array_equal(ours.linkage_matrix[:, :2], np.sort(theirs.children_))
    np.testing.assert_allclose(ours.linkage_matrix[:, 2], theirs.distances_, rtol=1e-9)
    assert ours.n_connected_components == theirs.n_connected_components_


@pytest.mark.parametrize(("linkage", "metric"), CASES)
@pytest.mark.parametrize("graph", GRAPHS)
def test_it_has_scikit_learns_tree(linkage, metric, graph):
    assert_is_scikit_learns(X, GRAPHS[graph], linkage, metric)


@pytest.mark.parametrize("linkage", ["single", "average"])
def test_precomputed_distances_whole_or_a_triangle_or_sparse(linkage):
    table, pieces = squareform(pdist(X)), GRAPHS["in pieces"]
    assert_is_scikit_learns(table, pieces, linkage, "precomputed")
    expected = tree(table, pieces, linkage, metric="precomputed")
    np.testing.assert_array_equal(
        tree(np.triu(table), pieces, linkage, metric="precomputed"), expected
    )
    table[0, 1] = table[1, 0] = 0
    ends = sparse.tril(GRID + sparse.eye(72, k=-30)).nonzero()
    stored = sparse.csr_array((table[ends], ends), table.shape)
    np.testing.assert_array_equal(
        *(tree(each, GRID, linkage, metric="precomputed") for each in (stored, table))
    )


def test_every_form_of_one_graph_gives_one_tree():
    expected, upper = tree(X, GRID), sparse.triu(GRID, k=1)
    with_zeros = sparse.csr_array(np.ones((72, 72)))
    with_zeros.data[:] = upper.toarray().ravel()
    forms = [upper, -0.5 * upper.T, upper.tolil(), with_zeros, GRID.toarray() > 0, lambda _: GRID]
    for form in [*forms, GRID.toarray().tolist()]:
        np.testing.assert_array_equal(tree(X, form), expected)
    np.testing.assert_array_equal(tree(sparse.csr_array(X), GRID), expected)
    assert with_zeros.nnz == 72 * 72


@pytest.mark.parametrize(
    "linkage", ["ward", "single", "average", "complete", "weighted", "centroid", "median"]
)
@pytest.mark.parametrize("graph", [np.ones((30, 30)), np.eye(30)], ids=["complete", "empty"])
def test_a_graph_that_links_every_pair_changes_nothing(linkage, graph):
    rows = blobs(30, 40, 3, dtype=np.float64) + 1e9
    np.testing.assert_allclose(tree(rows, graph, linkage), gpukm.linkage(rows, linkage), rtol=1e-9)


@pytest.mark.parametrize("linkage", ["ward", "complete", "weighted"])
def test_then_ties_go_the_same_way_too(linkage):
    rows = np.random.default_rng(0).integers(0, 5, (45, 2), np.uint8)
    found = tree(rows, np.ones((45, 45)), linkage)
    np.testing.assert_array_equal(found, gpukm.linkage(rows, linkage))


@pytest.mark.parametrize("metric", ["haversine-km", "cosine"])
def test_places_and_rows_of_zeros(metric):
    rows, linkage = X[:20, :2] * 20, "complete" if metric == "cosine" else "ward"
    rows[[3, 9]] = 0
    expected = gpukm.linkage(rows, linkage, metric)[:, 2]
    for graph in (np.ones((20, 20)), np.eye(20)):
        np.testing.assert_allclose(tree(rows, graph, linkage, metric=metric)[:, 2], expected)


def test_components_are_joined_with_a_warning_and_ties_go_as_in_scikit_learn():
    """Rows 1 and 3 are as near as rows 0 and 4, and only one of those pairs gets the link."""
    rows, graph = np.array([[0, 0], [0, 10], [50, 0], [3, 10], [3, 0], [90, 0]]), np.zeros((6, 6))
    graph[0, 1] = graph[2, 3] = graph[2, 4] = graph[4, 5] = 1
    with pytest.warns(UserWarning, match="2 connected components") as caught:
        assert tree(rows, graph)[0].tolist() == [1, 3, 3, 2]
    assert caught[0].filename == __file__
    assert_is_scikit_learns(rows, graph, "ward")
    assert_is_scikit_learns(rows[::-1], graph[::-1, ::-1], "ward")
    with warnings.catch_warnings(action="error"):
        assert tree([[1.0]], [[0]]).shape == (0, 4)


def test_dropped_rows_leave_the_graph_and_a_function_gets_the_rows_as_clustered():
    gappy, kept = X.copy(), np.delete(np.arange(72), [0, 40])
    gappy[[0, 40], 1] = np.nan
    expected = tree(X[kept], GRID.tocsr()[kept][:, kept])
    np.testing.assert_array_equal(tree(gappy, GRID, missing="drop"), expected)
    found = tree(gappy, lambda rows: gpukm.knn_graph(rows, 5), missing="drop")
    np.testing.assert_array_equal(found, tree(X[kept], kneighbors_graph(X[kept], 5)))


def test_choose_k_cuts_the_tree_along_the_graph():
    choice = gpukm.choose_k(X, [2, 5], method="agglomerative", connectivity=GRID)
    np.testing.assert_array_equal(choice.fits[5].labels, fit(X, GRID).cut(5).labels)


TABLE = sparse.csr_array(np.eye(72, k=1))


@pytest.mark.parametrize(
    ("rows", "graph", "options", "message"),
    [
        (X, np.ones((4, 4)), {}, "4 x 4, but X has 72 rows"),
        (X, lambda _: np.ones((4, 4)), {}, "4 x 4, but X has 72 rows"),
        (X, np.ones((72, 4)), {}, r"not of shape \(72, 4\)"),
        (X, GRID * np.nan, {}, "NaN or infinity"),
        (X, GRID, {"metric": "precomputed"}, "needs the rows themselves"),
        (TABLE, GRID, {"metric": "precomputed", "linkage": "average"}, "rows 0 and 9, but"),
        (TABLE, np.eye(72), {"metric": "precomputed", "linkage": "single"}, "pass dense ones"),
    ],
)
def test_refusals(rows, graph, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, graph, **options)


def test_too_many_components_are_refused_before_they_are_joined():
    with pytest.raises(MemoryError, match=r"4,498,500 more.*3,000 connected components"):
        fit(blobs(3000, 2, 2), sparse.eye(3000), memory_limit="50MB")


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_it_keeps_to_the_limit_that_it_asks_for_and_reports_progress(linkage, monkeypatch):
    rows, graph, shares = blobs(3600, 3, 5), grid_to_graph(60, 60), {}
    monkeypatch.setattr(Run, "show_stage", lambda _, name, share: shares.update({name: share}))
    with pytest.raises(MemoryError) as error:
        fit(rows, graph, linkage, memory_limit="300kB")
    needed = int(re.search(r"needs ([\d,]+) bytes", str(error.value))[1].replace(",", ""))
    assert needed < 3e6
    with within(needed):
        fit(rows, graph, linkage, memory_limit=needed)
    assert shares["merging"] == 1


@pytest.mark.parametrize(("linkage", "metric"), [CASES[0], CASES[2]])
def test_rows_on_a_gpu_give_the_same_bits_there(cuda, linkage, metric):
    import cupy

    rows, graph = X[:30].astype(np.float32), np.eye(30, k=3)
    found = tree(cupy.asarray(rows), cupy.asarray(graph), linkage, metric=metric).get()
    np.testing.assert_array_equal(found, tree(rows, graph, linkage, metric=metric, backend="numpy"))


@pytest.mark.slow
def test_a_large_image_with_flat_regions():
    """However the ties go, Ward's merges add up to the sum of squares."""
    image = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    image[:, :200] = np.where(image[:, :200] < 2, 255, 0)
    merges = tree(image.reshape(-1, 1), grid_to_graph(300, 300))
    assert np.square(merges[:, 2]).sum() / 2 == pytest.approx(image.var() * image.size, rel=1e-12)
