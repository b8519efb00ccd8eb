"""Balanced k-means, against an optimal-transport solver that is given the whole n x k matrix."""

import os
from unittest import mock

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.transport import Arcs
from tests import oracles
from tests.data import blobs, real, shards_of, some_rows, sparse_rows
from tests.oracles import assert_same_bits
from tests.test_properties import case


def least_cost(costs, size_min, size_max):
    """Each cluster has `size_min` places that rows must fill, and others that may stay empty."""
    # POT would import these, which takes seconds.
    with mock.patch.dict(
        os.environ, {f"POT_BACKEND_DISABLE_{name}": "1" for name in ("PYTORCH", "JAX", "CUPY")}
    ):
        import ot

    n, k = costs.shape
    spare = np.append(np.full(k, 2 * costs.max() or 1), np.zeros(k))
    matrix = np.vstack([np.hstack([costs, costs]), spare])
    supply = np.append(np.ones(n), k * size_max - n)
    demand = np.repeat([size_min, size_max - size_min], k).astype(float)
    plan = ot.emd(supply, demand, matrix / matrix.max(), numItermax=10**8)
    return (plan[:n] * matrix[:n]).sum()


def check(X, k, size_min=None, size_max=None, sample_weight=None, **options):
    limits = {"size_min": size_min, "size_max": size_max}
    options = {"random_state": 0, "max_iter": 4, "sample_weight": sample_weight} | options
    result, n = gpukm.fit(X, k, method="balanced", **limits, **options), len(X)
    least, most = (size_min or 0, size_max or n) if size_min or size_max else (n // k, -(-n // k))
    sizes = np.bincount(result.labels, minlength=k)
    assert least <= sizes.min() <= sizes.max() <= most
    costs = cdist(X, result.centers, "sqeuclidean")
    costs *= 1 if sample_weight is None else sample_weight[:, None]
    assert result.inertia == pytest.approx(costs[np.arange(n), result.labels].sum(), rel=1e-12)
    assert result.inertia == pytest.approx(least_cost(costs, least, most), rel=1e-11, abs=0)
    return result


def lopsided(n, d, spread=0.3):
    """Half the rows are in one blob, a quarter in the next, and so on."""
    random = np.random.default_rng(0)
    middles = random.normal(0, 3, (6, d))[np.minimum(random.geometric(0.5, n) - 1, 5)]
    return (middles + random.normal(0, spread, (n, d))).astype(np.float32)


@pytest.mark.parametrize(
    "limits",
    [(None, None), (15, None), (None, 45), (20, 40), (0, 33), (32, 33), (1, 1000)],
    ids=str,
)
@pytest.mark.parametrize("d", [2, 40])
def test_the_assignment_is_the_optimum(limits, d):
    check(lopsided(1301, d), 40, *limits, init="random")


@pytest.mark.parametrize(("n", "k"), [(1, 1), (30, 1), (30, 30), (31, 30), (60, 2), (900, 3)])
def test_extreme_shapes(n, k):
    check(lopsided(n, 3), k)


@pytest.mark.filterwarnings("ignore:X has fewer")
@pytest.mark.parametrize("share", [0.5, 1.0])
def test_equal_rows_are_dealt_out(share):
    X = blobs(1500, 6, 4)
    X[np.random.default_rng(0).random(len(X)) < share] = 0
    assert check(X, 50, max_iter=100).converged


@pytest.mark.filterwarnings("ignore:X has fewer")
@pytest.mark.parametrize("weights", [None, np.arange(3000) % 7 // 5 + 0.5])
def test_equal_rows_take_few_more_passes_than_distinct_ones(weights):
    X = np.random.default_rng(0).standard_normal((3000, 10), np.float32)
    plain = check(X, 60, sample_weight=weights, max_iter=30, tol=0)
    X[::2], X[1::6] = 0, X[1]
    found = check(X, 60, sample_weight=weights, max_iter=30, tol=0)
    assert found.n_passes / found.n_iter < 2.5 * plain.n_passes / plain.n_iter


def test_rows_as_far_from_every_centre_as_a_crowd_are_not_taken_for_its_rows():
    X = np.repeat(np.array([[0, 1], [0, -1], [5, 0]], np.float32), [200, 150, 50], axis=0)
    check(X, 8, init=np.column_stack([np.arange(8), np.zeros(8)]), max_iter=1)


def test_tight_blobs_that_each_need_many_clusters():
    check(lopsided(2000, 8, spread=1e-3), 64)


@pytest.mark.parametrize(("name", "n", "k"), [("places", 3000, 30), ("letter", 2600, 26)])
def test_real_data(name, n, k):
    check(some_rows(real(name).astype(np.float64), n), k)


@pytest.mark.filterwarnings("ignore:X has fewer")
@pytest.mark.parametrize("seed", range(30))
def test_any_type_scale_offset_and_weights(seed):
    _, X, k, options = case(seed, 400)
    check(X, k, **options)


def test_a_far_row_does_not_blur_the_choice_among_the_others():
    X = lopsided(600, 3).astype(np.float64)
    X[0] = 1e9
    result = gpukm.fit(X, 12, method="balanced", random_state=0, max_iter=3)
    rest, others = result.labels != result.labels[0], np.arange(12) != result.labels[0]
    costs = cdist(X[rest], result.centers, "sqeuclidean")
    found = costs[np.arange(550), result.labels[rest]].sum()
    assert found == pytest.approx(least_cost(costs[:, others], 50, 50), rel=1e-11)


def test_weights_scale_the_costs_and_the_means_but_sizes_count_rows():
    X, weights = lopsided(600, 4), np.arange(600) % 4 * 2.5
    result = check(X, 12, sample_weight=weights, max_iter=200, tol=0)
    assert result.converged
    for center, members in zip(
        result.centers, result.labels == np.arange(12)[:, None], strict=True
    ):
        np.testing.assert_allclose(center, np.average(X[members], 0, weights[members]), atol=1e-6)


def test_every_iteration_lowers_the_cost():
    X = lopsided(800, 2)
    costs = [check(X, 16, max_iter=count).inertia for count in (1, 2, 3, 5)]
    assert (np.diff(costs) < 0).all()


@pytest.mark.parametrize("weights", [None, np.arange(500) % 3], ids=["plain", "weights"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_limits_that_never_bind_give_lloyds_bits(metric, weights):
    X = blobs(500, 5, 4, spread=3)
    start = np.vstack([X[:11], np.full(5, 99)])  # whose cluster is empty at first
    options = {"init": start, "metric": metric, "sample_weight": weights}
    found = gpukm.fit(X, 12, method="balanced", size_min=0, **options)
    assert_same_bits(found, gpukm.fit(X, 12, **options))


def test_labels_differ_from_predict():
    result = gpukm.fit([[0], [1], [2], [100]], 2, method="balanced", init=[[0], [100]])
    assert result.labels.tolist() == [0, 0, 1, 1]
    assert result.centers.tolist() == [[0.5], [51]]
    assert result.predict([[2]]).tolist() == [0]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"size_min": 26}, "need 4 x 26 = 104 rows, and X has 101: size_min can be at most 25"),
        ({"size_max": 25}, "hold 4 x 25 = 100 rows, and X has 101: size_max must be at least 26"),
        ({"size_min": 20, "size_max": 10}, "size_max must be at least 26"),
        ({"size_min": -1}, "size_min"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(blobs(101, 2, 3), 4, method="balanced", **limits)


OPTIONS = {"method": "balanced", "random_state": 0, "max_iter": 3}


@pytest.mark.parametrize("form", ["narrow", "wide", "sparse"])
def test_gives_numpys_bits(cuda, form):
    X = (
        csr_array(sparse_rows(150, 12, 3))
        if form == "sparse"
        else lopsided(150, 3 + 9 * (form == "wide"))
    )
    options = OPTIONS | {"sample_weight": np.arange(150) % 3, "max_iter": 2, "init": "random"}
    found, expected = (gpukm.fit(X, 17, backend=name, **options) for name in (cuda, "numpy"))
    assert_same_bits(found, expected)


def test_every_cpu_path_gives_the_same_bits_among_ties(monkeypatch):
    X = np.random.default_rng(0).geometric(0.6, (700, 3)).astype(np.float32)
    expected = check(X, 24, 20, 35)
    for path in library.available_paths():
        monkeypatch.setenv(library.VARIABLE, path)
        assert_same_bits(check(X, 24, 20, 35), expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_compiled_solver_takes_the_plain_ones_steps(seed):
    random, n, k = np.random.default_rng(seed), 90, 9
    rows = np.append(np.arange(n), random.integers(0, n, 300)).astype(np.int32)
    centers = np.append(np.arange(n) % k, random.integers(0, k, 300) // 2).astype(np.int32)
    table = random.integers(0, 5, (n, k)) * 0.1
    problem = Arcs(rows, centers, table[rows, centers]), n, random.integers(-2, 3, k) * 0.1
    limits = random.integers(7, 11), random.integers(10, 14)
    expected = NumpyBackend().transport(*problem, *limits)
    for path in library.available_paths()[:-1]:
        found = CompiledBackend(path).transport(*problem, *limits)
        np.testing.assert_equal(found, expected)


@pytest.mark.filterwarnings("ignore:.*memory limit")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_stream_gives_the_same_bits(tmp_path, metric):
    X = lopsided(3000, 300, spread=0.01)
    X[::7] = 0
    options = OPTIONS | {"metric": metric}
    streamed = gpukm.fit(shards_of(X, tmp_path, 7), 40, memory_limit="3MB", **options)
    assert_same_bits(streamed, gpukm.fit(X, 40, **options))


def test_a_checkpoint_resumes_to_the_same_bits_among_ties(tmp_path):
    X = np.random.default_rng(0).geometric(0.4, (900, 3)).astype(np.float32)
    options = OPTIONS | {"max_iter": 6, "n_init": 2, "checkpoint": tmp_path / "fit.checkpoint"}
    assert gpukm.fit(X, 20, callback=lambda step: step.number == 2, **options).n_iter == 2
    expected = gpukm.fit(X, 20, **options | {"checkpoint": None})
    assert_same_bits(gpukm.fit(X, 20, **options), expected)
    assert_same_bits(gpukm.fit(X, 20, **options), expected)


@pytest.mark.slow
def test_it_holds_no_matrix_of_all_the_costs():
    X = lopsided(20_000, 2, spread=2)
    with oracles.within(len(X) * 1000 * 2):  # a quarter of that matrix
        sizes = np.bincount(gpukm.fit(X, 1000, **OPTIONS | {"max_iter": 1}).labels)
    assert (sizes == 20).all()
