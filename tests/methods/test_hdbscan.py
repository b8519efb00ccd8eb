"""HDBSCAN's tree is a brute force's, and its clusters are what scikit-learn makes of that tree."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.cluster._hdbscan import _linkage, _tree
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

import gpukm
from tests.data import real
from tests.density import (
    METRICS,
    assert_same_clusters,
    brute_force_tree,
    mostly_zeros,
    rows_for,
    with_noise,
)
from tests.every_method import assert_same_model

X = with_noise(400, 2)


def hdbscan(X, min_cluster_size=5, **options):
    return gpukm.fit(X, method="hdbscan", min_cluster_size=min_cluster_size, **options)


def assert_is_exact(model, distances):
    cores, weights = brute_force_tree(distances, model.min_samples)
    (lower, higher), found = model.spanning_tree[:, :2].T.astype(int), model.spanning_tree[:, 2]
    own = np.max([distances[lower, higher], cores[lower], cores[higher]], axis=0)
    for value, expected in (model.core_distances, cores), (found, weights), (found, own):
        np.testing.assert_allclose(value, expected, rtol=1e-9, atol=1e-14)


def as_scikit_learns(model):
    """Its single linkage tree from our edges, so that both break ties alike."""
    edges = np.array(list(map(tuple, model.spanning_tree)), _linkage.MST_edge_dtype)
    return _linkage.make_single_linkage(edges)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("d", "min_samples"), [(2, 1), (2, 5), (7, 30), (40, 1), (40, 20)])
def test_the_tree_is_exact(metric, d, min_samples):
    rows = rows_for(metric, 300, d)
    model = hdbscan(rows, min_samples=min_samples, metric=metric)
    distances = (
        cdist(rows, rows) if metric == "euclidean" else pairwise_distances(rows, None, metric)
    )
    assert_is_exact(model, distances)
    np.testing.assert_array_equal(model.predict(rows), model.labels)


@pytest.mark.parametrize("min_samples", [1, 3, 12, 300])
@pytest.mark.parametrize("d", [1, 3, 24])
def test_ties_and_equal_rows(d, min_samples):
    rows = np.random.default_rng(d).integers(0, 2 + 60 // d**2, (150, d)).repeat([1, 1, 4] * 50, 0)
    model = hdbscan(rows.astype(np.uint8), min_samples=min_samples)
    assert_is_exact(model, cdist(rows, rows))
    np.testing.assert_array_equal(model.predict(rows), model.labels)
    for values in model.probabilities, model.outlier_scores:
        assert ((values >= 0) & (values <= 1)).all()


def test_ties_go_to_the_lowest_rows():
    rows = np.random.default_rng(0).permutation(np.indices((7, 7)).reshape(2, -1).T)[:40]
    distances, groups, expected = cdist(rows, rows), list(range(40)), []
    cores = np.sort(distances)[:, 3]
    pairs = [(max(distances[a, b], cores[a], cores[b]), a, b) for b in range(40) for a in range(b)]
    for weight, a, b in sorted(pairs):
        if groups[a] != groups[b]:
            groups = [groups[a] if each == groups[b] else each for each in groups]
            expected.append([a, b, weight])
    assert hdbscan(rows, min_samples=4).spanning_tree.tolist() == expected


@pytest.mark.parametrize("rows", [X, np.random.default_rng(0).normal(size=(200, 2)), X[1:8]])
def test_every_way_to_select(rows):
    model = hdbscan(rows, min_samples=3)
    tree = as_scikit_learns(model)
    ways = product([2, 6, 40], ["eom", "leaf"], [False, True], [None, 60])
    for least, method, single, most in ways:
        if least > len(rows):
            continue
        found = model.select(
            least,
            cluster_selection_method=method,
            allow_single_cluster=single,
            max_cluster_size=most,
        )
        if single and most and found.n_clusters == 1:  # scikit-learn fails unless it is the root
            assert found.sizes[0] <= most
            continue
        labels, probabilities = _tree.tree_to_labels(tree, least, method, single, 0, most)
        assert_same_clusters(found.labels, labels)
        np.testing.assert_allclose(found.probabilities, probabilities, rtol=1e-12)
        firsts = [found.labels.tolist().index(label) for label in range(found.n_clusters)]
        assert firsts == sorted(firsts)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("epsilon", [0.2, 0.4, 1, 50])
def test_a_cluster_born_below_epsilon_gives_way_to_an_ancestor(method, single, epsilon):
    """scikit-learn's own climb fails under some NumPy versions, so this one is written out."""
    model, root = hdbscan(X, cluster_selection_method=method, allow_single_cluster=single), len(X)
    tree = _tree._condense_tree(as_scikit_learns(model), 5)
    parents = dict(zip(tree["child"], tree["parent"], strict=True))
    births = dict(zip(tree["child"], 1 / tree["value"], strict=True)) | {root: np.inf}

    def ancestors(node):
        return [] if node == root else [parents[node], *ancestors(parents[node])]

    above, chosen = [set(ancestors(row)) for row in range(root)], set()
    for label in range(model.n_clusters):
        node = max(set.intersection(*(above[row] for row in np.flatnonzero(model.labels == label))))
        while births[node] < epsilon and (single or parents[node] != root):
            node = parents[node]
        chosen.add(node)
    expected = np.array([min(chosen & each, default=-1) for each in above])
    expected[(expected == root) & [births[row] > epsilon for row in range(root)]] = -1
    assert_same_clusters(model.select(cluster_selection_epsilon=epsilon).labels, expected)


def test_selecting_again_equals_a_new_fit_and_searches_nothing(monkeypatch):
    options = {"cluster_selection_method": "leaf", "store_centers": "both"}
    model, expected = hdbscan(X), hdbscan(X, 20, min_samples=5, **options)
    monkeypatch.setattr("gpukm.neighbors.space.Space.index", None)
    assert_same_model(model.select(20, **options), expected)
    assert (model.min_cluster_size, model.centroids) == (5, None)
    with pytest.raises(TypeError, match="another min_samples needs a new fit"):
        model.select(min_samples=3)
    with pytest.raises(ValueError, match="min_cluster_size must be at least 2"):
        model.select(1)


@pytest.mark.parametrize("cut", [0, 0.2, 0.5, 99])
def test_dbscan_clustering(cut):
    model = hdbscan(X)
    expected = _tree.labelling_at_cut(as_scikit_learns(model), cut, 7)
    assert_same_clusters(model.dbscan_clustering(cut, 7), expected)


def test_outlier_scores():
    rows = np.array([[0], [1], [3], [7], [100], [102], [106], [1000]])
    model = hdbscan(rows, 2, min_samples=1)
    assert model.labels.tolist() == [0, 0, 0, 0, 1, 1, 1, -1]
    np.testing.assert_allclose(model.outlier_scores, [0, 0, 1 / 2, 3 / 4, 0, 0, 1 / 2, 893 / 894])


@pytest.mark.parametrize("metric", METRICS)
def test_centres(metric):
    rows = rows_for(metric, 900, 3) / 2
    model = hdbscan(rows, 30, metric=metric, store_centers="both")
    assert len(model.centroids) == len(model.medoids) == model.n_clusters > 1
    for label in range(model.n_clusters):
        own, weights = rows[model.labels == label], model.probabilities[model.labels == label]
        mean = np.average(own, 0, weights)
        if metric == "haversine":
            level = np.average(np.cos(own[:, 0]) * np.exp(1j * own[:, 1]), 0, weights)
            up = np.average(np.sin(own[:, 0]), 0, weights)
            mean = np.arctan2(up, abs(level)), np.angle(level)
        np.testing.assert_allclose(model.centroids[label], mean)
        costs = pairwise_distances(own, metric=metric) @ weights
        np.testing.assert_array_equal(model.medoids[label], own[costs.argmin()])


def test_centres_are_in_the_given_units():
    model = hdbscan(X, 20, scale="standard", store_centers="both")
    for power in -300, 300:
        scaled = hdbscan(X * 2.0**power, 20, store_centers="medoid")
        expected = hdbscan(X, 20, store_centers="medoid")
        np.testing.assert_array_equal(scaled.medoids, expected.medoids * 2.0**power)
    assert cdist(model.medoids, X).min(axis=1).max() < 1e-12
    own = model.labels == 0
    np.testing.assert_allclose(model.centroids[0], np.average(X[own], 0, model.probabilities[own]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centres_of_places_across_the_date_line(backend, dtype):
    places = np.array([[-17, 179], [-17, -178], [-17, -178], [50, -1], [50, 2], [50, 2]], dtype)
    options = {"metric": "haversine-km", "store_centers": "both", "backend": backend}
    model = hdbscan(places, 3, **options)
    directions = gpukm.fit(places, 2, metric="haversine-km", init=places[[0, 3]], backend="numpy")
    np.testing.assert_allclose(model.profile(places).centers, directions.centers, 1e-12)
    np.testing.assert_allclose(
        model.centroids, directions.centers.astype(dtype), 1e-12, strict=True
    )
    assert model.medoids.tolist() == [[-17, -178], [50, 2]]
    assert model.core_distances[0] == pytest.approx(319.0, abs=0.1)
    assert model.profile(places).note is None


def test_the_centroid_of_a_ring_around_a_pole_is_the_pole():
    places = np.array([[latitude, 90.0 * i] for latitude in (89, -89) for i in range(-1, 3)])
    model = hdbscan(places, 3, metric="haversine-km", store_centers="centroid")
    np.testing.assert_allclose(model.centroids[:, 0], [90, -90])


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete"])
def test_distances_that_rounding_took_below_zero(backend, linkage):
    table = cdist(X[:30], X[:30])
    table[[0, 1, 2], [1, 0, 2]] = 0
    rounded = np.where(table == 0, -1e-16, table)
    trees = (
        gpukm.linkage(each, linkage, "precomputed", backend=backend) for each in (rounded, table)
    )
    np.testing.assert_allclose(*trees, atol=1e-15)
    assert_same_model(*(hdbscan(each, metric="precomputed") for each in (rounded, table)))


@pytest.mark.parametrize(("gap", "reach"), [(10, 2), (1.5, 1.5)])
def test_a_new_row_is_noise_beyond_its_clusters_edge_or_birth(gap, reach):
    model = hdbscan(np.array([[0], [1], [2], [2 + gap], [3 + gap], [4 + gap]]), 3, min_samples=2)
    new = np.array([[1 - reach], [0.99 - reach], [3 + gap + reach], [3.01 + gap + reach]])
    assert model.predict(new).tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize("metric", METRICS[:3])
def test_sparse_rows(metric):
    rows = mostly_zeros(with_noise(200, 50))
    model = hdbscan(rows, metric=metric, store_centers="both")
    assert_is_exact(model, pairwise_distances(rows, metric=metric))
    np.testing.assert_array_equal(model.predict(rows.toarray()), model.labels)


def test_under_cosine_rows_of_zeros_are_no_cluster():
    rows = np.abs(with_noise(200, 5))
    expected = hdbscan(rows[20:], metric="cosine")
    rows[:20] = 0
    model = hdbscan(rows, metric="cosine")
    assert_is_exact(model, pairwise_distances(rows, metric="cosine"))
    assert model.labels.tolist() == [-1] * 20 + expected.labels.tolist()
    np.testing.assert_array_equal(model.predict(rows), model.labels)


def test_precomputed_distances():
    expected, new = hdbscan(X), X[:50] + 0.1
    for table in cdist(X, X), csr_array(kneighbors_graph(X, 150, mode="distance")):
        model = hdbscan(table, metric="precomputed")
        np.testing.assert_array_equal(model.labels, expected.labels)
        np.testing.assert_array_equal(model.predict(cdist(new, X)), expected.predict(new))


@pytest.mark.parametrize("d", [2, 40])
def test_equal_rows_all_noise_and_one_row(backend, d):
    rows, options = with_noise(40, d, np.float32), {"backend": backend, "store_centers": "both"}
    for few in rows[[3] * 40], rows[:4], rows[:1]:
        model = hdbscan(few, **options)
        assert {*model.labels, *model.predict(rows)} == {-1}
        assert (model.centroids.shape, model.medoids.shape) == ((0, d), (0, d))
        assert not model.probabilities.any()
    single = hdbscan(rows[[3] * 40], allow_single_cluster=True, **options)
    assert (single.sizes.tolist(), single.probabilities.min()) == ([40], 1)
    np.testing.assert_array_equal(single.medoids, rows[3:4])


@pytest.mark.parametrize("d", [2, 40])
def test_rows_far_from_the_origin(d):
    rows = (with_noise(300, d) * 16).round() / 16
    far = hdbscan((rows + 2**16).astype(np.float32))
    np.testing.assert_array_equal(far.spanning_tree, hdbscan(rows).spanning_tree)


def test_max_distance_joins_groups_without_a_link_and_leaves_rows_with_too_few(tmp_path):
    rows = np.array([0, 1, 2, 10, 11, 12, *range(20, 90, 10)], float)[:, None]
    graph = csr_array(np.where(cdist(rows, rows) < 3, cdist(rows, rows), 0))
    for given, gap in (5, 5), (0.5, 2):  # never below the longest edge
        model = hdbscan(graph, 3, metric="precomputed", max_distance=given)
        assert model.spanning_tree[:, 2].tolist() == [2] * 4 + [gap] + [np.inf] * 7
        assert model.labels.tolist() == [0, 0, 0, 1, 1, 1] + [-1] * 7
        np.testing.assert_allclose(model.persistence, 1 - 2 / gap)
        model.save(tmp_path / "model")
        assert_same_model(gpukm.load(tmp_path / "model").select(), model)


def test_a_line_with_growing_gaps():
    rows = np.cumsum(np.arange(20_000.0))[:, None]
    np.testing.assert_array_equal(
        hdbscan(rows, min_samples=1).spanning_tree[:, 2], np.diff(rows.T)[0]
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"min_samples": 401}, r"min_samples \(401\) must be at most the number of rows"),
        (X, {"sample_weight": np.ones(400)}, "takes no sample_weight"),
        (np.triu(cdist(X, X)), {"metric": "precomputed"}, "must be symmetric"),
        (-cdist(X, X), {"metric": "precomputed"}, "Negative values"),
        (cdist(X, X), {"metric": "precomputed", "store_centers": "both"}, "needs the rows"),
        (kneighbors_graph(X, 2), {"metric": "precomputed"}, "fewer than min_samples = 5"),
        (X, {"max_distance": 1}, "needs metric='precomputed', and not 'euclidean'"),
        (X, {"max_distance": -1}, "max_distance must be"),
    ],
)
def test_what_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        hdbscan(rows, **options)


@pytest.mark.parametrize("name", ["hdbscan", "aggregation", "chainlink", "atom"])
def test_shapes_nearly_have_scikit_learns_labels(name):
    rows = real("shapes", name)
    peer = cluster.HDBSCAN(15, copy=True).fit(rows)
    assert adjusted_rand_score(hdbscan(rows, 15).labels, peer.labels_) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n"), [("places", 20_000), ("letter", 8000)])
def test_places_and_letter(name, n):
    rows = real(name)[:n].astype(np.float64)
    model, peer = hdbscan(rows, 15), cluster.HDBSCAN(15, copy=True).fit(rows)
    np.testing.assert_allclose(model.spanning_tree[:, 2], peer._single_linkage_tree_["value"])
    assert_same_clusters(model.labels, _tree.tree_to_labels(as_scikit_learns(model), 15)[0])
    if name == "places":  # LETTER's ties make even scikit-learn's labels depend on the rows' order
        assert adjusted_rand_score(model.labels, peer.labels_) > 0.95
