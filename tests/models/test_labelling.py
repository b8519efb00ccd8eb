"""New rows against centres that were edited, and a `transform` that there is no room for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from tests.data import blobs

X = blobs(40, 3, 3, dtype=np.float64)


@pytest.mark.parametrize("method", ["lloyd", "medoids"])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_the_length_of_a_cosine_centre_does_not_count(backend, method, kind, tmp_path):
    model = gpukm.fit(X, 3, method=method, metric="cosine", random_state=0, backend="numpy")
    expected = cdist(X, model.centers, "cosine")
    model.centers[...] *= [[1e-200], [1.001], [1e90]]
    model.save(tmp_path / "model")
    for each in (model, gpukm.load(tmp_path / "model")):
        np.testing.assert_array_equal(each.predict(kind(X), backend=backend), model.labels)
        np.testing.assert_allclose(each.transform(kind(X), backend=backend), expected, atol=1e-12)


def test_a_cosine_centre_of_zeros_is_at_distance_one(backend):
    model = gpukm.fit(np.eye(2), 2, metric="cosine", backend=backend)
    model.centers[...] = [[0, 0], [0, 5]]
    rows = [[4, 3], [4, -3], [0, 0]]
    np.testing.assert_allclose(model.transform(rows), [[1, 0.4], [1, 1.6], [1, 1]])
    assert model.predict(rows).tolist() == [1, 0, 0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_centre_edited_to_nan_gets_no_row_and_ranks_last(backend, metric):
    model = gpukm.fit(X, 3, metric=metric, random_state=0, backend="numpy")
    expected = 1 + replace(model, centers=model.centers[1:]).predict(X)
    model.centers[0] = np.nan
    np.testing.assert_array_equal(model.predict(X, backend=backend), expected)
    distances, indices = model.nearest(X, 3, backend=backend)
    np.testing.assert_array_equal(indices[:, 0], expected)
    assert (indices[:, 2] == 0).all()
    assert np.isinf(distances[:, 2]).all()


def test_a_transform_too_large_for_the_host_is_refused_before_a_row_is_read():
    model = replace(gpukm.fit(X, 3), centers=np.zeros((100_000, 3)))
    rows = np.broadcast_to(np.nan, (10**9, 3))
    with pytest.raises(MemoryError, match=r"take 800,000,000,000,000 bytes.*fewer rows") as error:
        model.transform(rows)
    assert "memory_limit" not in str(error.value)


@pytest.mark.emulator
def test_a_transform_too_large_for_the_device_says_what_helps(emulator, monkeypatch):
    import cupy

    model, rows = gpukm.fit(X, 40, backend="numpy"), np.tile(X, (100, 1))
    on_device = cupy.asarray(rows)
    monkeypatch.setattr(emulator, "memory", emulator.used + 1_000_000)
    with pytest.raises(MemoryError, match=r"1,280,000 bytes.*the GPU has free: transform fewer"):
        model.transform(on_device)
    np.testing.assert_allclose(model.transform(on_device[:40]).get(), model.transform(X))
