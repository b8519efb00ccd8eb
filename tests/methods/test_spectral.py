"""Spectral clustering: its eigenvectors against LAPACK's, and its clusters against the truth."""

import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import gpukm
from gpukm.backends import host_backend
from gpukm.methods.graph import dense, eigenvectors
from tests import graphs
from tests.data import blobs, real
from tests.every_method import assert_same_model

ASSIGNMENTS = "kmeans", "discretize", "cluster_qr"


def fit(rows, k, **options):
    return gpukm.fit(rows, k, **{"method": "spectral", "random_state": 0, "n_init": 2} | options)


def kernel(gamma):
    rows = blobs(120, 2, 4, dtype=float)
    return csr_array(np.exp(-gamma * cdist(rows, rows, "sqeuclidean")) - np.eye(120))


@pytest.mark.parametrize(
    "matrix",
    [
        np.ones((1, 1)),
        np.zeros((3, 3)),
        np.ones((7, 7)),
        np.random.default_rng(0).normal(size=(20, 20)) * 1e-200,
        np.diag(np.abs(np.arange(-10.0, 11))) + graphs.chain(21).toarray(),  # pairs nearly tie
        np.diag(10.0 ** -np.arange(0, 40, 4)) + 1e-30,
    ],
    ids=["one", "zeros", "ones", "tiny", "Wilkinson", "graded"],
)
def test_the_dense_solver(matrix):
    matrix = matrix + matrix.T
    values, vectors = dense.symmetric_eigen(matrix)
    rounding = 1e-13 * np.abs(matrix).max()
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix), rtol=0, atol=rounding)
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, rtol=0, atol=rounding)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(matrix)), atol=1e-13)


HARD = {
    "planted": (graphs.planted(200, 5, weighted=True)[0], 5),
    "no gap": (graphs.planted(200, 1, 0.05)[0], 12),
    "chain": (graphs.chain(250), 3),
    "cycle, whose eigenvalues are double": (graphs.cycle(200), 4),
    "star": (graphs.star(60), 3),
    "clique": (graphs.cliques(60), 3),
    "pieces": (csr_array(block_diag([graphs.chain(90), graphs.chain(2), graphs.cycle(50)])), 5),
    "wide kernel": (kernel(1e-4), 4),
    "narrow kernel": (kernel(2), 4),
    "nearly all": (graphs.chain(20), 19),
}


@pytest.mark.parametrize("name", HARD)
def test_the_eigenvectors_span_what_lapacks_do(name):
    graph, wanted = HARD[name]
    roots = np.sqrt(graph.sum(axis=1))
    values, vectors = np.linalg.eigh(np.eye(len(roots)) - graph.toarray() / np.outer(roots, roots))
    with (host := host_backend()).activate():
        found = eigenvectors.lowest_eigenvectors(host, graph, wanted, 0, lambda *_: None)
    np.testing.assert_allclose(found[0], values[:wanted], atol=1e-6 * values[wanted])
    np.testing.assert_allclose(found[1].T @ found[1], np.eye(wanted), atol=1e-6)
    beyond = vectors[:, values > values[wanted - 1] + 1e-9]
    assert np.abs(beyond.T @ found[1]).max(initial=0) < 2e-3


def test_eigenvectors_that_do_not_settle_are_warned_of(monkeypatch):
    monkeypatch.setattr(eigenvectors, "_LEAST_BUDGET", -790)
    with pytest.warns(RuntimeWarning, match="did not settle") as caught:
        fit(graphs.chain(400), 2, metric="adjacency")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("assign_labels", ASSIGNMENTS)
def test_shapes_that_touch_and_planted_groups(assign_labels):
    moons, halves = make_moons(600, noise=0.08, random_state=0)
    model = fit(moons, 2, assign_labels=assign_labels)
    assert model.n_pieces == 1
    assert adjusted_rand_score(halves, model.labels) > 0.98
    graph, groups = graphs.planted(200, 5, 0.5)
    labels = fit(graph, 5, metric="adjacency", assign_labels=assign_labels).labels
    np.testing.assert_array_equal(labels, groups)


def test_a_long_chain_is_cut_into_runs():
    model = fit(graphs.chain(3000), 3, metric="adjacency")
    assert (np.diff(model.labels) >= 0).all()
    assert model.sizes.min() > 700


def test_fewer_pieces_than_k_are_split_where_they_are_weak():
    graph = graphs.cliques(10, 20, 20).tolil()
    graph[10, 30] = 1
    model = fit(graph, 3, metric="adjacency")
    assert (model.n_pieces, model.sizes.tolist()) == (2, [10, 20, 20])


def test_more_pieces_than_k_join_their_neighbours():
    rings, which = make_circles(600, noise=0.01, factor=0.4, random_state=0)
    random = np.random.default_rng(0)
    strays = random.normal([[0, 0], [1.7, 0]], 0.01, (12, 2, 2)).reshape(-1, 2)
    model = fit(np.vstack([rings, strays]), 2, n_neighbors=10)
    assert model.n_pieces == 4
    assert adjusted_rand_score(np.append(which, [1, 0] * 12), model.labels) == 1
    assert sorted(model.select(4).sizes) == [12, 12, 300, 300]


def test_without_rows_they_are_grouped_by_size_with_a_warning():
    with pytest.warns(RuntimeWarning, match="4 pieces .* grouped by their sizes") as caught:
        model = fit(graphs.cliques(3, 9, 2, 8), 2, metric="adjacency")
    assert (model.sizes.tolist(), caught[0].filename) == ([11, 11], __file__)


def test_nodes_without_a_link_take_no_cluster_unless_they_must():
    graph = graphs.cliques(20, 20, 1, 1).tolil()
    graph[0, 20] = 1
    labels = fit(graph, 2, metric="adjacency").labels
    assert labels[:40].tolist() == [0] * 20 + [1] * 20
    assert fit(graphs.cliques(2, 1, 1), 4, metric="adjacency").n_clusters == 4


def test_many_nodes_without_a_link_move_no_border():
    alone = fit(graphs.chain(100), 2, metric="adjacency")
    graph = block_diag([graphs.chain(100), csr_array((1000, 1000))], format="csr")
    np.testing.assert_array_equal(fit(graph, 2, metric="adjacency").labels[:100], alone.labels)


def test_the_estimator_does_not_part_equal_rows():
    with pytest.raises(ValueError, match="only 1 distinct"):
        gpukm.SpectralClustering(3).fit(np.ones((50, 2)))


def test_an_outlier_of_a_kernel_joins_its_nearest_cluster():
    rows = np.r_[np.linspace(0, 1, 30), np.linspace(3, 4, 30), -15, 19][:, None]
    labels = fit(np.exp(-cdist(rows, rows, "sqeuclidean")), 2, metric="adjacency").labels
    assert labels.tolist() == [0] * 30 + [1] * 30 + [0, 1]


def test_select_gives_what_a_new_fit_gives():
    X = blobs(150, 4, 5, spread=2.0)
    model = fit(X, 3)
    assert_same_model(model.select(5), fit(X, 5))
    assert_same_model(model.select(k=4, n_eigenvectors=6), fit(X, 4, n_eigenvectors=6))
    with pytest.raises(ValueError, match="n_eigenvectors must be k, 4, and not 6"):
        model.select(4, n_eigenvectors=6, assign_labels="discretize")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "k"), [("jain", 2), ("chainlink", 2), ("atom", 2), ("spiral", 3)])
def test_published_shapes(name, k):
    labels = fit(real("shapes", name), k, n_neighbors=3 if name == "spiral" else 8).labels
    assert adjusted_rand_score(real("shapes", f"{name}_labels"), labels) > 0.98
