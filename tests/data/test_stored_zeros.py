"""Equal sparse matrices give the same bits, whatever zeros they store."""

import shutil

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.methods import METHODS
from tests.every_method import assert_same_model, options_for

RANDOM = np.random.default_rng(0)
PADDED = csr_array(RANDOM.integers(1, 4, (150, 60)) * (RANDOM.random((150, 60)) < 0.8) / 3)
PADDED.data[RANDOM.random(PADDED.nnz) < 0.9] = 0
CLEAN = csr_array(PADDED.toarray())
COSINE = {"metric": "cosine", "random_state": 0, "max_iter": 4}


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        (name, metric)
        for name, method in METHODS.items()
        for metric in ("euclidean", "cosine", "manhattan")
        if method.takes_sparse and metric in method.metrics
    ],
)
def test_every_method_and_metric(method, metric):
    options = options_for(method, k=5, max_iter=3, eps=0.7, dim=9, linkage="single")
    padded, clean = (
        gpukm.fit(rows, metric=metric, random_state=0, **options) for rows in (PADDED, CLEAN)
    )
    assert_same_model(padded, clean)
    np.testing.assert_array_equal(clean.predict(PADDED), clean.predict(CLEAN))
    assert PADDED.nnz > 5 * CLEAN.nnz


def cancelling():
    """Each zero is two entries, 1 and -1."""
    entries, zeros = PADDED.tocoo(), PADDED.data == 0
    places = [np.append(each, each[zeros]) for each in entries.coords]
    return coo_array((np.append(entries.data + zeros, -np.ones(zeros.sum())), places), CLEAN.shape)


@pytest.mark.parametrize(
    ("rows", "limit"),
    [
        (PADDED, "200kB"),
        (PADDED.tocsc(), None),
        (cancelling(), None),
        ([PADDED[:70], CLEAN[70:]], None),
        (lambda: iter([PADDED[:70], PADDED[70:]]), None),
    ],
    ids=["streamed", "csc", "cancelling", "blocks", "function"],
)
@pytest.mark.filterwarnings("ignore:the centres and the samples")
def test_every_source(rows, limit):
    clean = gpukm.fit(CLEAN, 5, **COSINE)
    assert_same_model(gpukm.fit(rows, 5, memory_limit=limit, **COSINE), clean)
    assert clean.transform(rows).tobytes() == clean.transform(CLEAN).tobytes()
    assert clean.score(rows) == clean.score(CLEAN)


def test_on_a_gpu(cuda):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    arrays = PADDED.data, PADDED.indices, PADDED.indptr
    on_device = csr_matrix(tuple(map(cupy.asarray, arrays)), shape=PADDED.shape)
    options = COSINE | {"init": CLEAN[:5].toarray(), "max_iter": 2}
    clean = gpukm.fit(CLEAN, 5, backend="numpy", **options)
    for rows in on_device, PADDED:
        assert_same_model(gpukm.fit(rows, 5, backend=cuda, **options), clean)


def test_a_checkpoint_of_one_resumes_on_the_other(tmp_path):
    whole = gpukm.fit(PADDED, 5, checkpoint=tmp_path / "c", **COSINE)
    for rows in PADDED, CLEAN:
        copy, steps = shutil.copy(tmp_path / "c", tmp_path / "copy"), []
        resumed = gpukm.fit(rows, 5, checkpoint=copy, callback=steps.append, **COSINE)
        assert_same_model(resumed, whole)
        assert not steps


def test_among_precomputed_distances_a_stored_zero_links_equal_rows():
    points = np.repeat([[0.0], [9.0]], 3, axis=0)
    pairs = np.nonzero(cdist(points, points) == 0)
    graph = csr_array((np.zeros(18), pairs))
    model = gpukm.fit(graph, method="dbscan", metric="precomputed", min_samples=3)
    assert model.labels.tolist() == model.predict(graph).tolist() == [0, 0, 0, 1, 1, 1]
