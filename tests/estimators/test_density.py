"""gpukm.DBSCAN and gpukm.HDBSCAN stand in for scikit-learn's."""

import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.neighbors import RadiusNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.metaestimators import available_if

import gpukm
from tests.density import assert_same_clusters, with_noise

X = with_noise(200, 3)


@parametrize_with_checks([gpukm.DBSCAN(), gpukm.HDBSCAN()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    # These two take whatever has predict_proba for a classifier, with a column for each class of y.
    if check.func.__name__ in ("check_estimator_sparse_array", "check_estimator_sparse_matrix"):
        hidden = available_if(lambda _: False)(gpukm.HDBSCAN.predict_proba)
        monkeypatch.setattr(gpukm.HDBSCAN, "predict_proba", hidden)
    check(estimator)


@pytest.mark.parametrize("name", ["DBSCAN", "HDBSCAN"])
def test_takes_every_argument_of_scikit_learns_with_its_default(name):
    theirs = getattr(cluster, name)().get_params()
    theirs |= {"copy": True} if "copy" in theirs else {}
    assert theirs.items() <= getattr(gpukm, name)().get_params().items()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "l1", "algorithm": "ball_tree", "n_jobs": -1},
        {"metric": "minkowski", "p": 1},
        {"metric": "minkowski", "p": 3},
        {"metric": "minkowski", "p": 2, "metric_params": None},
        {"metric": "canberra"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2, 3])}},
        {
            "metric": "mahalanobis",
            "metric_params": {"V": np.diag([1.0, 2, 3])},
            "algorithm": "ball_tree",
        },
        {"metric": lambda a, b: abs(a - b).max()},
    ],
)
def test_dbscans_attributes_under_any_metric(options):
    rows = X[:90]
    ours, theirs = (each.DBSCAN(0.9, **options).fit(rows) for each in (gpukm, cluster))
    for name in "labels_", "core_sample_indices_", "components_", "n_features_in_":
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    np.testing.assert_array_equal(ours.predict(rows), ours.labels_)


def test_dbscan_after_a_graph_of_neighbours_and_with_weights():
    weights, graph = np.arange(200) % 4, RadiusNeighborsTransformer(radius=1, mode="distance")
    pipeline = make_pipeline(graph, gpukm.DBSCAN(0.7, metric="precomputed"))
    np.testing.assert_array_equal(
        pipeline.fit_predict(X, dbscan__sample_weight=weights),
        cluster.DBSCAN(0.7).fit_predict(X, sample_weight=weights),
    )


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "canberra"])
def test_hdbscans_attributes(metric):
    """With one sample no edges tie, so the trees are the same."""
    centers = None if metric == "canberra" else "both"
    options = {"min_samples": 1, "metric": metric, "store_centers": centers, "copy": True}
    ours, theirs = (each.HDBSCAN(12, **options).fit(X) for each in (gpukm, cluster))
    assert_same_clusters(ours.labels_, theirs.labels_)
    assert_same_clusters(ours.dbscan_clustering(0.6), theirs.dbscan_clustering(0.6))
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_)
    if centers:
        order = [theirs.labels_[ours.labels_ == label][0] for label in range(len(ours.medoids_))]
        np.testing.assert_allclose(ours.centroids_, theirs.centroids_[order])
        np.testing.assert_array_equal(ours.medoids_, theirs.medoids_[order])
        assert not hasattr(ours.set_params(store_centers="medoid").fit(X), "centroids_")


@pytest.mark.parametrize("kind", [np.asarray, csr_array, csc_array])
def test_hdbscan_marks_rows_that_are_not_finite(kind):
    rows = np.vstack([[[np.inf, 0, 0], [np.nan, 0, 0], [np.nan, -np.inf, 0]], X])
    model, expected = gpukm.HDBSCAN().fit(kind(rows)), gpukm.HDBSCAN().fit(X)
    assert model.labels_.tolist() == [-2, -3, -3, *expected.labels_]
    np.testing.assert_array_equal(model.probabilities_[:3], [0, np.nan, np.nan])
    np.testing.assert_array_equal(model.predict(kind(rows)), model.labels_)
    np.testing.assert_array_equal(model.predict_proba(kind(rows))[3:], expected.predict_proba(X))
    assert model.predict(kind(rows[:2])).tolist() == [-2, -3]
    assert model.dbscan_clustering(1).tolist() == [-2, -3, -3, *expected.dbscan_clustering(1)]


@pytest.mark.parametrize("estimator", [gpukm.DBSCAN(0.7), gpukm.HDBSCAN()])
def test_frames_files_and_pickles(estimator, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    frame.to_parquet(tmp_path / "X.parquet")
    labels = estimator.fit_predict(tmp_path / "X.parquet")
    again = pickle.loads(pickle.dumps(estimator.fit(frame)))
    assert again.result_.columns == ("a", "b", "c")
    np.testing.assert_array_equal(again.predict(frame), labels)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (gpukm.DBSCAN("wide"), "eps must be a number"),
        (gpukm.DBSCAN(min_samples=None), "min_samples must be an integer"),
        (gpukm.DBSCAN(algorithm="grid"), "algorithm must be one of"),
        (gpukm.DBSCAN(metric_params={"w": 1}), "'euclidean' takes no metric_params"),
        (gpukm.HDBSCAN(alpha=2), "alpha must be 1"),
        (gpukm.HDBSCAN(201), r"min_samples \(201\) must be at most"),
        (gpukm.HDBSCAN(metric="canberra", store_centers="both"), "store_centers is not supported"),
    ],
)
def test_what_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X)


def test_a_metric_without_a_kernel_needs_room_for_its_table():
    with pytest.raises(MemoryError, match="needs 480,000 bytes for its table"):
        gpukm.DBSCAN(metric="canberra", memory_limit="100kB").fit(X)
    assert gpukm.DBSCAN(metric="precomputed").fit(cdist(X, X)).components_.shape[1] == 200


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_hdbscans_shares_and_exemplars_among_rows_that_are_not_finite(metric):
    rows = np.vstack([[[np.inf, 0, 0], [np.nan, 0, 0]], X])
    model = gpukm.HDBSCAN(12, metric=metric).fit(rows)
    expected = gpukm.fit(
        cdist(X, X, metric), method="hdbscan", metric="precomputed", min_cluster_size=12
    )
    shares = model.predict_proba(rows)
    np.testing.assert_allclose(shares[2:], expected.predict_proba(cdist(X, X, metric)))
    np.testing.assert_array_equal(shares[:2].T, [[0, np.nan]] * expected.n_clusters)
    np.testing.assert_array_equal(model.predict_proba(rows[:2]), shares[:2])
    np.testing.assert_allclose(model.cluster_persistence_, expected.persistence)
    for exemplars, chosen in zip(model.exemplars_, expected.exemplar_indices, strict=True):
        np.testing.assert_array_equal(exemplars, X[chosen])


def test_exemplars_have_the_columns_of_the_fit():
    places = pd.DataFrame(X[:, :2], columns=["longitude", "latitude"])
    model = gpukm.HDBSCAN(12, metric="haversine-km").fit(places)
    np.testing.assert_array_equal(model.exemplars_[0], X[model.result_.exemplar_indices[0], :2])
    assert not hasattr(gpukm.HDBSCAN(), "exemplars_")
    with pytest.raises(AttributeError, match=r"result_\.exemplar_indices has their numbers"):
        _ = gpukm.HDBSCAN(metric="precomputed").fit(cdist(X, X)).exemplars_


def test_max_distance_gives_the_clusters_of_a_table_filled_with_it():
    distances = cdist(X, X)
    filled = np.where(distances < 1.2, distances, 1.5)
    graph = csr_array(np.where(distances < 1.2, distances, 0))
    options = {"min_samples": 1, "metric": "precomputed"}
    ours = gpukm.HDBSCAN(metric_params={"max_distance": 1.5}, **options).fit(graph)
    expected = gpukm.HDBSCAN(**options).fit(filled).result_
    np.testing.assert_array_equal(ours.result_.spanning_tree[:, 2], expected.spanning_tree[:, 2])
    is_linked = graph.sum(axis=1) > 0  # the others tie at 1.5, and may join any cluster there
    assert_same_clusters(ours.labels_[is_linked], expected.labels[is_linked])
    without = gpukm.HDBSCAN(metric_params={"max_distance": 0.0}, **options).fit(graph)
    assert np.isinf(without.result_.spanning_tree[-1, 2])


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("KMeans", {"output_type": "numpy"}, "KMeans takes no output_type: .* cupy.asnumpy"),
        ("KMeans", {"max_samples_per_batch": 9}, "memory_limit='2GB'"),
        ("AgglomerativeClustering", {"output_type": None}, "takes no output_type"),
        ("DBSCAN", {"max_mbytes_per_batch": 9, "handle": 0}, "(?s)memory_limit.*backend='cuda:1'"),
        ("HDBSCAN", {"prediction_data": True}, "(?s)predict_proba.*give one more"),
        ("DBSCAN", {"prediction_data": True}, "unexpected keyword argument"),
    ],
)
def test_another_librarys_argument_is_refused_with_what_replaces_it(name, arguments, advice):
    with pytest.raises(TypeError, match=advice):
        getattr(gpukm, name)(**arguments)


def test_a_subclass_may_take_such_an_argument():
    class Named(gpukm.DBSCAN):
        def __init__(self, output_type=None):
            self.output_type = output_type

    class Open(gpukm.DBSCAN):
        def __init__(self, **options):
            self.output_type = options.pop("output_type")

    assert Named(output_type="a").output_type == Open(output_type="a").output_type == "a"
    assert list(signature(gpukm.DBSCAN).parameters)[:2] == ["eps", "min_samples"]
