"""`nearest`, `exemplars`, `distance_to_center`, `score` and `sizes`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from tests import oracles
from tests.data import blobs, shards_of

X = blobs(60, 12, 4)
X[np.abs(X) < 1.5] = 0
KINDS = {
    "sqeuclidean": {},
    "cosine": {"metric": "cosine"},
    "cityblock": {"method": "medians"},
    "euclidean": {"method": "medoids", "metric": "euclidean"},
}


def fitted(rows, k=7, **options):
    return gpukm.fit(rows, k, random_state=0, backend="numpy", **options)


def ranked(table, count):
    order = np.argsort(table, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(table, order, axis=1), order


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", KINDS)
def test_every_metric(backend, metric, form):
    model, rows = fitted(X, **KINDS[metric]), form(X)
    costs = cdist(X, model.centers, metric)
    table = model.transform(X)
    distances, indices = model.nearest(rows, 3, backend=backend)
    assert (distances.dtype, indices.dtype) == (np.float32, np.int32)
    np.testing.assert_array_equal(indices, ranked(costs, 3)[1])
    np.testing.assert_array_equal(distances, ranked(table, 3)[0])
    np.testing.assert_array_equal(indices[:, 0], model.labels)
    np.testing.assert_array_equal(model.exemplars(rows, 4, backend=backend), ranked(costs.T, 4)[1])
    np.testing.assert_array_equal(model.distance_to_center(rows, backend=backend), distances[:, 0])
    third = model.distance_to_center(rows, indices[:, 2], backend=backend)
    np.testing.assert_array_equal(third, distances[:, 2])
    assert model.score(X, backend=backend) == -model.inertia


def test_precomputed_distances():
    table = cdist(X, X)
    model = fitted(table, method="medoids", metric="precomputed")
    own = table[:, model.medoid_indices]
    np.testing.assert_equal(model.nearest(table, 2), ranked(own, 2))
    np.testing.assert_array_equal(model.exemplars(table, 2), ranked(own.T, 2)[1])
    np.testing.assert_array_equal(model.distance_to_center(table, model.labels), own.min(axis=1))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_under_cosine_rows_and_centres_of_zeros_are_at_distance_one(backend, form):
    centers = np.float32([[1, 0], [0, 0], [-1, 0]])
    rows = form(np.float32([[0, 0], [3, 4], [-5, 0], [4, 3], [0, 0]]))
    model = replace(fitted(X[:, :2], 3, metric="cosine"), centers=centers)
    distances, indices = model.nearest(rows, 3, backend=backend)
    assert indices[:3].tolist() == [[1, 0, 2], [0, 1, 2], [2, 1, 0]]
    np.testing.assert_allclose(distances[:3], [[1, 1, 1], [0.4, 1, 1.6], [0, 1, 2]], atol=1e-6)
    np.testing.assert_array_equal(indices[:, 0], model.predict(rows))
    exemplars = model.exemplars(rows, 5, backend=backend)
    assert exemplars[::2].tolist() == [[3, 1, 0, 4, 2], [2, 0, 4, 1, 3]]
    assert model.distance_to_center(rows, [0, 1, 0, 1, 2]).tolist() == [1, 1, 2, 1, 1]


def test_ties_go_to_the_lowest_index_in_a_stream_too(tmp_path):
    rows = np.random.default_rng(0).integers(0, 3, (5000, 30)).astype(np.uint8)
    model = replace(fitted(rows, 40, max_iter=1), centers=rows[:40].astype(np.float32))
    squares = cdist(rows, rows[:40], "sqeuclidean")
    for source, limit in [(rows, None), (shards_of(rows, tmp_path, 3), "1MB")]:
        indices = model.nearest(source, 20, memory_limit=limit)[1]
        np.testing.assert_array_equal(indices, ranked(squares, 20)[1])
        exemplars = model.exemplars(source, 700, memory_limit=limit)
        np.testing.assert_array_equal(exemplars, ranked(squares.T, 700)[1])


def test_float64_rows_are_not_narrowed():
    model = gpukm.fit(np.float32([[0], [1]]), 2, init=[[0], [1]])
    rows = np.array([[0.5 + 1e-12], [0.5], [0.5 - 1e-12]])
    distances, indices = model.nearest(rows, 2)
    assert indices.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert distances.dtype == np.float64
    assert model.exemplars(rows, 3).tolist() == [[2, 1, 0], [0, 1, 2]]


def test_rows_on_a_gpu_give_arrays_there(cuda):
    import cupy

    model, rows = fitted(X), cupy.asarray(X)
    found = [*model.nearest(rows, 2), model.exemplars(rows, 2), model.distance_to_center(rows)]
    expected = [*model.nearest(X, 2), model.exemplars(X, 2), model.distance_to_center(X)]
    np.testing.assert_equal([array.get() for array in found], expected)


def test_no_matrix_of_all_the_distances_is_held():
    rows = blobs(20_000, 32, 50)
    model = replace(fitted(rows[:99]), centers=rows[:5000])
    with oracles.within(20_000_000):  # a twentieth of it
        assert model.nearest(rows, 2)[1][:5000, 0].tolist() == list(range(5000))
        assert model.exemplars(rows, 2)[:, 0].tolist() == list(range(5000))


def test_a_frames_columns_are_found_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"))
    model, shuffled = fitted(frame), frame.iloc[:, ::-1].assign(id="text")
    np.testing.assert_equal(model.nearest(shuffled, 2), model.nearest(X, 2))
    np.testing.assert_equal(model.exemplars(shuffled), model.exemplars(X))
    assert model.score(shuffled) == -model.inertia


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "KMedians", "KMedoids"])
def test_the_estimators(name):
    estimator = getattr(gpukm, name)(5, random_state=0).fit(X)
    np.testing.assert_equal(estimator.nearest(X, 3), ranked(estimator.transform(X), 3))


def test_sizes_outlast_the_labels(tmp_path):
    model = fitted(X)
    assert model.sizes.tolist() == [np.count_nonzero(model.labels == c) for c in range(7)]
    for labels in (True, False):
        model.save(tmp_path / "model.gpukm", labels=labels)
        gpukm.load(tmp_path / "model.gpukm").save(tmp_path / "again.gpukm")
        np.testing.assert_array_equal(gpukm.load(tmp_path / "again.gpukm").sizes, model.sizes)


def test_score_takes_weights():
    weights = np.arange(60) % 3
    model = fitted(X, sample_weight=weights)
    assert model.score(X, weights) == -model.inertia != model.score(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.nearest(X, 8), "count = 8 is more than the 7 centres"),
        (lambda model: model.nearest(X, 0), "count must be"),
        (lambda model: model.exemplars(X, 61), "count = 61 is more than the 60 rows of X"),
        (lambda model: model.nearest(np.full((2, 12), np.nan)), "row 0"),
        (lambda model: model.exemplars(np.full((2, 12), np.inf)), "row 0"),
        (lambda model: model.distance_to_center(X, [0]), "labels must be 60 integers"),
        (lambda model: model.distance_to_center(X, [7] * 60), "has 7, and there are 7 centres"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted(X))
