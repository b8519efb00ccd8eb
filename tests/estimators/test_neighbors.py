"""gpukm.KNeighborsTransformer stands in for scikit-learn's, and its clients take it."""

import pickle
import sys
import tomllib
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpukm
from gpukm.backends.compiled import library
from tests.data import blobs
from tests.density import rows_for
from tests.test_examples import output_of

ROOT = Path(__file__).parents[2]
X, NEW = np.split(blobs(100, 20, 3, spread=3, dtype=np.float64), [80])


def assert_same_graph(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_equal((found.indptr, found.indices), (expected.indptr, expected.indices))
    np.testing.assert_allclose(found.data, expected.data, atol=1e-6)


@parametrize_with_checks([gpukm.KNeighborsTransformer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_takes_every_argument_of_scikit_learns_with_its_default():
    theirs = neighbors.KNeighborsTransformer().get_params()
    assert theirs.items() <= gpukm.KNeighborsTransformer().get_params().items()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "connectivity", "metric": "cosine"},
        {"p": 1, "algorithm": "ball_tree", "n_jobs": -1},
        {"p": 3},
        {"metric": "precomputed"},
    ],
)
def test_it_gives_scikit_learns_graphs(options):
    ours, theirs = (each.KNeighborsTransformer(**options) for each in (gpukm, neighbors))
    rows, new = X, NEW
    if options.get("metric") == "precomputed":
        rows, new = pairwise_distances(X), pairwise_distances(NEW, X)
    assert_same_graph(ours.fit_transform(rows), theirs.fit_transform(rows))
    ours = pickle.loads(pickle.dumps(ours))
    assert_same_graph(ours.transform(new), theirs.transform(new))
    assert_same_graph(ours.kneighbors_graph(), theirs.kneighbors_graph())
    np.testing.assert_array_equal(*(each.kneighbors(new, 2, False) for each in (ours, theirs)))
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_sparse_rows_files_and_named_places(tmp_path):
    np.save(tmp_path / "X.npy", X)
    expected = gpukm.KNeighborsTransformer().fit(X).transform(NEW)
    for rows in csr_array(X), tmp_path / "X.npy":
        assert_same_graph(gpukm.KNeighborsTransformer().fit(rows).transform(NEW), expected)
    places, model = rows_for("haversine", 40, 2), gpukm.KNeighborsTransformer(metric="haversine")
    expected = model.fit_transform(places)
    frame = pd.DataFrame(places[:, ::-1], columns=["longitude", "latitude"])
    assert_same_graph(model.fit_transform(frame), expected)
    assert_same_graph(model.transform(frame), expected)
    with pytest.warns(UserWarning, match="feature names"):
        assert_same_graph(model.transform(frame.to_numpy()), expected)


def test_too_few_rows_and_probes_without_columns():
    with pytest.raises(ValueError, match=r"n_neighbors \+ 1 \(6\) must be at most"):
        gpukm.KNeighborsTransformer().fit_transform(X[:5])
    with pytest.raises(ValueError, match="probes needs one of gpukm's own metrics"):
        gpukm.KNeighborsTransformer(metric="canberra", probes=2).fit(X)


def test_isomap():
    graph, embedding = gpukm.KNeighborsTransformer(n_neighbors=30), Isomap(n_neighbors=30)
    pipeline = make_pipeline(graph, Isomap(n_neighbors=30, metric="precomputed"))
    np.testing.assert_allclose(pipeline.fit_transform(X), embedding.fit_transform(X), atol=1e-6)
    np.testing.assert_allclose(pipeline.transform(NEW), embedding.transform(NEW), atol=1e-6)


@pytest.mark.slow
def test_tsne():
    rows = np.random.default_rng(0).integers(0, 2**20, (40, 3)) / 2**20  # their sums are exact

    def embedded(library):
        tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0)
        graph = library.KNeighborsTransformer(n_neighbors=16, metric="manhattan")
        return make_pipeline(graph, tsne).fit_transform(rows)

    np.testing.assert_array_equal(embedded(gpukm), embedded(neighbors))


CLIENTS = """
import gpukm, numpy as np, scanpy, umap

X = np.random.default_rng(0).normal(size=(120, 20)).astype(np.float32)
X[:60] += 3
ours, theirs = scanpy.AnnData(X), scanpy.AnnData(X)
scanpy.pp.neighbors(ours, transformer=gpukm.KNeighborsTransformer(n_neighbors=15))
scanpy.pp.neighbors(theirs, n_neighbors=16, transformer="sklearn")
assert abs(ours.obsp["distances"] - theirs.obsp["distances"]).max() < 1e-5
assert ours.obsp["distances"].count_nonzero() == 120 * 15
assert ours.obsp["connectivities"][:60, 60:].nnz == 0 < ours.obsp["connectivities"].nnz

distances, indices = gpukm.knn(X, 15, include_self=True)
options = {"n_epochs": 11, "init": "random", "random_state": 0}
given = umap.UMAP(precomputed_knn=(indices, distances), **options).fit(X)
assert given.knn_indices is indices
assert abs(given.graph_ - umap.UMAP(**options).fit(X).graph_).max() < 1e-4
print("both agree")
"""


@pytest.mark.slow
def test_scanpy_and_umap(tmp_path):
    """In an environment of their own, as scanpy would hold this one's pandas back."""
    venv.create(tmp_path)
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install = sys.executable, "-m", "uv", "pip", "install", f"--python={tmp_path}", "--quiet"
    output_of(*install, "scanpy", "umap-learn", *requirements, folder=tmp_path)
    built = Path(library.extension.__file__).parent.glob("_gpukm_cpu*") if library.extension else ()
    for path in ROOT / "gpukm", *built:
        (tmp_path / path.name).symlink_to(path)
    # For so few rows, numba would take far longer to compile than Python does to run.
    python = tmp_path / "bin" / "python"
    assert "both agree" in output_of(python, "-c", CLIENTS, folder=tmp_path, NUMBA_DISABLE_JIT="1")
