import itertools
from unittest.mock import create_autospec
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import calinski_harabasz_score, silhouette_samples, silhouette_score

import gpukm
from gpukm.methods.graph.method import GraphMethod
from gpukm.methods.hierarchy.method import Agglomerative
from gpukm.scoring import sampled
from tests.data import blobs, real, shards_of, sparse_rows, with_gaps
from tests.every_method import assert_same_model
from tests.oracles import assert_same_bits, partition_cost, within


def counted(function):
    return create_autospec(function, side_effect=function)


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("s2", 15), ("a1", 20)])
def test_every_criterion_picks_the_true_k(name, k):
    found = gpukm.choose_k(real("sipu", name), range(k - 4, k + 5), random_state=0)
    assert found.best_k == found.elbow == k
    assert max(found.calinski_harabasz, key=found.calinski_harabasz.get) == k


def test_scores_are_scikit_learns(backend):
    X = blobs(120, 3, 4)
    options = {"random_state": 0, "improve": False}
    found = gpukm.choose_k(X, [4, 1, 2], silhouette_size=70, backend=backend, **options)
    sample = found.sample_indices
    assert list(found.fits) == [1, 2, 4]
    assert np.isnan([found.silhouette[1], found.calinski_harabasz[1]]).all()
    for k in (2, 4):
        labels = found.fits[k].labels
        assert_same_bits(found.fits[k], gpukm.fit(X, k, backend="numpy", **options))
        assert found.silhouette[k] == pytest.approx(silhouette_samples(X, labels)[sample].mean())
        assert found.calinski_harabasz[k] == pytest.approx(calinski_harabasz_score(X, labels))


@pytest.mark.parametrize(
    ("options", "metric"), [({"metric": "cosine"}, "cosine"), ({"method": "medoids"}, "manhattan")]
)
def test_the_silhouette_is_in_the_fits_metric(options, metric):
    X = sparse_rows(200, 30, 4)[1:]
    found = gpukm.choose_k(csr_array(X), [3, 4], random_state=0, **options)
    expected = silhouette_score(X, found.fits[4].labels, metric=metric)
    assert found.silhouette[4] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"method": "medians"},
        {"method": "balanced"},
        {"method": "mixture"},
    ],
    ids=str,
)
def test_a_small_sample_is_scored_against_whole_clusters(options):
    X = blobs(600, 8, 30, spread=0.3)
    found = gpukm.choose_k(X, [8, 30], silhouette_size=25, improve=False, random_state=0, **options)
    for k, model in found.fits.items():
        expected = silhouette_samples(X, model.labels, metric=model.metric)[found.sample_indices]
        assert found.silhouette[k] == pytest.approx(expected.mean(), abs=1e-5)
    if options.get("method") == "balanced":
        assert found.calinski_harabasz[30] == pytest.approx(
            calinski_harabasz_score(X, model.labels)
        )


@pytest.mark.parametrize("weighted", [pytest.param(False, marks=pytest.mark.slow), True])
def test_large_clusters_are_thinned_alike_in_any_blocks(weighted, monkeypatch, tmp_path):
    X, weights = blobs(30_000, 12, 3, spread=2), np.arange(30_000) % 5 / 3 if weighted else None
    X[7:10] += 100  # a rare cluster, which stays whole
    options = {
        "silhouette_size": 100,
        "improve": False,
        "random_state": 0,
        "sample_weight": weights,
    }
    exact = gpukm.choose_k(X, [2, 4], **options)
    monkeypatch.setattr(sampled, "_ALL_ROWS", 1000)
    found = gpukm.choose_k(X, [2, 4], **options)
    assert exact.silhouette != found.silhouette == pytest.approx(exact.silhouette, abs=0.01)
    with within(2e6):
        streamed = gpukm.choose_k(shards_of(X, tmp_path, 3), [2, 4], memory_limit="2MB", **options)
    assert streamed.silhouette == found.silhouette


@pytest.mark.parametrize("last", [4, 6, 8, 12])
def test_a_curve_without_a_bend_has_no_elbow(last):
    X = np.random.default_rng(0).normal(size=(1500, 5)) * [2, 1, 1, 0.7, 0.5]
    found = gpukm.choose_k(
        X, range(2, last + 1), criterion="elbow", silhouette_size=50, random_state=0
    )
    assert found.elbow is None
    assert found.best_k == max(found.silhouette, key=found.silhouette.get)


@pytest.mark.parametrize("ks", [range(1, 6), range(3, 12), [2, 4, 8, 16]], ids=str)
def test_a_bend_is_the_elbow_whatever_else_is_tried(ks):
    X = blobs(400, 12, 4, spread=0.5)
    assert gpukm.choose_k(X, ks, criterion="elbow", random_state=0).best_k == 4


@pytest.mark.emulator
def test_the_rows_are_uploaded_once(emulator):
    X = blobs(400, 160, 3)
    options = {"init": "random", "max_iter": 1, "improve": False, "silhouette_size": 4}
    gpukm.fit(X[:3], 2, backend="cuda")
    emulator.reset_counts()
    gpukm.choose_k(X, [2, 3], backend="cuda", **options)
    assert X.nbytes < emulator.counts["bytes_up"] < 1.5 * X.nbytes


@pytest.mark.parametrize(
    ("ks", "options", "message"),
    [
        (5, {}, "several numbers"),
        ([], {}, "empty"),
        ([2, 99], {}, "k = 99 is more"),
        (range(2, 10**12), {}, "k = 999999999999 is more than the 20 rows"),
        (range(10**30, 1, -1), {}, "is more than the 20 rows"),
        (itertools.count(2), {}, "k = 21 is more"),
        (itertools.cycle([2, 3]), {}, "repeats itself"),
        (range(-(10**12), 5), {}, "each of ks"),
        ([2, 3], {"criterion": "gap"}, "criterion must be"),
        ([2, 3], {"method": "agglomerative", "distance_threshold": 1}, "no distance_threshold"),
        ([2, 3], {"method": "leiden", "resolution": 2}, "no resolution"),
        ([2, 3], {"method": "spectral", "metric": "adjacency"}, "not a graph's weights"),
        ([2, 3], {"method": "dbscan"}, "method must be one of"),
        ([2, 3], {"colour": 1}, "colour"),
        ([2, 3], {"init": np.zeros((2, 3))}, "init has shape"),
    ],
)
def test_bad_input(ks, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpukm.choose_k(blobs(20, 3, 2), ks, **options)


def test_fits_that_no_memory_could_keep_are_refused_at_once():
    X = np.broadcast_to(np.float32(0), (10**9, 2))
    with pytest.raises(MemoryError, match=r"keeps the labels .* widely spaced"):
        gpukm.choose_k(X, range(2, 10**8))


def test_a_choice_shows_as_a_table():
    choice = gpukm.choose_k(blobs(200, 12, 3, spread=0.3), [1, 2, 3, 12], random_state=0)
    title, *lines = repr(choice).splitlines()
    assert title == "Choice(best_k=3, elbow=3)"
    html = ElementTree.fromstring(choice._repr_html_())
    cells = [[cell.text for cell in line if cell.text] for line in html.iter("tr")]
    assert [line.split(None, 4) for line in lines] == cells
    assert cells[0] == ["k", "inertia", "silhouette", "calinski_harabasz"]
    for k, line in zip(choice.fits, cells[1:], strict=True):
        scores = k, choice.inertia[k], choice.silhouette[k], choice.calinski_harabasz[k]
        assert list(map(float, line[:4])) == pytest.approx(scores, rel=1e-3, nan_ok=True)
        assert line[4:] == ["best, elbow"] * (k == 3)
    assert len({len(line.removesuffix("  best, elbow")) for line in lines}) == 1


@pytest.mark.parametrize(
    ("linkage", "metric"),
    [
        ("ward", "euclidean"),
        ("average", "cosine"),
        ("single", "manhattan"),
        ("single", "chebyshev"),
        ("complete", "haversine"),
    ],
)
def test_a_hierarchy_is_built_once_and_cut(linkage, metric, monkeypatch):
    X = blobs(90, 2, 3, spread=0.2, dtype=np.float64) / 10
    options = {"method": "agglomerative", "linkage": linkage, "metric": metric}
    expected = {k: gpukm.fit(X, k, **options) for k in (1, 2, 3, 5)}
    monkeypatch.setattr(Agglomerative, "fit", fit := counted(Agglomerative.fit))
    found = gpukm.choose_k(X, expected, **options)
    assert fit.call_count == 1
    for k, model in expected.items():
        assert_same_model(found.fits[k], model)
    assert np.isnan(found.silhouette[1])
    widths = {k: silhouette_score(X, expected[k].labels, metric=metric) for k in (2, 3, 5)}
    assert {k: found.silhouette[k] for k in widths} == pytest.approx(widths)
    assert found.best_k == max(widths, key=widths.get)
    if metric in ("euclidean", "manhattan"):
        labels = expected[5].labels
        assert found.inertia[5] == pytest.approx(partition_cost(X, labels))
        assert found.calinski_harabasz[5] == pytest.approx(calinski_harabasz_score(X, labels))


def test_a_hierarchy_of_scaled_rows_with_gaps():
    X, options = with_gaps(blobs(90, 4, 3)), {"scale": "standard", "missing": "drop"}
    found = gpukm.choose_k(X, [2, 3], method="agglomerative", **options)
    assert_same_model(found.fits[2], gpukm.fit(X, 2, method="agglomerative", **options))
    expected = gpukm.silhouette_score(X, found.fits[2].labels, **options)
    assert found.silhouette[2] == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "leiden", "n_iterations": 2, "scale": "standard", "missing": "drop"},
        {"method": "spectral", "metric": "cosine", "assign_labels": "cluster_qr"},
    ],
    ids=["leiden", "spectral"],
)
def test_a_graph_is_built_once_and_clustered_again(options, monkeypatch):
    X, fitting = blobs(150, 4, 3, spread=2.5), {"n_neighbors": 10, "random_state": 0} | options
    X = with_gaps(X, 0.01) if "missing" in options else X
    expected = {k: gpukm.fit(X, k, **fitting) for k in (2, 3, 5)}
    monkeypatch.setattr(GraphMethod, "_links", search := counted(GraphMethod._links))
    found = gpukm.choose_k(X, expected, **fitting)
    assert search.call_count == 1
    scoring = {name: options[name] for name in options.keys() & {"metric", "scale", "missing"}}
    for k, model in expected.items():
        assert_same_model(found.fits[k], model)
        expected_width = gpukm.silhouette_score(X, model.labels, **scoring)
        assert found.silhouette[k] == pytest.approx(expected_width, abs=1e-6)


def test_leiden_leaves_out_the_ks_that_its_graph_cannot_have():
    X, options = blobs(200, 5, 4, spread=0.1), {"method": "leiden", "random_state": 0}
    with pytest.warns(RuntimeWarning, match="leaves out each k below 4") as caught:
        found = gpukm.choose_k(X, range(2, 7), **options)
    assert (list(found.fits), found.best_k, caught[0].filename) == ([4, 5, 6], 4, __file__)
    with pytest.raises(ValueError, match="4 pieces"):
        gpukm.choose_k(X, [2, 3], **options)
