"""What `KMedoids` has of scikit-learn-extra's."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from gpukm import KMedoids
from tests.data import blobs
from tests.oracles import assert_same_bits

X = blobs(90, 3, 4, spread=3, dtype=np.float64)
DISTANCES, START = cdist(X, X), np.array([5, 1, 60, 33])
METHODS = ["fasterpam", "pam", "alternate"]


@pytest.mark.parametrize(("method", "peer"), [("pam", "pam"), ("alternate", "alternating")])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_published_algorithms_from_given_rows(method, peer, metric):
    import kmedoids

    expected = getattr(kmedoids, peer)(DISTANCES, START.copy())
    model = KMedoids(4, metric=metric, method=method, init=START)
    model.fit(DISTANCES if metric == "precomputed" else X)
    np.testing.assert_array_equal(model.medoid_indices_, expected.medoids)
    assert model.inertia_ == pytest.approx(expected.loss)


def test_no_iteration_leaves_the_start():
    import kmedoids

    def start(init):
        model = KMedoids(4, metric="l2", init=init, max_iter=0, random_state=0).fit(X)
        assert model.n_iter_ == 0
        np.testing.assert_array_equal(model.labels_, model.predict(X))
        return model.medoid_indices_.tolist()

    assert start(START) == start(X[START]) == START.tolist()
    assert start("build") == kmedoids.pam_build(DISTANCES, 4).medoids.tolist()
    assert start("heuristic") == DISTANCES.sum(axis=1).argsort()[:4].tolist()
    assert start("k-medoids++") == start("k-means++")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("init", ["build", "heuristic"])
def test_weights_equal_repetition(method, init):
    weights = np.arange(90) % 3
    weighted = KMedoids(4, method=method, init=init).fit(X, sample_weight=weights)
    if init == "heuristic":  # which would take a row's copies too
        init = KMedoids(4, init=init, max_iter=0).fit(X, sample_weight=weights).cluster_centers_
    repeated = KMedoids(4, method=method, init=init).fit(np.repeat(X, weights, axis=0))
    np.testing.assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)


@pytest.mark.parametrize("method", METHODS)
def test_medoids_that_start_on_equal_rows_part(method):
    model = KMedoids(3, method=method, init=[0, 1, 2]).fit(np.repeat([[0], [5], [9]], 50, axis=0))
    assert (sorted(model.cluster_centers_[:, 0]), model.inertia_) == ([0, 5, 9], 0)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_gives_numpys_bits(cuda, method, kind):
    ours, plain = (
        KMedoids(3, method=method, init="build", backend=backend).fit(kind(X[:30])).result_
        for backend in (cuda, "numpy")
    )
    assert_same_bits(ours, plain)


def cubic(one, other):
    return np.abs(one - other).max() ** 3


@pytest.mark.parametrize("metric", ["chebyshev", "seuclidean", "mahalanobis", cubic])
def test_other_metrics_go_through_a_table(metric):
    spread = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}
    spread = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else spread
    table = cdist(X, X, metric, **spread)
    expected = KMedoids(4, metric="precomputed", init=START).fit(table)
    model = pickle.loads(pickle.dumps(KMedoids(4, metric=metric, init=X[START]).fit(X)))
    np.testing.assert_array_equal(model.cluster_centers_, X[expected.medoid_indices_])
    np.testing.assert_array_equal(model.predict(X[:9]), model.labels_[:9])
    np.testing.assert_allclose(model.transform(X[:9]), table[:9, model.medoid_indices_])
    assert model.score(X) == pytest.approx(-expected.inertia_)


def test_a_table_is_refused_where_it_cannot_be_made(tmp_path):
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes for its table .* limit is 90,000"):
        KMedoids(metric="chebyshev", memory_limit="90kB").fit(X)
    with pytest.raises(ValueError, match="needs X in the host's memory"):
        KMedoids(metric="chebyshev").fit(tmp_path / "rows.npy")
    with pytest.raises(ValueError, match=r"'metric'.*'near'"):
        KMedoids(metric="near").fit(X)


def test_warnings_and_a_wrong_method():
    with pytest.warns(ConvergenceWarning, match="still changing after max_iter=1"):
        KMedoids(4, init=START, method="pam", max_iter=1).fit(X)
    with pytest.warns(UserWarning, match="there are 4 clusters, and not 8"):
        assert len(KMedoids(init=X[START]).fit(X).cluster_centers_) == 4
    with pytest.raises(ValueError, match="method must be one of 'fasterpam', 'pam', 'alternate'"):
        KMedoids(method="clara").fit(X)


def test_arguments_by_position():
    given = {"metric": "l2", "method": "pam", "init": "build", "max_iter": 7, "random_state": 1}
    assert KMedoids(4, *given.values()).get_params() == KMedoids(4, **given).get_params()
    with pytest.raises(TypeError, match="multiple values for keyword argument 'metric'"):
        KMedoids(4, "l2", metric="l1")
    with pytest.raises(TypeError, match="positional arguments"):
        KMedoids(4, *given.values(), "auto")
