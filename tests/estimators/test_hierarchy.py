"""`AgglomerativeClustering` beside scikit-learn's."""

import inspect
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from gpukm import AgglomerativeClustering
from tests.data import blobs

X = blobs(70, 4, 3, dtype=np.float64)


@parametrize_with_checks([AgglomerativeClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"linkage": "single"},
        {"linkage": "average", "metric": "cosine"},
        {"linkage": "complete", "metric": "manhattan"},
    ],
)
def test_scikit_learns_checks_of_the_other_linkages(options):
    check_estimator(AgglomerativeClustering(**options), on_skip=None)


def test_it_has_scikit_learns_parameters_and_defaults():
    theirs = inspect.signature(cluster.AgglomerativeClustering).parameters.values()
    ours = inspect.signature(AgglomerativeClustering).parameters.values()
    for own, other in zip(list(ours)[:-2], theirs, strict=True):
        assert (own.name, own.kind, own.default) == (other.name, other.kind, other.default)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_clusters": 5, "metric": "l2", "compute_distances": True},
        {"n_clusters": None, "distance_threshold": 6.0, "linkage": "complete", "metric": "l1"},
        {"n_clusters": 4, "linkage": "average", "metric": "cosine", "compute_full_tree": False},
        {"n_clusters": 4, "linkage": "average", "metric": "precomputed"},
        {"n_clusters": 4, "linkage": "average", "metric": "seuclidean"},
        {"n_clusters": 4, "linkage": "single", "metric": "chebyshev", "compute_distances": True},
    ],
)
def test_it_has_scikit_learns_attributes(options):
    rows = pairwise_distances(X) if options.get("metric") == "precomputed" else X
    ours = AgglomerativeClustering(**options).fit(rows)
    theirs = cluster.AgglomerativeClustering(**options).fit(rows)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_), strict=True)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert hasattr(ours, "distances_") == hasattr(theirs, "distances_")
    if hasattr(theirs, "distances_"):
        np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    np.testing.assert_array_equal(ours.predict(rows[:9]), ours.labels_[:9])


NEAREST = partial(kneighbors_graph, n_neighbors=6)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 5},
        {"n_clusters": 100},
        {"n_clusters": 100, "linkage": "average", "compute_full_tree": True},
        {"n_clusters": 100, "linkage": "single"},
        {"n_clusters": 5, "linkage": "complete", "compute_full_tree": False},
        {"n_clusters": None, "distance_threshold": 2.5},
    ],
)
def test_with_connectivity_it_has_scikit_learns_attributes(options):
    rows = np.random.default_rng(0).normal(size=(130, 3))
    options = options | {"connectivity": NEAREST, "compute_distances": True}
    ours = pickle.loads(pickle.dumps(AgglomerativeClustering(**options).fit(rows)))
    theirs = cluster.AgglomerativeClustering(**options).fit(rows)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_), strict=True)
    np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.result_.cut(1).n_clusters == 1


@pytest.mark.filterwarnings("ignore:connectivity falls into")
@pytest.mark.parametrize("is_connected", [True, False])
def test_a_function_of_two_rows_is_called_only_for_the_links_if_they_connect_all(is_connected):
    graph, calls = np.eye(70, k=1), []
    graph[30, 31] = is_connected

    def metric(*rows):
        calls.append(1)
        return np.abs(np.subtract(*rows)).sum()

    own, by_name = (
        AgglomerativeClustering(4, metric=each, linkage="average", connectivity=graph).fit(X)
        for each in (metric, "l1")
    )
    assert (len(calls) == 69, own.n_connected_components_) == (is_connected, 2 - is_connected)
    np.testing.assert_array_equal(own.children_, by_name.children_)
    np.testing.assert_array_equal(own.predict(X[:9]), own.labels_[:9])


def test_its_result_knows_the_columns_and_cuts_again():
    frame = pd.DataFrame(X, columns=list("abcd"))
    result = AgglomerativeClustering().fit(frame).result_.cut(5)
    np.testing.assert_array_equal(result.labels, AgglomerativeClustering(5).fit_predict(X))
    np.testing.assert_array_equal(result.predict(frame[list("dcba")]), result.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connectivity": np.eye(7)}, "7 x 7, but X has 70 rows"),
        ({"connectivity": "knn"}, "must be an n x n matrix"),
        ({"memory": "folder"}, "memory is not supported"),
        ({"n_clusters": None}, "Exactly one"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": 2.5}, "n_clusters must be an integer"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "full_tree"),
        ({"linkage": "mean"}, "linkage must be one of"),
        ({"linkage": "median", "metric": "canberra"}, "median linkage takes only Euclidean"),
        ({"metric": "l1"}, "ward linkage takes only Euclidean"),
        ({"metric": None}, "metric must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(X)
