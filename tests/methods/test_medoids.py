import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.methods.medoids import method as medoids
from tests.data import blobs, mnist, sparse_rows
from tests.oracles import assert_same_bits

SCIPY_NAMES = {"manhattan": "cityblock", "euclidean": "euclidean", "cosine": "cosine"}
OPTIONS = {"method": "medoids", "random_state": 0}


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("weighted", [False, True])
def test_no_swap_is_left_that_would_lower_the_loss(metric, weighted):
    X = blobs(150, 6, 3, spread=3)
    weights = np.arange(150) % 3 if weighted else np.ones(150)
    result = gpukm.fit(X, 5, metric=metric, sample_weight=weights, **OPTIONS)
    distances, chosen = cdist(X, X, SCIPY_NAMES[metric]), result.medoid_indices
    np.testing.assert_array_equal(result.centers, X[chosen])
    np.testing.assert_array_equal(result.labels, result.predict(X))
    np.testing.assert_allclose(result.transform(X), distances[:, chosen], atol=1e-5)
    assert weights[chosen].all()
    assert result.inertia == pytest.approx(weights @ distances[:, chosen].min(axis=1), rel=1e-6)
    for leaving in range(5):
        others = distances[:, np.delete(chosen, leaving)].min(axis=1, keepdims=True)
        losses = weights @ np.minimum(distances, others)
        assert losses[weights > 0].min() >= result.inertia * (1 - 1e-6)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("sparse", [False, True])
def test_gives_numpys_bits_and_real_rows(cuda, metric, sparse):
    dense = sparse_rows(50, 12, 3)
    X = csr_array(dense) if sparse else dense
    result = gpukm.fit(X, 3, metric=metric, backend=cuda, **OPTIONS)
    assert_same_bits(result, gpukm.fit(X, 3, metric=metric, backend="numpy", **OPTIONS))
    np.testing.assert_array_equal(result.centers, dense[result.medoid_indices])
    np.testing.assert_array_equal(result.predict(X), result.labels)


def test_precomputed_distances(backend):
    X = blobs(60, 4, 3)
    matrix = cdist(X, X, "cityblock")
    result = gpukm.fit(matrix, 3, metric="precomputed", backend=backend, **OPTIONS)
    direct = gpukm.fit(X, 3, backend="numpy", **OPTIONS)
    assert set(result.medoid_indices) == set(direct.medoid_indices)
    assert result.inertia == pytest.approx(direct.inertia)
    np.testing.assert_array_equal(result.predict(matrix[:9]), result.labels[:9])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.ones((4, 3)), "n x n"), (-np.eye(4), "negative"), (csr_array(np.eye(4)), "must be dense")],
)
def test_what_is_no_matrix_of_distances_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(matrix, 2, metric="precomputed", **OPTIONS)


def test_the_budget_does_not_change_the_answer():
    X = blobs(1200, 8, 5, spread=3)
    assert_same_bits(gpukm.fit(X, 6, memory_limit="3MB", **OPTIONS), gpukm.fit(X, 6, **OPTIONS))


def test_swaps_judged_on_a_batch_come_close(monkeypatch):
    X = blobs(3000, 8, 5, spread=3)
    exact = gpukm.fit(X, 8, **OPTIONS)
    monkeypatch.setattr(medoids, "ALL_PAIRS_ROWS", 100)
    assert gpukm.fit(X, 8, **OPTIONS).inertia < 1.01 * exact.inertia


@pytest.mark.slow
def test_within_one_percent_of_fasterpam_on_mnist():
    import kmedoids

    X = mnist()[:5000]
    peer = kmedoids.fasterpam(cdist(X, X, "cityblock"), 10, random_state=0)
    assert gpukm.fit(X, 10, **OPTIONS).inertia <= 1.01 * peer.loss
