"""The Chebyshev and correlation metrics, against SciPy's tables and scikit-learn."""

from functools import partial

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics

import gpukm
from gpukm.backends.compiled import library
from gpukm.methods.centroid import probes
from tests.data import blobs
from tests.density import brute_force_tree, mostly_zeros, typical_eps, with_noise
from tests.every_method import assert_same_model
from tests.neighbors.test_knn import assert_close, least

each_metric = pytest.mark.parametrize("metric", ["chebyshev", "correlation"])
fit, knn = (partial(call, backend="numpy") for call in (gpukm.fit, gpukm.knn))


@each_metric
@pytest.mark.parametrize("d", [4, 40])
def test_searches_give_what_scipys_table_does(metric, d):
    X, new = np.split(with_noise(130, d), [100])
    table, between = cdist(X, X, metric), cdist(new, X, metric)
    assert_close(knn(X, 7, metric=metric), least(table, 7, without_self=True))
    assert_close(knn(X, 7, new, metric=metric), least(between, 7))

    eps = typical_eps(table)
    model = fit(X, method="dbscan", eps=eps, metric=metric)
    expected = fit(table, method="dbscan", eps=eps, metric="precomputed")
    np.testing.assert_equal(model.labels, expected.labels)
    np.testing.assert_equal(model.predict(new), expected.predict(between))

    model = fit(X, method="hdbscan", metric=metric, store_centers="medoid")
    found = model.core_distances, model.spanning_tree[:, 2]
    for values, wanted in zip(found, brute_force_tree(table, 5), strict=True):
        np.testing.assert_allclose(values, wanted, atol=1e-14)
    members = np.flatnonzero(model.labels == 0)
    assert not model.predict_proba(X[members]).argmax(axis=1).any()
    costs = table[np.ix_(members, members)] @ model.probabilities[members]
    np.testing.assert_equal(model.medoids[0], X[members[costs.argmin()]])


@each_metric
@pytest.mark.parametrize("linkage", ["single", "average", "complete", "weighted"])
def test_linkages_are_scipys(metric, linkage):
    X = with_noise(60, 37)
    expected = hierarchy.linkage(X, linkage, metric)
    np.testing.assert_allclose(gpukm.linkage(X, linkage, metric), expected, atol=1e-11)


@each_metric
def test_silhouettes_are_scikit_learns(metric):
    X = mostly_zeros(with_noise(60, 37))
    options = {"method": "agglomerative", "linkage": "average", "metric": metric}
    choice = gpukm.choose_k(X, [4], backend="numpy", **options)
    expected = metrics.silhouette_samples(
        X.toarray(), labels := choice.fits[4].labels, metric=metric
    )
    assert choice.silhouette[4] == pytest.approx(expected.mean())
    for rows in X, X.toarray():
        found = gpukm.silhouette_samples(rows, labels, metric=metric, backend="numpy")
        np.testing.assert_allclose(found, expected, atol=1e-9)


def outputs(rows, metric, backend):
    options = {"metric": metric, "backend": backend}
    model = gpukm.fit(rows[:50], method="hdbscan", store_centers="medoid", **options)
    widths = gpukm.silhouette_samples(rows[:20], np.arange(20) % 3, **options)
    return model.spanning_tree, model.labels, model.medoids, model.predict(rows[50:]), widths


@each_metric
@pytest.mark.slow
def test_one_answer_dense_or_sparse_on_every_backend(backend, monkeypatch, metric):
    rows = mostly_zeros(blobs(60, 35, 3, spread=2))[np.arange(60) % 47]
    with monkeypatch.context() as plain:
        plain.setenv(library.VARIABLE, "numpy")
        expected = outputs(rows, metric, "numpy")
        np.testing.assert_equal(outputs(rows.toarray(), metric, "numpy"), expected)
    for given in rows, rows.toarray():
        np.testing.assert_equal(outputs(given, metric, backend), expected)


@pytest.mark.parametrize("given", [np.asarray, csr_array])
def test_a_constant_row_is_uncorrelated_with_every_other(given):
    """The mean of three tenths, as computed, is not a tenth."""
    rows = np.array([[1.0, 2, 3], [0.1, 0.1, 0.1], [9, 7, 5], [0, 0, 0], [0, 4, 8]])
    table = np.array([[0, 1, 2, 1, 0], [1] * 5, [2, 1, 0, 1, 2], [1] * 5, [0, 1, 2, 1, 0]], float)
    distances, neighbors = knn(given(rows), 4, metric="correlation")
    np.testing.assert_allclose(distances, least(table, 4, without_self=True)[0], atol=1e-15)
    assert neighbors[[1, 3]].tolist() == [[0, 2, 3, 4], [0, 1, 2, 4]]
    model = fit(given(rows), method="dbscan", eps=0.5, min_samples=2, metric="correlation")
    assert model.labels.tolist() == [0, -1, -1, -1, 0]
    assert model.predict(given([[5.0, 5, 5], [-3, -2, -1]])).tolist() == [-1, 0]


@pytest.mark.parametrize(("scale", "shift"), [(1, 2**20), (2.0**-140, 0), (2.0**124, 0)])
def test_correlation_ignores_a_rows_scale_and_level(scale, shift):
    X = np.random.default_rng(0).integers(-15, 16, (40, 9)).astype(np.float32)
    search = partial(knn, count=3, metric="correlation")
    np.testing.assert_equal(search(X * np.float32(scale) + shift), search(X))


def test_sparse_rows_need_room_to_be_centred():
    X = csr_array((np.ones(2000), (np.arange(2000), np.arange(2000))), (2000, 100_000))
    with pytest.raises(MemoryError, match="memory_limit"):
        knn(X, 1, metric="correlation", memory_limit="100MB")


def test_probes_give_chebyshev_distances(monkeypatch):
    monkeypatch.setattr(probes, "_LEAST_GROUP_ROWS", 50)
    X = blobs(400, 12, 8)
    distances, rows = knn(X, 5, metric="chebyshev", probes=3)
    np.testing.assert_equal(distances, np.take_along_axis(cdist(X, X, "chebyshev"), rows, axis=1))
    assert (rows == knn(X, 5, metric="chebyshev")[1]).mean() > 0.9


@each_metric
def test_a_saved_model_keeps_its_metric(metric, tmp_path):
    X = with_noise(80, 6)
    model = fit(X, 4, method="leiden", metric=metric, random_state=0)
    model.save(tmp_path / "model.gpukm")
    assert_same_model(loaded := gpukm.load(tmp_path / "model.gpukm"), model)
    np.testing.assert_equal(loaded.predict(X), model.labels)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "chebyshev"},
        {"metric": "infinity"},
        {"metric": "minkowski", "p": np.inf},
        {"metric": "p", "p": np.inf},
        {"metric": "correlation", "eps": 0.02},
    ],
    ids=str,
)
def test_estimators_need_no_table(options):
    """Under Chebyshev's distance, many of these rows are exactly eps apart."""
    X, options = np.rint(4 * with_noise(500, 4)), {"eps": 2} | options
    metric = "correlation" if options["metric"] == "correlation" else "chebyshev"
    expected = cluster.DBSCAN(options["eps"], metric=metric).fit_predict(X)
    model = gpukm.DBSCAN(**options).fit(X)
    np.testing.assert_equal(model.labels_, expected)
    assert model.result_.metric == metric
