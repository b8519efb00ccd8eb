import re

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.methods.medoids import search
from tests.data import blobs, mnist, sparse_rows
from tests.oracles import assert_same_bits, within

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
    monkeypatch.setattr(search, "ALL_PAIRS_ROWS", 100)
    assert gpukm.fit(X, 8, **OPTIONS).inertia < 1.01 * exact.inertia


def with_far_rows(scale, far, dtype=np.float64, n=200):
    """Two blobs of unit spread times `scale`, and then the far rows."""
    rows = np.random.default_rng(0).normal(size=(n, 2)) + 12 * (np.arange(n)[:, None] % 2)
    return np.vstack([rows * scale, far]).astype(dtype)


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
@pytest.mark.parametrize(
    ("scale", "far", "dtype"),
    [(1, 1e50, np.float64), (2.0**-330, -1e100, np.float64), (2.0**-80, 1e38, np.float32)],
)
def test_a_far_row_does_not_blur_the_others(backend, metric, scale, far, dtype):
    def fit(X, where):
        return gpukm.fit(X, 3, init=X[[0, 2, 4]], metric=metric, backend=where, **OPTIONS)

    expected = fit(with_far_rows(1, [[1e3, 1e3]], dtype, n=60), "numpy")
    result = fit(with_far_rows(scale, [[far, far]], dtype, n=60), backend)
    assert set(result.medoid_indices) == set(expected.medoid_indices)
    assert result.inertia == expected.inertia * scale


@pytest.mark.parametrize("init", ["k-means++", "random", "build", "heuristic"])
def test_far_rows_of_several_sizes_and_a_huge_constant_column(init):
    expected = gpukm.fit(with_far_rows(1, [[1e3, 0], [0, 1e4]]), 4, **OPTIONS)
    X = np.column_stack([with_far_rows(1, [[1e20, 0], [0, 1e90]]), np.full(202, 1e95)])
    assert gpukm.fit(X, 4, init=init, **OPTIONS).inertia == expected.inertia


@pytest.mark.parametrize("weights", [None, 1 + np.arange(6003) % 2])
def test_far_rows_that_the_batch_misses_become_medoids(monkeypatch, weights, tmp_path):
    monkeypatch.setattr(search, "ALL_PAIRS_ROWS", 100)
    X = with_far_rows(1, [[1e50, 0], [0, 1e5], [0, 1e5 + 1]], n=6000)
    options = OPTIONS | {"init": X[:4], "sample_weight": weights, "checkpoint": tmp_path / "fit"}
    near = gpukm.fit(
        X[:6000], 2, sample_weight=None if weights is None else weights[:6000], **OPTIONS
    )
    result = gpukm.fit(X, 4, **options)
    assert result.inertia < 1.002 * near.inertia
    assert_same_bits(gpukm.fit(X, 4, **options), result)


@pytest.mark.parametrize(
    ("make", "k", "options"),
    [
        (lambda: blobs(1500, 4, 20), 300, {}),
        pytest.param(lambda: blobs(4000, 4, 20), 500, {}, marks=pytest.mark.slow),
        pytest.param(lambda: blobs(9000, 4, 20), 30, {}, marks=pytest.mark.slow),
        (lambda: blobs(1500, 60, 9), 9, {"metric": "cosine", "sample_weight": np.arange(1500) % 3}),
        (lambda: 1 - np.eye(1500), 1000, {"metric": "precomputed", "init": np.arange(1000)}),
        (lambda: csr_array(sparse_rows(300, 5000, 3) > 8), 3, {"metric": "euclidean"}),
    ],
)
def test_stays_inside_the_limit_or_names_one_that_it_stays_inside(make, k, options):
    X, limit = make(), 8_000_000
    options = OPTIONS | {"max_iter": 1, "backend": "numpy", "init": "random"} | options
    gpukm.fit(np.eye(3), 2, **OPTIONS)  # imports take memory too
    try:
        with within(limit):
            gpukm.fit(X, k, memory_limit=limit, **options)
    except RuntimeWarning as warning:
        limit = int(re.search(r"a limit of ([\d,]+)", str(warning))[1].replace(",", ""))
        assert k * X.shape[1] > 50_000  # it is the centres that do not fit
        with within(limit):
            gpukm.fit(X, k, memory_limit=limit, **options)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ([0, 1], "init must be 3 row numbers"),
        ([0.0, 1.0, 2.0], "init must be 3 row numbers, not float64"),
        ([0, 1, 9], "init has 9, which is not one of the rows 0 to 8"),
        ([0, 1, -1], "init has -1"),
        ([0, 1, 1], "the row 1 more than once"),
        ([0, 1, 4], "the row 4, which cannot be a medoid: its weight is 0"),
    ],
)
def test_wrong_starting_rows_are_refused(init, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(blobs(9, 2, 3), 3, init=init, sample_weight=np.arange(9) != 4, **OPTIONS)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("improve", [False, True])
def test_starting_rows_are_the_same_start_as_their_values(metric, improve):
    X, rows = blobs(120, 3, 4, spread=3), [7, 3, 99, 50]
    options = OPTIONS | {"metric": metric, "improve": improve}
    assert_same_bits(
        gpukm.fit(X, 4, init=rows, **options), gpukm.fit(X, 4, init=X[rows], **options)
    )


def test_a_checkpoint_knows_its_starting_rows(tmp_path):
    X = blobs(30, 2, 2)
    gpukm.fit(X, 2, init=[0, 1], checkpoint=tmp_path / "fit", **OPTIONS)
    with pytest.raises(ValueError, match="other settings"):
        gpukm.fit(X, 2, init=[0, 2], checkpoint=tmp_path / "fit", **OPTIONS)


@pytest.mark.slow
def test_within_one_percent_of_fasterpam_on_mnist():
    import kmedoids

    X = mnist()[:5000]
    peer = kmedoids.fasterpam(cdist(X, X, "cityblock"), 10, random_state=0)
    assert gpukm.fit(X, 10, **OPTIONS).inertia <= 1.01 * peer.loss
