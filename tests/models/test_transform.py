"""`transform` gives the reference distances, whatever else is in the call and wherever it runs."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.backends.compiled import library
from tests.data import blobs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("d", [40, 100])
def test_transform_has_the_same_bits_everywhere(dtype, kind, metric, d, monkeypatch):
    rows = blobs(200, d, 7, dtype=dtype)
    rows[1] = 0
    method = "medoids" if metric == "manhattan" else "lloyd"
    model = gpukm.fit(rows, 7, method=method, metric=metric, max_iter=1, random_state=0)
    table = model.transform(kind(rows))
    distances, indices = model.nearest(kind(rows), 7)
    np.testing.assert_array_equal(np.take_along_axis(table, indices, axis=1), distances)
    np.testing.assert_array_equal(model.transform(kind(rows[9:10])), table[9:10])
    monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    np.testing.assert_array_equal(model.transform(kind(rows)), table)


def test_transform_has_the_same_bits_on_a_gpu(cuda):
    rows = blobs(20, 40, 3, dtype=np.float64)
    model = gpukm.fit(rows, 3, backend="numpy")
    np.testing.assert_array_equal(model.transform(rows, backend=cuda), model.transform(rows))
