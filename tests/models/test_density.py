"""The density methods' models: from any source, on disk, with scaling and gaps, and drawn."""

import pickle
import re
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm import plot
from gpukm.models import file
from gpukm.plot.scatter import NOISE_COLOUR, cluster_colours
from gpukm.run import Run
from tests.data import shards_of, with_gaps
from tests.density import mostly_zeros, with_noise
from tests.every_method import assert_same_model, options_for
from tests.oracles import within

X = with_noise(300, 3, np.float32)
GAPPED = with_gaps(X)
COMPLETE = ~np.isnan(GAPPED).any(axis=1)


@pytest.fixture(params=["dbscan", "hdbscan"])
def fit(request):
    def fit(X, eps=0.7, **options):
        centers = None if options.get("metric") == "precomputed" else "both"
        own = options_for(request.param, eps=eps, store_centers=centers)
        return gpukm.fit(X, **own | options)

    return fit


def test_any_source_and_any_limit_give_one_model(fit, tmp_path):
    expected, parts = fit(X), np.array_split(X, 4)
    for source in shards_of(X, tmp_path, 3), parts, lambda: iter(parts), da.from_array(X, 70):
        assert_same_model(fit(source, memory_limit="400kB"), expected)
        labels = expected.predict(source, memory_limit="20kB")
        np.testing.assert_array_equal(labels, expected.labels)
    assert_same_model(
        gpukm.fit_batch([X, X], **options_for(expected.method))[1],
        fit(X, 0.5, **options_for(expected.method, store_centers=None)),
    )


@pytest.mark.parametrize("d", [3, 30])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_plain_numpy_gives_the_same_bits(fit, d, metric, monkeypatch):
    rows, eps = with_noise(200, d, np.float32), {"euclidean": 4, "cosine": 0.02, "manhattan": 17}
    expected = fit(rows, eps[metric] * d / 30, metric=metric)
    monkeypatch.setenv("GPUKM_CPU", "numpy")
    assert_same_model(fit(rows, eps[metric] * d / 30, metric=metric), expected)


@pytest.mark.parametrize("fitted", ["u1", "f2", "f4", "f8"])
def test_new_rows_of_any_type(fit, fitted):
    rows = (with_noise(200, 20) * 8 + 128).round()
    model = fit(rows.astype(fitted), 28)
    for dtype in "u1", "f2", "f4", "f8":
        np.testing.assert_array_equal(model.predict(rows.astype(dtype)), model.labels)
    np.testing.assert_array_equal(model.predict(csr_array(rows)), model.labels)
    if model.method == "hdbscan":
        for dtype in "u1", "f2", "f4":
            shares = model.predict_proba(rows.astype(dtype))
            np.testing.assert_array_equal(shares, model.predict_proba(rows))


def test_bad_new_rows_are_refused(fit):
    model = fit(pd.DataFrame(X, columns=["a", "b", "c"]))
    frame = pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])
    np.testing.assert_array_equal(model.predict(frame), model.labels)
    with pytest.raises(ValueError, match="X has 2 columns, but the model has 3"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="which is a missing value"):
        model.predict(GAPPED)


def test_rows_that_cannot_fit_are_refused_with_a_limit_that_holds_them(fit):
    rows, _ = with_noise(8000, 3), fit(X)  # the first fit imports modules
    with within(2e5), pytest.raises(MemoryError, match=r"needs [\d,]+ bytes") as refusal:
        fit(rows, 0.1, memory_limit="200kB")
    needed = int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    with within(needed):
        assert fit(rows, 0.2, memory_limit=needed).n_clusters > 1


def test_progress_names_each_stage(fit, monkeypatch):
    shares = {}
    monkeypatch.setattr(Run, "show_stage", lambda _, name, share: shares.update({name: share}))
    first = {"dbscan": "finding core rows", "hdbscan": "core distances"}[fit(X).method]
    assert 0 <= shares[first] <= 1
    assert any(name.startswith("joining") for name in shares)


def test_scaled_rows_with_gaps(fit):
    model, kept = fit(GAPPED, 0.06, scale="minmax", missing="drop"), X[COMPLETE].astype(np.float64)
    expected = fit(((kept - kept.min(axis=0)) / np.ptp(kept, axis=0)).astype(np.float32), 0.06)
    np.testing.assert_array_equal(model.labels[COMPLETE], expected.labels)
    np.testing.assert_array_equal(model.predict(GAPPED), model.labels)
    assert set(model.labels[~COMPLETE]) == {-1}
    profile, places = model.profile(GAPPED), np.flatnonzero(COMPLETE)
    assert profile.noise == np.count_nonzero(expected.labels < 0) > 0
    np.testing.assert_allclose(profile.centers[0], X[model.labels == 0].mean(axis=0), 1e-5)
    if model.method == "dbscan":
        np.testing.assert_array_equal(model.core_indices, places[expected.core_indices])
        return
    assert_same_model(model.select(), model)
    assert np.isnan(model.probabilities[~COMPLETE]).all()
    assert set(model.spanning_tree[:, :2].ravel()) == set(places)
    np.testing.assert_array_equal(
        model.dbscan_clustering(0.1)[places], expected.dbscan_clustering(0.1)
    )


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (GAPPED, {"scale": "robust", "missing": "drop"}),
        (mostly_zeros(X), {"metric": "cosine", "eps": 0.01}),
        (cdist(X, X), {"metric": "precomputed"}),
        (X[:1], {}),
    ],
)
def test_comes_back_whole(fit, rows, options, tmp_path):
    model = fit(rows, **options)
    assert_same_model(pickle.loads(pickle.dumps(model)), model)
    model.save(tmp_path / "model")
    assert_same_model(gpukm.load(tmp_path / "model"), model)
    model.save(tmp_path / "model", labels=False)
    np.testing.assert_array_equal(gpukm.load(tmp_path / "model").predict(rows), model.predict(rows))
    np.testing.assert_array_equal(gpukm.load(tmp_path / "model").sizes, model.sizes)


def test_a_file_that_contradicts_itself_is_refused(fit, tmp_path):
    model = fit(X)
    changes = [
        {"_rows": model._rows[1:]},
        {"_rows": model._rows * np.nan},
        {"_rows": model._rows.astype(np.int32)},
        {"_rows": None},
        {"_dropped": np.array([5, 5])},
        {"n_clusters": model.n_clusters + 1},
    ]
    if model.method == "dbscan":
        changes += [{"eps": 0.0}, {"core_indices": model.core_indices[1:]}, {"_core_labels": None}]
    else:
        changes += [{"_edges": edges} for edges in (model._edges * 2, model._edges // 2, None)]
        changes += [{"_weights": model._weights[::-1]}, {"cluster_selection_method": "best"}]
    for change in changes:
        wrong = replace(model, **change)  # which `save` itself would refuse
        file.write(tmp_path / "model", wrong._kind, wrong._header(), wrong._stored_arrays(True))
        with pytest.raises(ValueError, match="model"):
            gpukm.load(tmp_path / "model")


def test_noise_is_grey_and_no_cluster_is(fit):
    model = fit(X)
    members, noise = plot.clusters(model, X, figure=Figure()).axes[0].collections
    assert len(noise.get_offsets()) == np.count_nonzero(model.labels < 0) > 0
    assert tuple(noise.get_facecolor()[0]) == to_rgba(NOISE_COLOUR)
    assert np.ptp(members.get_facecolor()[:, :3], axis=1).min() > 0


def test_a_picture_takes_an_estimator_and_refuses_another_kind():
    for draw, estimator, *rows in [
        (plot.clusters, gpukm.DBSCAN(), X),
        (plot.condensed_tree, gpukm.HDBSCAN()),
        (plot.dendrogram, gpukm.AgglomerativeClustering()),
        (plot.ellipses, gpukm.GaussianMixture(), X),
        (plot.likelihood, gpukm.GaussianMixture()),
        (plot.convergence, gpukm.KMeans(2)),
    ]:
        with pytest.raises(TypeError, match=f"and not {type(estimator).__name__}"):
            draw(estimator, *rows)
        assert draw(estimator.fit(X), *rows, figure=Figure()).axes
    for draw in plot.centers, plot.likelihood, plot.profile:
        with pytest.raises(TypeError, match="and not DBSCANClustering"):
            draw(gpukm.fit(X, method="dbscan"))


def test_the_k_distance_curve_counts_dbscans_core_rows():
    axes = plot.k_distance(X, 7, eps=0.7, figure=Figure()).axes[0]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), np.sort(np.sort(cdist(X, X))[:, 6]))
    cores = gpukm.fit(X, method="dbscan", eps=0.7, min_samples=7).core_indices
    assert axes.get_title().startswith(f"{len(cores) / len(X):.0%} of the rows are core")


def test_the_condensed_tree_shows_each_cluster_as_wide_as_its_rows():
    model = gpukm.fit(X, method="hdbscan", min_cluster_size=20, cluster_selection_method="leaf")
    (drawn,) = plot.condensed_tree(model, figure=Figure()).axes[0].collections
    shapes = zip(drawn.get_facecolor(), drawn.get_paths(), strict=True)
    widths = {tuple(colour): np.ptp(path.vertices[:, 0]) for colour, path in shapes}
    colours = cluster_colours(model, np.arange(model.n_clusters))
    assert [widths[tuple(colour)] for colour in colours] == model.sizes.tolist()
    for rows in X[:1], X[[0] * 9]:
        figure = plot.condensed_tree(gpukm.fit(rows, method="hdbscan"), figure=Figure())
        assert "0 clusters" in figure.axes[0].get_title()
    with pytest.raises(TypeError, match="needs a fitted HDBSCANClustering, and not Clustering"):
        plot.condensed_tree(gpukm.fit(X, 2))
