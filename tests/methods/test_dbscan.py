"""DBSCAN gives scikit-learn's labels and core rows, in memory linear in the rows."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import gpukm
from tests.data import mnist, real
from tests.density import METRICS, mostly_zeros, rows_for, typical_eps, with_noise
from tests.oracles import within


def dbscan(X, eps, min_samples=5, **options):
    return gpukm.fit(X, method="dbscan", eps=eps, min_samples=min_samples, **options)


def assert_is_scikit_learns(X, eps, min_samples=5, metric="euclidean", weights=None, **own):
    model = dbscan(X, eps, min_samples, metric=metric, sample_weight=weights)
    peer = cluster.DBSCAN(eps, min_samples=min_samples, metric=metric, **own)
    peer.fit(X.astype(np.float64), sample_weight=weights)
    np.testing.assert_array_equal(model.labels, peer.labels_)
    np.testing.assert_array_equal(model.core_indices, peer.core_sample_indices_)
    assert model.n_clusters == peer.labels_.max() + 1
    return model


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("d", "dtype"), [(2, "f8"), (5, "f4"), (40, "f4"), (70, "f8")])
def test_every_metric(metric, d, dtype):
    X = rows_for(metric, 500, d, dtype)
    eps = typical_eps(pairwise_distances(X.astype(np.float64), metric=metric))
    model = assert_is_scikit_learns(X, eps, metric=metric)
    assert model.n_clusters > 1
    assert 0 < len(model.core_indices) < np.count_nonzero(model.labels >= 0) < len(X)
    np.testing.assert_array_equal(model.predict(X), model.labels)


@pytest.mark.parametrize("d", [1, 3, 24])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 1), ("euclidean", 3**0.5), ("l1", 2)])
def test_rows_exactly_eps_apart(d, dtype, metric, eps):
    random = np.random.default_rng(d)
    X = random.integers(0, {1: 250, 3: 14}[d], (400, d)) if d < 4 else random.random((400, d)) < 0.1
    metric = "manhattan" if metric == "l1" else metric
    assert_is_scikit_learns(X.astype(dtype), eps, 4, metric, algorithm="kd_tree")


def test_a_border_row_joins_the_lowest_cluster_and_not_the_nearest():
    X = np.array([[1.9], [2.3], [2.4], [2.5], [1], [0], [-0.3], [-0.4], [-0.5]])
    assert assert_is_scikit_learns(X[::-1], 1, 4).labels.tolist() == [0] * 5 + [1] * 4
    assert assert_is_scikit_learns(X, 1, 4).labels.tolist() == [0] * 5 + [1] * 4


@pytest.mark.parametrize("d", [2, 30])
def test_weights(d):
    X, random = with_noise(400, d), np.random.default_rng(0)
    eps, counts = typical_eps(cdist(X, X)), random.integers(1, 4, 400)
    model = assert_is_scikit_learns(X, eps, 9, weights=counts)
    np.testing.assert_array_equal(
        dbscan(X.repeat(counts, 0), eps, 9).labels, model.labels.repeat(counts)
    )
    assert_is_scikit_learns(X, eps, 5, weights=random.choice([0, 0.25, 1.5, 1e30], 400))


def test_ten_tenths_are_one_row():
    assert dbscan(np.zeros((10, 1)), 1, 1, sample_weight=np.full(10, 0.1)).n_clusters == 1
    assert dbscan(np.zeros((9, 1)), 1, 1, sample_weight=np.full(9, 0.1)).n_clusters == 0


@pytest.mark.parametrize("metric", METRICS[:3])
def test_sparse_rows(metric):
    X = mostly_zeros(with_noise(300, 50))
    model = assert_is_scikit_learns(X, typical_eps(pairwise_distances(X, metric=metric)), 5, metric)
    dense = dbscan(X.toarray(), model.eps, metric=metric)
    for labels in dense.labels, dense.predict(X), model.predict(X.toarray()):
        np.testing.assert_array_equal(labels, model.labels)


@pytest.mark.parametrize(("eps", "min_samples"), [(0.01, 1), (0.01, 3), (1.2, 3)])
def test_under_cosine_a_row_of_zeros_is_at_distance_one(eps, min_samples):
    X = with_noise(100, 3)
    X[[0, 7, 8, 50, 99]] = 0
    model = assert_is_scikit_learns(X, eps, min_samples, "cosine")
    expected = np.where(X.any(axis=1), model.labels, model.labels[0])  # the first row of zeros
    np.testing.assert_array_equal(model.predict(X), expected)


def test_precomputed_distances():
    X = with_noise(300, 3).round(1)  # with equal rows, whose stored distance is 0
    X[1] = X[2]
    distances = cdist(X, X)
    eps = typical_eps(distances)
    graph = csr_array(radius_neighbors_graph(X, 1.5 * eps, mode="distance"))
    expected = dbscan(X, eps)
    for table in distances, distances.astype(np.float32), graph:
        model = dbscan(table, eps, metric="precomputed")
        np.testing.assert_array_equal(model.labels, expected.labels)
        np.testing.assert_array_equal(model.core_indices, expected.core_indices)
        np.testing.assert_array_equal(model.predict(cdist(X + 0.01, X)), expected.predict(X + 0.01))


@pytest.mark.filterwarnings("ignore:Precomputed sparse input")
def test_distances_that_are_not_symmetric_are_followed_as_scikit_learn_does():
    X = with_noise(300, 2)
    for table in kneighbors_graph(X, 5, mode="distance"), cdist(X + 0.1, X) * (1 - np.eye(300)):
        assert assert_is_scikit_learns(table, 0.3, metric="precomputed").n_clusters > 4


def test_places_in_degrees():
    places = rows_for("haversine", 400, 2)
    expected = dbscan(places, 600 / 6371.0088, metric="haversine")
    model = dbscan(np.degrees(places), 600, metric="haversine-km")
    assert model.n_clusters > 1
    for labels in model.labels, model.predict(np.degrees(places)):
        np.testing.assert_array_equal(labels, expected.labels)
    with pytest.raises(ValueError, match="in degrees, but X has the latitude 151"):
        dbscan([[151, -34]], 600, metric="haversine-km")


def test_a_new_row_has_the_lowest_label_within_eps():
    X, new = with_noise(400, 2), with_noise(400, 2, np.float32) + np.float32(0.2)
    model = dbscan(X, 0.3)
    labels = np.where(
        cdist(new, X[model.core_indices]) <= 0.3, model.labels[model.core_indices], 99
    )
    X[:] = 0  # the model has its own copy
    np.testing.assert_array_equal(
        model.predict(new), np.where(labels.min(1) < 99, labels.min(1), -1)
    )


@pytest.mark.parametrize("d", [2, 40])
def test_equal_rows_all_noise_and_one_row(backend, d):
    X = with_noise(70, d, np.float32)
    assert not dbscan(X[[3] * 70], 1e-9, backend=backend).labels.any()
    for nothing in dbscan(X, 1e-9, backend=backend), dbscan(X, 1e9, 10**30, backend=backend):
        assert (nothing.n_clusters, len(nothing.sizes), len(nothing.core_indices)) == (0, 0, 0)
        assert {*nothing.labels, *nothing.predict(X)} == {-1}
    assert [dbscan(X[:1], 1, m, backend=backend).labels[0] for m in (1, 2)] == [0, -1]


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 2**16), ("f8", 2**45)])
def test_rows_far_from_the_origin(d, dtype, offset):
    X = (with_noise(300, d) * 16).round() / 16
    X[::2] -= 64
    eps, far = typical_eps(cdist(X, X)), X + offset * (-1) ** np.arange(300)[:, None]
    np.testing.assert_array_equal(dbscan(far.astype(dtype), eps).labels, dbscan(X, eps).labels)


def test_haversine_joins_across_the_date_line_and_at_a_pole():
    X = np.radians([[0, 179.99], [0, -179.99], [89.999, 10], [89.999, -170], [0, 0]])
    assert dbscan(X, 5 / 6371, 2, metric="haversine").labels.tolist() == [0, 0, 1, 1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0}, "eps must be above 0"),
        ({"k": 3}, "takes no k: omit it"),
        ({"metric": "haversine"}, "in radians .'haversine-km' takes degrees"),
        ({"metric": "haversine", "scale": "standard"}, "omit scale"),
        ({"metric": "precomputed"}, "a column for each of the 50 rows"),
        ({"checkpoint": "never-written"}, "takes no checkpoint"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(with_noise(50, 2), method="dbscan", **options)


@pytest.mark.parametrize(
    ("name", "eps"),
    [("chameleon_t4_8k", 8), ("spiral", 2), ("jain", 2.5), ("chainlink", 0.15), ("atom", 12)],
)
def test_shapes(name, eps):
    assert_is_scikit_learns(real("shapes", name), eps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "eps", "min_samples", "k"), [("places", 0.5, 10, 408), ("letter", 2.5, 5, 227)]
)
def test_places_and_letter(name, eps, min_samples, k):
    assert assert_is_scikit_learns(real(name).astype(np.float64), eps, min_samples).n_clusters == k


@pytest.mark.slow
def test_letters_ties_and_mnist():
    assert_is_scikit_learns(real("letter").astype(np.float64), 2)
    assert_is_scikit_learns(mnist()[:5000], 5)


@pytest.mark.slow
@pytest.mark.parametrize("d", [2, 10, 24])
def test_a_million_rows_that_are_all_neighbours(d):
    X = np.random.default_rng(0).random((10**6, d), np.float32)
    with within(500e6 - X.nbytes):
        model = dbscan(X, 10, memory_limit="500MB")
    assert (len(model.core_indices), model.labels.any()) == (10**6, False)
