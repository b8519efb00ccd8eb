"""Whole fits by DBSCAN and HDBSCAN have the same bits on a GPU as on the CPU."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import gpukm
from bench.gpu_density import map_points
from tests.backends.cuda.workload import assert_same_density
from tests.backends.test_neighbors import some_rows
from tests.data import blobs, real

slow = pytest.mark.slow
METHODS = pytest.mark.parametrize("method", ["dbscan", "hdbscan"])


def options_for(method, eps, metric="euclidean", min_samples=4):
    own = {"eps": eps} if method == "dbscan" else {}
    return {"method": method, "metric": metric, "min_samples": min_samples, **own}


def check_fit(X, new, **options):
    expected = gpukm.fit(X, backend="numpy", **options)
    found = gpukm.fit(X, backend="cuda", **options)
    assert found.backend == "cuda:0"
    assert_same_density(found, expected)
    np.testing.assert_array_equal(found.predict(new), expected.predict(new))
    if options["method"] == "hdbscan":
        np.testing.assert_array_equal(found.predict_proba(new), expected.predict_proba(new))
    return expected


def topics(n):
    """Sparse rows in three groups. Some are equal, and one stores nothing."""
    X = some_rows("sparse", n, 70, np.float32)
    X[np.arange(n), np.arange(n) % 3] = 3
    X[7], X[10:13] = 0, X[20]
    return X


@METHODS
@pytest.mark.parametrize(
    ("X", "eps", "metric"),
    [
        pytest.param(map_points(160), 3.0, "euclidean", id="tree"),
        pytest.param(blobs(90, 40, 3), 7.6, "euclidean", id="target blocks"),
        pytest.param(csr_array(topics(70)), 0.28, "cosine", id="sparse"),
        pytest.param(topics(70), 0.28, "cosine", id="a row of zeros", marks=slow),
        pytest.param(csr_array(topics(70) ** 3), 2.5, "manhattan", id="sparse L1", marks=slow),
        pytest.param(some_rows("ties", 90, 2, np.float64), 1.0, "euclidean", id="ties", marks=slow),
        pytest.param(blobs(90, 35, 3, dtype=np.uint8), 400, "manhattan", id="uint8", marks=slow),
        pytest.param(blobs(170, 70, 3, dtype=float) + 1e9, 10, "euclidean", id="far", marks=slow),
        pytest.param(np.radians(map_points(160)), 0.05, "haversine", id="sphere", marks=slow),
    ],
)
def test_a_fit_and_new_rows(cuda, method, X, eps, metric):
    model = check_fit(X[5:], X[:9], **options_for(method, eps, metric))
    assert model.n_clusters > 1


def test_weights(cuda):
    X, weights = map_points(160), np.arange(160) % 4 * 0.7
    model = check_fit(X, X[:9], sample_weight=weights, **options_for("dbscan", 3.0))
    assert 0 < len(model.core_indices) < 160


@METHODS
@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (40, np.float32)])
@pytest.mark.parametrize("n", [1, 40])
def test_equal_rows(cuda, method, n, d, dtype):
    X = np.ones((n, d), dtype)
    check_fit(X, X[:1] * 2, **options_for(method, 0.5, min_samples=min(n, 4)))


def test_all_noise(cuda):
    X = blobs(40, 40, 3)
    assert not check_fit(X, X[:3], **options_for("dbscan", 1e-3)).n_clusters


@pytest.mark.emulator
def test_new_sparse_rows_are_searched_together_however_wide(emulator):
    rows = csr_array(topics(30))
    X = csr_array((rows.data, rows.indices, rows.indptr), (30, 1 << 18))
    model = gpukm.fit(X, backend="cuda", **options_for("dbscan", 1.7))
    emulator.reset_counts()
    np.testing.assert_array_equal(model.predict(X), model.labels)
    assert emulator.launches["recheck_candidates"] == 1


@pytest.mark.emulator
@METHODS
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_rows_on_a_second_gpu_give_results_there(emulator, method, metric, tmp_path):
    import cupy

    X = map_points(70)
    X, options = cdist(X, X) if metric == "precomputed" else X, options_for(method, 3.0, metric)
    if (method, metric) == ("hdbscan", "euclidean"):
        options["store_centers"] = "both"
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X)
    found, expected = gpukm.fit(rows, **options), gpukm.fit(X, backend="numpy", **options)
    assert_same_density(found, expected)
    found.save(tmp_path / "model")
    labels = gpukm.load(tmp_path / "model").predict(rows)
    np.testing.assert_array_equal(labels.get(), expected.predict(X))
    if method == "hdbscan":
        np.testing.assert_array_equal(found.predict_proba(rows).get(), expected.predict_proba(X))
    if "store_centers" in options:
        np.testing.assert_array_equal(found.centroids.get(), expected.centroids)
        np.testing.assert_array_equal(found.medoids.get(), expected.medoids)
    assert {labels.device.id, found.labels.device.id} == emulator.devices == {1}


@pytest.fixture(
    params=[
        pytest.param(250, id="emulator", marks=[pytest.mark.emulator, slow]),
        pytest.param(600_000, id="gpu", marks=pytest.mark.gpu),
    ]
)
def points(request):
    """One to a unit of area. On a GPU, so many that blocks race and searches take several batches.

    Plain NumPy would take hours over those, so the tests below have other witnesses.
    """
    if request.node.get_closest_marker("emulator"):
        request.getfixturevalue("emulator")
    n = request.param
    return np.random.default_rng(0).uniform(0, n**0.5, (n, 2))


@pytest.mark.parametrize("eps", [1.2, 2.0], ids=["long thin clusters", "one great cluster"])
def test_many_rows_have_scikit_learns_labels(points, eps):
    expected = DBSCAN(eps=eps, min_samples=4).fit(points)
    found = gpukm.fit(points, backend="cuda", **options_for("dbscan", eps))
    np.testing.assert_array_equal(found.labels, expected.labels_)
    np.testing.assert_array_equal(found.core_indices, expected.core_sample_indices_)


def test_many_rows_have_the_spanning_tree_of_their_triangulation(points):
    points = points[: max(len(points) // 3, 250)]
    starts, targets = Delaunay(points).vertex_neighbor_vertices
    steps = np.repeat(points, np.diff(starts), axis=0) - points[targets]
    tree = minimum_spanning_tree(csr_array((np.linalg.norm(steps, axis=1), targets, starts)))
    found = gpukm.fit(points, method="hdbscan", min_samples=1, backend="cuda")
    np.testing.assert_allclose(found.spanning_tree[:, 2], np.sort(tree.data), rtol=1e-14)


@METHODS
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_many_rows_in_target_blocks_give_what_the_tree_does(points, method, layout):
    """Columns of zeros change no bit of a distance."""
    share = 4 if layout == "dense" else 16
    narrow = points[points[:, 0] < max(points.max() / share, 8)].astype(np.float32)
    wide, options = np.pad(narrow, ((0, 0), (0, 68))), options_for(method, 1.2)
    found = gpukm.fit(wide if layout == "dense" else csr_array(wide), backend="cuda", **options)
    assert_same_density(found, gpukm.fit(narrow, backend="cuda", **options))
    assert found.n_clusters > 1


@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (40, np.float32)])
def test_many_rows_that_are_all_neighbours(points, d, dtype):
    X = np.pad(points.astype(dtype), ((0, 0), (0, d - 2)))
    assert not gpukm.fit(X, method="dbscan", eps=1e4, backend="cuda").labels.any()


@pytest.mark.gpu
@METHODS
@pytest.mark.parametrize("name", ["places", "letter", "mnist"])
def test_real_rows(method, name):
    X, eps = real(name)[:4000], {"places": 0.5, "letter": 3, "mnist": 1400}[name]
    assert check_fit(X, X[:300], **options_for(method, eps)).n_clusters > 1
