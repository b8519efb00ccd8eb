"""Leiden's communities, against the definitions and against networkx."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gpukm
from tests import graphs
from tests.data import blobs, mnist, real
from tests.every_method import assert_same_model

X = blobs(240, 6, 5, spread=2.0)


def fit(rows=X, k=None, **options):
    return gpukm.fit(rows, k, **{"method": "leiden", "random_state": 0} | options)


def of_graph(graph, k=None, **options):
    return fit(graph, k, metric="adjacency", **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_the_graph_links_each_row_to_its_nearest_and_counts_mutual_links_twice(metric):
    nearest = kneighbors_graph(X.astype(float), 15, metric=metric).toarray()
    np.testing.assert_array_equal(fit(metric=metric).graph.toarray(), nearest + nearest.T)


def test_rows_their_distances_and_their_graph_give_the_same_communities():
    model = fit()
    for other in (
        fit(cdist(X, X), metric="precomputed"),
        fit(kneighbors_graph(X, 20, mode="distance"), metric="precomputed"),
        fit(csr_array(X)),
        of_graph(model.graph),
        of_graph(model.graph.toarray().astype(np.uint8)),
        of_graph(kneighbors_graph(X, 15) * 2.0**-200),  # directed, and in another unit
    ):
        np.testing.assert_array_equal(other.labels, model.labels)
        assert other.modularity == model.modularity


@pytest.mark.parametrize("resolution", [0.3, 1, 4, 30])
@pytest.mark.parametrize("weighted", [False, True])
def test_communities_are_connected_and_have_the_reported_modularity(resolution, weighted):
    graph = graphs.planted(200, 8, 0.1, 0.01, weighted=weighted)[0]
    graph += csr_array(np.diag(np.arange(200) % 3.0))
    model = of_graph(graph, resolution=resolution)
    assert graphs.are_connected(graph, model.labels)
    assert model.modularity == pytest.approx(graphs.modularity(graph, model.labels, resolution))
    firsts = np.unique(model.labels, return_index=True)[1]
    assert (np.diff(firsts) > 0).all()


def test_no_merge_gains_and_further_iterations_lose_nothing():
    graph = graphs.planted(300, 10, 0.1, 0.02)[0]
    models = [of_graph(graph, n_iterations=count) for count in (1, 2, 50)]
    assert models[0].modularity < models[1].modularity <= models[2].modularity
    labels, k = models[2].labels, models[2].n_clusters
    merged = (np.where(labels == a, b, labels) for a in range(k) for b in range(a))
    assert max(graphs.modularity(graph, each) for each in merged) < models[2].modularity


def test_planted_groups_are_found():
    graph, groups = graphs.planted(200, 5)
    np.testing.assert_array_equal(of_graph(graph).labels, groups)


@pytest.mark.parametrize(
    "graph",
    [
        graphs.planted(40, 4, 0.6, 0.1, weighted=True)[0],
        graphs.cliques(12),
        graphs.star(12),
        graphs.chain(12),
    ],
    ids=["planted", "clique", "star", "chain"],
)
def test_every_k_is_met_with_connected_communities(graph):
    model, n = of_graph(graph, n_iterations=1), graph.shape[0]
    for k in range(1, n + 1, 1 + n // 13 * 4):
        chosen = model.select(k)
        assert chosen.n_clusters == len(chosen.sizes) == k
        assert graphs.are_connected(graph, chosen.labels)
        expected = graphs.modularity(graph, chosen.labels, chosen.resolution)
        assert chosen.modularity == pytest.approx(expected)


def test_a_k_that_the_resolution_skips_takes_the_cheapest_merge():
    """Two equal pairs of cliques part at one resolution, so the count goes from 2 to 4."""
    graph = graphs.cliques(6, 6, 6, 6).tolil()
    graph[0, 6] = graph[12, 18] = 1
    assert sorted(of_graph(graph, 3).sizes) == [6, 6, 12]


def test_a_large_group_is_not_halved_for_evenness():
    corners = [[0, 0], [6, 0], [0, 6], [6, 6]]
    rows, groups = make_blobs([2000, 500, 200, 100], centers=corners, random_state=0)
    assert adjusted_rand_score(groups, fit(rows, 4).labels) > 0.98


def test_select_gives_what_a_new_fit_gives():
    model = fit()
    assert_same_model(model.select(resolution=3), fit(resolution=3))
    assert_same_model(model.select(resolution=3).select(k=9), fit(k=9))
    assert_same_model(model.select(model.n_clusters), model)
    unseeded = fit(random_state=None, resolution=8)
    assert_same_model(unseeded.select(resolution=8), unseeded)
    with pytest.raises(TypeError, match="needs k or resolution"):
        model.select()
    with pytest.raises(ValueError, match="k must be at least 1"):
        model.select(0)


def test_copies_do_not_use_up_a_rows_neighbours():
    grid = np.indices((8, 8)).reshape(2, -1).T.astype(float)
    labels = fit(np.tile(grid, (20, 1)), 3).labels.reshape(20, 64)
    assert (labels == labels[0]).all()
    assert np.bincount(labels[0]).min() > 8


def test_pieces_are_never_joined():
    graph = graphs.cliques(5, 1, 4, 1)
    for options in ({}, {"resolution": 0}, {"k": 4}):
        assert of_graph(graph, **options).sizes.tolist() == [5, 1, 4, 1]
    with pytest.raises(ValueError, match=r"k is 3, but the graph falls into 4 pieces"):
        of_graph(graph, 3)
    empty = of_graph(csr_array((3, 3)))
    assert (empty.n_clusters, empty.modularity) == (3, 0)


def test_a_link_is_not_lost_however_light():
    graph = graphs.chain(3)
    graph.data[2:] = 1e-200
    assert [of_graph(graph, k).sizes.tolist() for k in (1, 3)] == [[3], [1, 1, 1]]


@pytest.mark.slow
def test_the_modularity_is_no_lower_than_that_of_networkxs_louvain():
    import networkx

    model = fit(real("usps"))
    graph = networkx.from_scipy_sparse_array(model.graph)
    theirs = networkx.community.louvain_communities(graph, seed=0)
    assert model.modularity >= networkx.community.modularity(graph, theirs)


@pytest.mark.slow
def test_real_classes_are_found():
    digits = fit(mnist()[:20_000]).labels
    assert adjusted_rand_score(real("mnist", "y")[:20_000], digits) > 0.75
    topics = fit(real("banking77"), 77).labels
    assert adjusted_rand_score(real("banking77", "y"), topics) > 0.55
