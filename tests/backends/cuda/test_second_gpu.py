"""Work on cuda:1 while cuda:0 is current gives NumPy's bits, and leaves cuda:0 alone."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm import plot
from gpukm.cli import main
from tests.data import blobs, sparse_rows
from tests.emulator.arrays import Capsule
from tests.every_method import CENTROID_METHODS, OTHER_METHODS, assert_same_model, options_for
from tests.oracles import assert_same_bits

pytestmark = pytest.mark.emulator

X = blobs(60, 16, 3)
WEIGHTS = 1.0 + np.arange(60) % 3
OWN_OPTIONS = {
    "minibatch": {"batch_size": 16},
    "project": {"dim": 4},
    "sparsify": {"keep": 0.3},
    "fekm": {"sample_size": 20},
}
ARRAYS = "centers", "labels", "sketch_labels", "medoid_indices"

fit = partial(gpukm.fit, k=3, random_state=0, max_iter=3)


@pytest.fixture(autouse=True)
def cupy(emulator):
    import cupy

    yield cupy
    assert cupy.cuda.runtime.getDevice() == 0
    assert emulator.devices == {1}


class Placement:
    """Arrays on the host with backend="cuda:1", or on cuda:1 with no backend named."""

    def __init__(self, cupy, on_device):
        self._cupy, self._on_device = cupy, on_device
        self.backend = "auto" if on_device else "cuda:1"

    def put(self, array):
        if not self._on_device:
            return array
        with self._cupy.cuda.Device(1):
            return self._cupy.asarray(array)

    def assert_equal(self, found, expected):
        if self._on_device:
            assert found.device.id == 1
            found = found.get()
        assert isinstance(found, np.ndarray)
        np.testing.assert_array_equal(found, expected)

    def assert_same_fit(self, result, expected):
        assert (result.backend, result.inertia) == ("cuda:1", expected.inertia)
        for name in ARRAYS:
            if getattr(expected, name) is not None:
                self.assert_equal(getattr(result, name), getattr(expected, name))


@pytest.fixture(params=["host", "device"])
def place(request, cupy):
    return Placement(cupy, request.param == "device")


@pytest.fixture
def device(cupy):
    return Placement(cupy, on_device=True)


@pytest.mark.parametrize("method", CENTROID_METHODS)
def test_every_method_and_its_result(place, method, tmp_path):
    options, rows = {"method": method, **OWN_OPTIONS.get(method, {})}, place.put(X)
    expected = fit(X, sample_weight=WEIGHTS, backend="numpy", **options)
    result = fit(rows, sample_weight=place.put(WEIGHTS), backend=place.backend, **options)
    place.assert_same_fit(result, expected)
    place.assert_equal(result.predict(rows), expected.predict(X))
    place.assert_equal(result.transform(rows), expected.transform(X))
    place.assert_equal(result.nearest(rows, 2)[0], expected.nearest(X, 2)[0])
    place.assert_equal(result.exemplars(rows, 2), expected.exemplars(X, 2))
    result.save(tmp_path / "model")
    loaded = gpukm.load(tmp_path / "model")
    assert_same_bits(loaded, expected)
    place.assert_equal(loaded.predict(rows, backend="cuda:1"), expected.predict(X))


@pytest.mark.parametrize("method", OTHER_METHODS)
def test_the_other_families(place, method):
    options = options_for(method, k=3, max_iter=2, eps=5, store_centers="both", covariance="diag")
    expected, rows = gpukm.fit(X, random_state=0, backend="numpy", **options), place.put(X)
    model = gpukm.fit(rows, random_state=0, backend=place.backend, **options)
    place.assert_equal(model.labels, expected.labels)
    place.assert_equal(model.predict(rows), expected.predict(X))
    assert_same_model(model, expected)
    if method == "hdbscan":
        place.assert_equal(model.select(9).medoids, expected.select(9).medoids)
        place.assert_equal(model.dbscan_clustering(5), expected.dbscan_clustering(5))


@pytest.mark.parametrize("method", ["lloyd", "medoids"])
def test_places(place, method):
    places, options = X[:, :2].copy(), {"method": method, "metric": "haversine-km"}
    expected, rows = fit(places, backend="numpy", **options), place.put(places)
    result = fit(rows, backend=place.backend, **options)
    place.assert_same_fit(result, expected)
    place.assert_equal(result.transform(rows), expected.transform(places))
    place.assert_equal(result.nearest(rows, 2)[0], expected.nearest(places, 2)[0])


def test_a_batch(place):
    results = gpukm.fit_batch([place.put(X)] * 2, 3, init=X[:3], backend=place.backend)
    for result in results:
        place.assert_same_fit(result, gpukm.fit(X, 3, init=X[:3], backend="numpy"))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {"metric": "cosine"}),
        (X, {"improve": True}),
        (X, {"init": "k-means||"}),
        (X, {"init": "random", "n_init": 2}),
        (X, {"init": X[[0, 0, 1]]}),
        (X, {"method": "project", "projection": "pca", "dim": 4, "refine": 1}),
        (cdist(X, X).astype(np.float32), {"method": "medoids", "metric": "precomputed"}),
        (X.astype(np.float64), {}),
    ],
    ids=["cosine", "improve", "k-means||", "restarts", "refill", "pca", "precomputed", "float64"],
)
def test_options(place, rows, options):
    expected = fit(rows, backend="numpy", **options)
    given = {n: place.put(v) if isinstance(v, np.ndarray) else v for n, v in options.items()}
    result = fit(place.put(rows), backend=place.backend, **given)
    place.assert_same_fit(result, expected)
    place.assert_equal(result.predict(place.put(rows)), expected.labels)


@pytest.mark.parametrize("metric", ["euclidean", "haversine-km"])
def test_sparse_rows(place, metric):
    rows = given = csr_array(sparse_rows(60, 16, 3) if metric == "euclidean" else X[:, :2])
    if place.backend == "auto":
        from cupyx.scipy.sparse import csr_matrix

        given = csr_matrix(
            tuple(map(place.put, (rows.data, rows.indices, rows.indptr))), rows.shape
        )
    result = fit(given, metric=metric, backend=place.backend)
    expected = fit(rows, metric=metric, backend="numpy")
    place.assert_same_fit(result, expected)
    place.assert_equal(result.transform(given), expected.transform(rows))


def test_streamed_rows(emulator, tmp_path):
    rows = blobs(3000, 3, 3)
    np.save(tmp_path / "rows.npy", rows)
    result = fit(tmp_path / "rows.npy", init=rows[:3], backend="cuda:1", memory_limit="200kB")
    assert emulator.counts["pinned_allocations"]
    assert_same_bits(result, fit(rows, init=rows[:3], backend="numpy"))


def test_blocks_and_another_librarys_array(device):
    class Foreign:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, *, stream):
            return Capsule(device.put(X))

    for rows in (Foreign(), [device.put(X[:25]), device.put(X[25:])]):
        device.assert_same_fit(fit(rows), fit(X, backend="numpy"))


def test_a_model_of_device_rows_labels_host_rows(device):
    result = fit(device.put(X), backend="cuda:1")
    np.testing.assert_array_equal(result.predict(X), result.labels.get())


def test_auto_takes_host_rows_to_the_current_gpu_wherever_the_model_is(device, emulator):
    result = fit(device.put(X))
    assert emulator.devices == {1}
    np.testing.assert_array_equal(result.predict(X), result.labels.get())
    assert emulator.devices == {0, 1}
    emulator.devices.remove(0)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "KMedians", "KMedoids"])
def test_estimators(place, name):
    make, rows = partial(getattr(gpukm, name), 3, random_state=0, max_iter=2), place.put(X)
    expected, model = make(backend="numpy").fit(X), make(backend=place.backend)
    place.assert_equal(model.fit_transform(rows), expected.transform(X))
    place.assert_same_fit(model.result_, expected.result_)
    place.assert_equal(model.predict(rows), expected.labels_)
    assert model.score(rows, sample_weight=place.put(WEIGHTS)) == expected.score(X, None, WEIGHTS)


def test_an_estimator_of_device_rows_scores_host_rows(device):
    model = gpukm.KMeans(3, random_state=0, backend="cuda:1").fit(device.put(X))
    assert model.score(X) == -model.inertia_


def test_an_estimator_scores_rows_on_the_gpu_that_has_them(device):
    model = gpukm.KMeans(3, random_state=0, backend="numpy").fit(X)
    assert model.score(device.put(X)) == -model.inertia_


def test_a_pickled_estimator_keeps_its_gpu():
    model = gpukm.KMeans(3, random_state=0, backend="cuda:1").fit(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


def test_partial_fit(place):
    expected, model = (
        gpukm.MiniBatchKMeans(3, random_state=0, backend=name) for name in ("numpy", place.backend)
    )
    for batch in np.split(X, 3):
        expected.partial_fit(batch)
        model.partial_fit(place.put(batch))
    place.assert_same_fit(model.result_, expected.result_)


def test_the_neighbour_graph(place):
    for queries in None, X[:9]:
        given = place.put(X), 3, None if queries is None else place.put(queries)
        found = gpukm.knn(*given, backend=place.backend)
        for part, expected in zip(found, gpukm.knn(X, 3, queries, backend="numpy"), strict=True):
            place.assert_equal(part, expected)
    graph = gpukm.KNeighborsTransformer(backend=place.backend).fit_transform(place.put(X))
    assert (graph != gpukm.KNeighborsTransformer(backend="numpy").fit_transform(X)).nnz == 0


def test_choose_k(place):
    choose = partial(gpukm.choose_k, ks=(2, 3), random_state=0, max_iter=2, improve=False)
    found, expected = choose(place.put(X), backend=place.backend), choose(X, backend="numpy")
    assert found.silhouette == expected.silhouette
    assert found.calinski_harabasz == expected.calinski_harabasz
    place.assert_same_fit(found.fits[3], expected.fits[3])
    assert len(plot.choice(found, figure=Figure()).axes) == 3


def test_silhouettes(place):
    labels = np.arange(len(X)) % 3
    found = gpukm.silhouette_score(place.put(X), labels, backend=place.backend)
    assert found == gpukm.silhouette_score(X, labels, backend="numpy")


def test_plots(place):
    def drawn(model, rows):
        (image,) = plot.centers(model, figure=Figure()).axes[0].images
        (points,) = plot.clusters(model, rows, figure=Figure()).axes[0].collections
        (line,) = plot.convergence(model, figure=Figure()).axes[0].lines
        return image.get_array(), points.get_offsets(), points.get_facecolors(), line.get_xydata()

    found = drawn(fit(place.put(X), backend=place.backend), place.put(X))
    for part, expected in zip(found, drawn(fit(X, backend="numpy"), X), strict=True):
        np.testing.assert_array_equal(part, expected)


def test_an_interrupted_fit_resumes_from_its_checkpoint(place, tmp_path):
    def interrupt(iteration):
        raise KeyboardInterrupt

    rows, numbers = blobs(60, 16, 1), []
    run = partial(fit, place.put(rows), backend=place.backend, checkpoint=tmp_path / "state")
    with pytest.raises(KeyboardInterrupt):
        run(callback=interrupt)
    result = run(callback=lambda iteration: numbers.append(iteration.number))
    assert numbers[0] == 2
    place.assert_same_fit(result, fit(rows, backend="numpy"))


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    facts = {}
    for line in ("fit X.npy -k 3 --model model --labels labels.npy", "predict model X.npy"):
        facts |= json.loads(CliRunner().invoke(main, f"{line} --backend cuda:1 --json").stdout)
    assert facts["labels"] == np.load("labels.npy").tolist()
