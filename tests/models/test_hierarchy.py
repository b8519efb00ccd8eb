"""A hierarchy's cuts, its labels for new rows, its file and its picture."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.models import file
from tests.data import blobs, in_mixed_units, sparse_rows, with_gaps

X = blobs(90, 3, 4, dtype=np.float64)


def fit(X=X, k=4, **options):
    return gpukm.fit(X, k, method="agglomerative", **options)


def by_first_row(labels):
    numbers = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


def test_every_cut_is_scipys():
    model = fit(linkage="average")
    merges = model.linkage_matrix
    for k in (1, 2, 7, 89, 90):
        cut, expected = model.cut(k), hierarchy.fcluster(merges, k, "maxclust")
        assert cut.labels.tolist() == by_first_row(expected)
        assert (cut.n_clusters, len(cut.sizes), cut.labels.dtype) == (k, k, np.int32)
        np.testing.assert_array_equal(cut.predict(X), cut.labels)
    assert model.n_clusters == 4


def test_a_merge_at_just_the_threshold_is_not_made():
    line = [[0], [1], [3], [7]]
    model = fit(line, None, distance_threshold=2, linkage="single")
    assert (model.labels.tolist(), model.n_clusters) == ([0, 0, 1, 2], 3)
    assert [model.cut(distance_threshold=at).n_clusters for at in (0, 2.01, 5)] == [4, 2, 1]
    assert model.cut(2).distance_threshold is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the option k"),
        ({"k": 0}, "at least 1"),
        ({"k": 2.5}, "an integer"),
        ({"k": 91}, "only 90 rows"),
        ({"distance_threshold": -1}, "not negative"),
        ({"k": 2, "distance_threshold": 1}, "not both"),
    ],
)
def test_a_bad_cut_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit().cut(**options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("layouts", [(np.array, csr_array), (csr_array, np.array)])
def test_a_new_row_gets_the_cluster_of_its_nearest_fitted_row(metric, layouts):
    rows, new = (sparse_rows(n, 20, 5, seed=n)[1:] for n in (60, 40))
    model = fit(layouts[0](rows), 9, linkage="complete", metric=metric)
    nearest = cdist(new, rows, metric.replace("manhattan", "cityblock")).argmin(axis=1)
    for given in (layouts[1](new), new.astype(np.float64)):
        np.testing.assert_array_equal(model.predict(given), model.labels[nearest])
    with pytest.raises(ValueError, match="has 3 columns"):
        model.predict(X)


def test_new_rows_of_zeros_and_ties():
    model = fit([[1, 0], [0, 0], [0, 1]], 3, linkage="average", metric="cosine")
    assert model.predict([[5, 1], [1, 1], [0, 0], [-1, -1], [-9, 1]]).tolist() == [0, 0, 1, 1, 2]


def test_new_rows_of_precomputed_distances():
    model, new = fit(cdist(X, X), metric="precomputed"), blobs(20, 3, 4, seed=1)
    np.testing.assert_array_equal(model.predict(cdist(new, X)), fit().predict(new))


def test_the_model_keeps_its_own_rows():
    rows = X.copy()
    model = fit(rows)
    rows[:] = 0
    np.testing.assert_array_equal(model.predict(X), model.labels)


def test_a_model_on_a_gpu_is_cut_there(cuda):
    import cupy

    rows = cupy.asarray(X[:30].astype(np.float32))
    cut = fit(rows).cut(6)
    np.testing.assert_array_equal(cut.labels.get(), fit(rows.get(), 6, backend="numpy").labels)
    np.testing.assert_array_equal(cut.predict(rows).get(), cut.labels.get())


@pytest.mark.parametrize("labels", [True, False])
def test_scaled_and_dropped_rows_through_a_file_and_a_cut(tmp_path, labels):
    gappy = with_gaps(in_mixed_units(80, 3))
    whole = np.isfinite(gappy).all(axis=1)
    model = fit(gappy, scale="standard", missing="drop")
    scaled = (gappy[whole] - gappy[whole].mean(axis=0)) / gappy[whole].std(axis=0)
    np.testing.assert_allclose(model.linkage_matrix, hierarchy.ward(scaled), rtol=1e-9)
    model.save(tmp_path / "model", labels=labels)
    loaded = pickle.loads(pickle.dumps(gpukm.load(tmp_path / "model")))
    assert isinstance(loaded, gpukm.Hierarchy)
    np.testing.assert_array_equal(loaded.sizes, model.sizes)
    cut = loaded.cut(6)
    np.testing.assert_array_equal(cut.labels[whole], fit(scaled, 6).labels)
    assert (cut.labels[~whole] == -1).all()
    np.testing.assert_array_equal(cut.predict(gappy), cut.labels)


def with_entry(place, value):
    def change(array):
        array[place] = value
        return array

    return change


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("linkage", lambda _: "mean", "linkage cannot be"),
        ("n_connected_components", lambda _: 0, "n_connected_components cannot be"),
        ("n_clusters", lambda _: 0, "n_clusters cannot be"),
        ("n_clusters", lambda _: 5, "labels are not those of its tree"),
        ("distance_threshold", lambda _: 1e9, "n_clusters cannot be"),
        ("linkage_matrix", lambda merges: merges[:, :3], "four float64 columns"),
        ("linkage_matrix", lambda merges: merges[::-1], "not a tree"),
        ("linkage_matrix", with_entry((0, 0), np.nan), "not a tree"),
        ("linkage_matrix", with_entry((3, 3), 40), "do not add up"),
        ("linkage_matrix", with_entry((3, 2), 1e9), "do not rise"),
        ("_rows", lambda rows: rows[1:], "rows"),
        ("_rows", with_entry((0, 0), np.inf), "rows"),
        ("_dropped", lambda _: np.array([4, 4]), "dropped rows"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, name, change, message):
    model = fit()
    header, arrays = model._header(), model._stored_arrays(labels=True)
    part = header if name in header else arrays
    part[name] = change(part.get(name))
    file.write(tmp_path / "damaged", "hierarchy", header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        gpukm.load(tmp_path / "damaged")


def drawn(model, **options):
    return gpukm.plot.dendrogram(model, figure=Figure(), **options).axes[0]


def test_the_dendrogram_has_scipys_order_and_heights():
    model = fit()
    axes = drawn(model, leaves=25)
    expected = hierarchy.dendrogram(model.linkage_matrix, 25, "lastp", no_plot=True)
    assert [label.get_text() for label in axes.get_xticklabels()] == expected["ivl"]
    lines = axes.collections[0]
    tops = {segment[1, 1] for segment in lines.get_segments()}
    assert tops == set(model.linkage_matrix[-24:, 2])
    assert len(np.unique(lines.get_colors(), axis=0)) == 4 + 1
    assert model.linkage_matrix[-4, 2] < axes.lines[0].get_ydata()[0] < model.linkage_matrix[-3, 2]


def test_centroids_with_inversions_are_cut_as_scipy_cuts_them(tmp_path):
    model = fit(linkage="centroid", optimal_ordering=True)
    heights = model.linkage_matrix[:, 2]
    inverted = np.flatnonzero(np.diff(heights) < 0)
    assert len(inverted)
    for height in (heights[inverted] + heights[inverted + 1]) / 2:
        model.cut(distance_threshold=height).save(tmp_path / "model")
        expected = hierarchy.fcluster(model.linkage_matrix, height, "distance")
        assert gpukm.load(tmp_path / "model").labels.tolist() == by_first_row(expected)
    expected = hierarchy.dendrogram(model.linkage_matrix, 40, "lastp", no_plot=True)
    assert [label.get_text() for label in drawn(model).get_xticklabels()] == expected["ivl"]


def test_a_tree_along_a_graph_may_have_inversions_and_then_no_line_shows_the_cut(tmp_path):
    fit([[0], [10], [1]], 2, connectivity=np.eye(3, k=1)).save(tmp_path / "model")
    model = gpukm.load(tmp_path / "model")
    assert (model.labels.tolist(), model.n_connected_components) == ([0, 1, 1], 1)
    np.testing.assert_allclose(model.linkage_matrix[:, 2], [9, 5.5 * np.sqrt(4 / 3)])
    assert [model.cut(distance_threshold=at).n_clusters for at in (6, 7, 10)] == [3, 2, 1]
    axes = drawn(model)
    assert not axes.lines
    assert axes.get_ylim()[1] > 9


def test_the_dendrogram_of_a_deep_tree_and_of_one_row():
    axes = drawn(fit(np.square(np.arange(3000.0))[:, None], 2, linkage="single"))
    assert [label.get_text() for label in axes.get_xticklabels()][-2:] == ["2961", "(2,961)"]
    assert [label.get_text() for label in drawn(fit([[1]], 1)).get_xticklabels()] == ["0"]
    with pytest.raises(TypeError, match="agglomerative"):
        drawn(gpukm.fit(X, 2))
