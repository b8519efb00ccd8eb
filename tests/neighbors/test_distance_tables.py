"""Tables of distances: with infinite ones, from a user's function, and passed as rows."""

import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import ClusterWarning
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster

import gpukm
from tests.density import assert_same_clusters, with_noise
from tests.every_method import assert_same_model

X = with_noise(160, 2)
TABLE = cdist(X, X)
LINKS = np.where(TABLE < 1.2, TABLE, np.inf)


def hdbscan(table, **options):
    return gpukm.fit(table, method="hdbscan", metric="precomputed", **options)


@pytest.mark.parametrize("kind", [np.asarray, np.float16, csr_array])
def test_dbscan_of_the_finite_links(kind, backend):
    options = {"method": "dbscan", "metric": "precomputed", "eps": 0.6, "backend": backend}
    model = gpukm.fit(kind(LINKS), **options)
    np.testing.assert_array_equal(model.labels, gpukm.fit(kind(TABLE), **options).labels)
    np.testing.assert_array_equal(model.predict(kind(LINKS)), model.labels)


@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("least", [3, 5, 20])
def test_hdbscan_of_the_finite_links(selection, least, tmp_path):
    options = {"min_cluster_size": least, "min_samples": 4, "cluster_selection_method": selection}
    model = hdbscan(LINKS, **options)
    unlinked = model.core_distances == np.inf
    np.testing.assert_array_equal(unlinked, np.isfinite(LINKS).sum(axis=1) < 4)
    assert model.n_clusters > 1 < unlinked.sum()
    assert set(model.labels[unlinked]) == {-1}
    assert set(model.outlier_scores[unlinked]) == {1}
    # With a huge distance for no link, rows that hang by one may join a cluster. No other differs.
    linked, far = model.outlier_scores < 1, hdbscan(np.minimum(LINKS, 1e30), **options)
    assert_same_clusters(model.labels[linked], far.labels[linked])
    np.testing.assert_array_equal(model.predict(LINKS), model.labels)
    assert model.predict(np.full((1, 160), np.inf)) == [-1]
    assert_same_model(hdbscan(csr_array(np.where(np.inf > LINKS, LINKS, 0)), **options), model)
    model.save(tmp_path / "model")
    assert_same_model(gpukm.load(tmp_path / "model"), model)


def test_rows_without_links_never_make_a_cluster():
    table = np.full((30, 30), np.inf)
    assert hdbscan(table, allow_single_cluster=True).n_clusters == 0
    table[10:16, 10:16] = table[20:27, 20:27] = 1
    table[20, 21] = np.inf  # one side's link is enough
    expected = np.repeat([-1, 0, -1, 1, -1], [10, 6, 4, 7, 3])
    np.testing.assert_array_equal(hdbscan(table).labels, expected)


@pytest.mark.parametrize("estimator", [gpukm.DBSCAN, gpukm.HDBSCAN])
def test_estimators_take_infinite_distances_and_no_other_bad_value(estimator):
    model = estimator(metric="precomputed").fit(LINKS)
    expected = gpukm.fit(LINKS, method=model.result_.method, metric="precomputed").labels
    np.testing.assert_array_equal([model.labels_, model.predict(LINKS)], [expected] * 2)
    for value, message in [
        (np.nan, "row 7 of X has NaN in column 9: .* inf for no link"),
        (-np.inf, "has -inf"),
        (-1, "Negative"),
    ]:
        table = LINKS.copy()
        table[7, 9] = table[9, 7] = value
        for call in model.predict, estimator(metric="precomputed").fit:
            for kind in np.asarray, csr_array:
                with pytest.raises(ValueError, match=message):
                    call(kind(table))


def test_infinite_distances_are_drawn():
    tree = gpukm.plot.condensed_tree(hdbscan(LINKS), figure=Figure())
    curve = gpukm.plot.k_distance(LINKS, metric="precomputed", figure=Figure())
    for figure in tree, curve:
        assert 1 < figure.axes[0].get_ylim()[1] < 2


@pytest.mark.parametrize(
    "estimator",
    [
        gpukm.HDBSCAN(3),
        gpukm.DBSCAN(2, min_samples=2),
        gpukm.KMedoids(2),
        gpukm.AgglomerativeClustering(linkage="average"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_bytes_do_not_wrap_in_a_function(estimator):
    rows = np.array([[10], [11], [12], [200], [201], [202]], np.uint8)
    model = estimator.set_params(metric=lambda a, b: abs(a - b).sum()).fit(rows)
    assert_same_clusters(model.labels_, np.repeat([0, 1], 3))
    np.testing.assert_array_equal(model.predict(rows[[0, 3]] - 1), model.labels_[[0, 3]])


@pytest.mark.parametrize("linkage", ["single", "average", "complete"])
def test_a_hierarchys_function_takes_all_the_rows(linkage):
    options = {"n_clusters": 4, "linkage": linkage, "metric": lambda A: cdist(A, A, "chebyshev")}
    model, new = gpukm.AgglomerativeClustering(**options).fit(X), np.tile(X, (2, 1)) + 0.3
    assert_same_clusters(model.labels_, cluster.AgglomerativeClustering(**options).fit_predict(X))
    nearest = cdist(new, X, "chebyshev").argmin(axis=1)
    np.testing.assert_array_equal(model.predict(new), model.labels_[nearest])
    with pytest.raises(ValueError, match="must return their 160 x 160 distances"):
        model.set_params(metric=np.sum).fit(X)


@pytest.mark.parametrize("method", ["agglomerative", "dbscan", "hdbscan", "medoids"])
def test_distances_given_as_rows_get_scipys_warning(method):
    k = None if "dbscan" in method else 2
    with pytest.warns(ClusterWarning, match="metric='precomputed'"):
        gpukm.fit(TABLE[:30, :30], k, method=method)


def test_other_square_rows_get_no_warning(backend):
    table = TABLE[:9, :9] * 1e-9
    with pytest.warns(ClusterWarning, match="uncondensed distance matrix"):
        gpukm.linkage(table, backend=backend)
    with warnings.catch_warnings(action="error"):
        gpukm.linkage(table, metric="precomputed")
        for rows in table + 1e-9, -table, np.triu(table), table * 0:
            gpukm.linkage(rows)
