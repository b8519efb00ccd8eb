"""`AgglomerativeClustering` beside scikit-learn's."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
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


def test_its_result_knows_the_columns_and_cuts_again():
    frame = pd.DataFrame(X, columns=list("abcd"))
    result = AgglomerativeClustering().fit(frame).result_.cut(5)
    np.testing.assert_array_equal(result.labels, AgglomerativeClustering(5).fit_predict(X))
    np.testing.assert_array_equal(result.predict(frame[list("dcba")]), result.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connectivity": np.eye(70)}, "connectivity is not supported"),
        ({"memory": "folder"}, "memory is not supported"),
        ({"n_clusters": None}, "Exactly one"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": 2.5}, "n_clusters must be an integer"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "full_tree"),
        ({"linkage": "median"}, "linkage must be one of"),
        ({"metric": "l1"}, "ward linkage takes only Euclidean"),
        ({"metric": None}, "metric must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(X)
