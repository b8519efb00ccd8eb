"""What Leiden's method and spectral clustering share: input, new rows, files and pictures."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import gpukm
from gpukm.models import file
from tests import graphs
from tests.data import blobs, real, with_gaps
from tests.every_method import assert_same_model
from tests.oracles import within

X = blobs(150, 4, 4, spread=2.0)
NEW = blobs(200, 4, 4, spread=4.0)
GRAPH = graphs.planted(60, 3, weighted=True)[0]

both = pytest.mark.parametrize("method", ["leiden", "spectral"])


def fit(rows=X, k=4, method="leiden", **options):
    return gpukm.fit(rows, k, method=method, random_state=0, **options)


@both
def test_every_backend_gives_the_same_model(method, cuda, monkeypatch):
    model = fit(X[:60], method=method, backend=cuda)
    monkeypatch.setenv("GPUKM_CPU", "numpy")
    assert_same_model(model, fit(X[:60], method=method, backend="numpy"))


@both
@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (-GRAPH, {"metric": "adjacency"}, "Negative values .* a link of weight -0.9"),
        (GRAPH[:, :50], {"metric": "adjacency"}, "must be square, but X is 60 x 50"),
        (GRAPH * np.nan, {"metric": "adjacency"}, "row 0 of X has NaN"),
        (GRAPH * np.inf, {"metric": "adjacency"}, "row 0 of X has inf"),
        (GRAPH, {"metric": "adjacency", "n_neighbors": 3}, "omit n_neighbors"),
        (GRAPH, {"metric": "adjacency", "scale": "standard"}, "not for a graph's weights"),
        (GRAPH, {"metric": "adjacency", "probes": 3}, "metric cannot be 'adjacency'"),
        (X, {"metric": "precomputed"}, "a column for each of the 150 rows"),
        (X, {"n_neighbors": 150}, r"n_neighbors \(150\) must be less than the number of rows"),
        (X, {"n_neighbors": 0}, "n_neighbors must be at least 1"),
        (X, {"k": 151}, "k is 151, but X has only 150 rows"),
        (X[:1], {"k": 1}, "n_samples=1"),
        (np.ones((40, 3)), {}, "k is 4, but X has only 1 distinct row"),
        (X, {"sample_weight": np.ones(150)}, "takes no sample_weight"),
    ],
)
def test_bad_input_is_refused_by_name(method, rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, method=method, **options)


@both
def test_equal_rows_share_a_cluster_and_the_input_is_unchanged(method):
    rows = np.vstack([X[:40], np.repeat(X[:2], 100, axis=0)])
    labels = fit(rows, 8, method).labels
    np.testing.assert_array_equal(labels[40:], np.repeat(labels[:2], 100))
    assert fit(np.ones((40, 3)), 1, method).n_clusters == 1
    given = GRAPH.copy()
    fit(given, method=method, metric="adjacency").graph.data[:] = 0
    assert (given != GRAPH).nnz == 0


def test_probes_gives_the_graph_of_the_approximate_search():
    rows = blobs(1600, 12, 1)
    found, exact = (gpukm.knn_graph(rows, 5, probes=probes).sign() for probes in (1, None))
    assert (found != exact).nnz
    assert not (fit(rows, None, n_neighbors=5, probes=1).graph != found + found.T).nnz


def test_the_obvious_answers_without_a_k():
    assert fit(np.ones((40, 3)), None).n_clusters == 1
    assert fit(np.repeat(np.eye(3), 50, axis=0), None).sizes.tolist() == [50, 50, 50]
    assert fit(np.array([[0.0], [1], [2], [50], [51], [52]]), None).sizes.tolist() == [3, 3]
    labels = fit(np.vstack([X, np.zeros((20, 4))]), None, metric="cosine").labels
    assert np.flatnonzero(labels == labels[-1]).tolist() == list(range(150, 170))


@both
def test_new_rows_take_their_neighbours_vote_by_inverse_distance(method):
    model = fit(method=method)
    oracle = KNeighborsClassifier(15, weights="distance").fit(X, model.labels)
    np.testing.assert_array_equal(model.predict(NEW), oracle.predict(NEW))
    np.testing.assert_array_equal(model.predict(X), model.labels)
    given = fit(cdist(X, X), method=method, metric="precomputed")
    np.testing.assert_array_equal(given.predict(cdist(NEW, X)), oracle.predict(NEW))
    assert given.predict(np.full((1, 150), np.inf)).tolist() == [-1]


def test_a_new_node_joins_the_cluster_that_it_has_most_weight_into():
    model, links = fit(GRAPH, 3, metric="adjacency"), graphs.planted(60, 2, 0.1, 0, 1, True)[0]
    totals = links @ np.eye(3)[model.labels]
    expected = np.where(totals.any(axis=1), totals.argmax(axis=1), -1)
    assert -1 in expected
    for form in (links, links.toarray()):
        np.testing.assert_array_equal(model.predict(form), expected)
    with pytest.raises(ValueError, match="Negative values"):
        model.predict(-links)
    with pytest.raises(ValueError, match="X has 59 columns, but the model has 60"):
        model.predict(links[:, 1:])


@both
def test_a_loaded_model_selects_as_the_fitted_one_does(method, tmp_path):
    gaps = with_gaps(X)
    for model in (
        fit(gaps, method=method, missing="drop", scale="standard"),
        fit(GRAPH, method=method, metric="adjacency"),
    ):
        model.save(tmp_path / "model", labels=False)
        other = gpukm.load(tmp_path / "model").select(6)
        assert_same_model(other, model.select(6))
        np.testing.assert_array_equal(other.labels < 0, model.labels < 0)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("_links.data", lambda data: -data, "Negative"),
        ("_links.data", lambda data: data * np.nan, "weight nan"),
        ("_links.data", lambda data: data + np.arange(len(data)), "not symmetric"),
        ("_links.indices", lambda indices: indices + 1, "indices"),
        ("_nodes", lambda nodes: nodes * 2, "nodes are not numbered"),
        ("_kept_labels", lambda labels: labels[1:], "nodes are not one int32"),
        ("_key", lambda key: key[:0], "key"),
        ("labels", lambda labels: labels[::-1], "labels are not those"),
        ("n_clusters", lambda k: k + 1, "n_clusters"),
        ("n_neighbors", lambda _: None, "n_neighbors"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, name, change, message):
    model = fit(k=None)
    header, arrays = model._header(), model._stored_arrays(labels=True)
    part = header if name in header else arrays
    part[name] = change(part[name])
    file.write(tmp_path / "damaged", "leiden", header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        gpukm.load(tmp_path / "damaged")


@both
@pytest.mark.parametrize("form", ["rows", "sparse graph", "dense graph"])
def test_the_limit_that_a_refusal_names_is_kept(method, form):
    rows = blobs(3000 if form != "dense graph" else 300, 3, 1)
    options = {"method": method, "backend": "numpy", "k": None if method == "leiden" else 2}
    if form != "rows":
        options["metric"] = "adjacency"
        rows = fit(rows, None).graph if form == "sparse graph" else np.exp(-cdist(rows, rows))
    with pytest.raises(MemoryError, match="cannot stream: it needs") as refusal:
        fit(rows, memory_limit="100kB", **options)
    needed = int(str(refusal.value).split("needs ")[1].split()[0].replace(",", ""))
    import scipy.sparse.csgraph  # noqa: F401  # or its import would count

    with within(needed):
        fit(rows, memory_limit=needed, **options)


@both
def test_progress_names_each_stage(method, monkeypatch):
    stages = []
    monkeypatch.setattr("gpukm.run.Run.show_stage", lambda _, name, __: stages.append(name))
    fit(method=method)
    assert "finding neighbours" in stages
    assert {"communities at resolution 1", "eigenvectors, round 1"} & set(stages)


def drawn(*arguments, **options):
    """The axes, their points, and the numbers on them with their places."""
    axes = gpukm.plot.clusters(*arguments, figure=Figure(), **options).axes[0]
    marks = {int(text.get_text()): text.get_position() for text in axes.texts}
    return axes, np.asarray(axes.collections[0].get_offsets()), marks


def test_any_model_is_drawn_at_the_users_coordinates():
    places = np.random.default_rng(0).random((150, 2))
    for model, rows in (gpukm.fit(X, 3), None), (fit(cdist(X, X), metric="precomputed"), None):
        _, points, marks = drawn(model, rows, coordinates=places)
        np.testing.assert_array_equal(np.unique(points, axis=0), np.unique(places, axis=0))
        at_marks = cdist(list(marks.values()), places).argmin(axis=1)
        assert model.labels[at_marks].tolist() == list(marks)
    assert len(drawn(fit(), NEW[:9], coordinates=places[:9])[1]) == 9
    with pytest.raises(ValueError, match=r"coordinates must be 150 x 2, not of shape \(9, 2\)"):
        drawn(fit(), coordinates=places[:9])
    with pytest.raises(TypeError, match="needs X or coordinates"):
        drawn(gpukm.fit(X, 3))


def test_the_graph_lays_out_only_the_fits_own_rows_of_many_columns():
    def is_laid_out(model, rows):
        return drawn(model, rows)[0].get_xlabel() == "laid out by the graph"

    assert is_laid_out(fit(gaps := with_gaps(X[:60]), missing="drop"), gaps)
    assert is_laid_out(fit(csr_array((3, 3)), None, metric="adjacency"), None)
    assert not is_laid_out(fit(), NEW)
    assert not is_laid_out(fit(X[:, :2]), X[:, :2])


@pytest.mark.slow
def test_77_topics_can_be_told_apart():
    from gpukm.plot.layout import graph_layout

    model = fit(real("banking77"), 77)
    places = graph_layout(model.graph, model.labels)
    nearest = gpukm.fit(places, method="leiden", n_neighbors=5).graph.tocoo()
    assert np.mean(model.labels[nearest.row] == model.labels[nearest.col]) > 0.95
    assert len(drawn(model)[2]) == 77
