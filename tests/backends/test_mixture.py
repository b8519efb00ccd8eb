"""The mixtures' operations against SciPy, and on a GPU against their NumPy twins."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from gpukm.backends import select_backend
from gpukm.backends.mixture import elementary
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import ONE, MomentFormat
from gpukm.backends.numpy import NumpyBackend
from tests.backends.compiled.strategies import KINDS
from tests.data import blobs
from tests.mixtures import assert_same_arrays, components_at, on_a_ridge, operations, stretched


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@pytest.fixture
def twin():
    backend = NumpyBackend(threads=1)
    with backend.activate():
        yield backend


def test_exp_and_log_are_accurate():
    gaps = -np.linspace(0, 40, 4001)
    assert np.abs(elementary.fixed_point_exp(gaps) - np.exp(gaps) * 2.0**40).max() < 0.52
    assert elementary.fixed_point_exp(np.array([0, -elementary.CUTOFF, -np.inf])).tolist() == [
        2**40,
        0,
        0,
    ]
    values = np.append(np.geomspace(5e-324, 1e308, 4001), np.linspace(0.5, 2, 4001))
    np.testing.assert_array_max_ulp(elementary.log(values), np.log(values), 3)


def test_limbs_that_cancel_keep_their_digits(twin):
    limbs = np.array([[3], [2**50], [-(2**10)]])
    assert twin.as_floats(limbs, 40).tolist() == [3]


def test_precision_factors_invert_and_refuse_what_is_singular(twin):
    rows = stretched(50, 7, 1)
    covariances = np.array([np.cov(rows.T), np.cov(rows[:4].T), -np.eye(7)])
    factor, *singular = twin.precision_factors(covariances, 1e130)
    np.testing.assert_allclose(factor @ factor.T @ covariances[0], np.eye(7), atol=1e-12)
    assert not np.tril(factor, -1).any()
    assert np.isnan(singular).all()


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_the_twin_gives_scipys_densities_and_the_weighted_moments(twin, covariance):
    X, random = stretched(90, 4, 3), np.random.default_rng(0)
    components, weights = components_at(X[:5], covariance, random), 1.0 + np.arange(90) % 3
    factors = components.factors
    factors = factors[:, None] * np.eye(4) if covariance == "diag" else factors
    matrices = np.broadcast_to(np.linalg.inv(factors @ factors.swapaxes(1, 2)), (5, 4, 4))
    pairs = zip(components.means, matrices, strict=True)
    log_probs = np.array([multivariate_normal(*pair).logpdf(X) for pair in pairs]).T
    log_probs += np.log(components.weights)

    found = operations(twin, X, weights, components, MomentFormat(2.0**20, 0.0, 2, 45))
    np.testing.assert_array_equal(found["labels"], log_probs.argmax(axis=1))
    np.testing.assert_allclose(found["log_densities"], logsumexp(log_probs, axis=1), rtol=1e-11)
    np.testing.assert_allclose(
        found["responsibilities"], softmax(log_probs, axis=1), rtol=0, atol=1e-11
    )
    np.testing.assert_array_equal(found["probabilities"], found["responsibilities"].max(axis=1))
    responsibilities, differences = (
        found["responsibilities"].T * weights,
        X - components.means[:, None],
    )
    firsts = twin.as_floats(found["soft firsts"], 45) / ONE
    np.testing.assert_allclose(firsts[:, 4] / ONE, responsibilities.sum(axis=1), rtol=1e-14)
    expected = np.einsum("kn,kna->ka", responsibilities, differences)
    np.testing.assert_allclose(firsts[:, :4] / 2**20, expected, atol=1e-10)
    expected = np.einsum("kn,kna,knb->kab", responsibilities, differences, differences)
    expected = expected.sum(axis=0, keepdims=True) if covariance == "tied" else expected
    a, b = np.diag_indices(4) if covariance == "diag" else np.tril_indices(4)
    seconds = twin.as_floats(found["soft seconds"], 45) / 2**40
    np.testing.assert_allclose(seconds, expected[:, a, b], atol=1e-9)


def assert_as_the_twin(cuda, twin, *arguments, memory_limit=None):
    engine = select_backend(cuda, memory_limit, None)
    with engine.activate():
        assert_same_arrays(operations(engine, *arguments), operations(twin, *arguments))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_a_gpu_in_several_batches(cuda, twin, covariance):
    X, random = stretched(43, 5, 3, dtype=np.float32), np.random.default_rng(0)
    components = components_at(X[:35], covariance, random, 0.3)
    assert_as_the_twin(cuda, twin, X, np.arange(43) % 3 * 1.0, components, memory_limit=320_000)


def test_a_gpu_gives_a_tie_to_the_lowest_component(cuda, twin):
    X = stretched(9, 5, 3, dtype=np.float32)
    components = Components(
        np.full(35, 1 / 35), X[np.arange(35) % 3].astype(np.float64), np.ones((35, 5))
    )
    assert twin.posterior(X, components).labels.max() < 3
    assert_as_the_twin(cuda, twin, X, None, components)


def test_a_gpu_keeps_components_whose_estimates_overflow(cuda, twin):
    """The row is at the screen's origin, so its own norm does not overflow."""
    X, means = np.zeros((2, 2), np.float32), np.diag([-1.3, -1.2]) * 2.0**64
    components = Components(np.full(2, 0.5), means, np.ones((2, 2)))
    assert_as_the_twin(cuda, twin, X, None, components, MomentFormat(2.0**-45, 0.0, 2, 45))


def test_a_gpu_screens_by_every_column(cuda, twin, monkeypatch):
    """The emulator's usual poison would overflow the estimates, which then rule nothing out."""
    monkeypatch.setattr("tests.emulator.arrays.POISON", 0)
    X = np.zeros((3, 37), np.float32)
    X[:, -1] = -1000, 0, 1000
    components = Components(np.full(3, 1 / 3), X.astype(np.float64), np.ones(X.shape))
    assert_as_the_twin(cuda, twin, X, None, components)


def test_a_gpu_sums_a_component_of_many_rows(cuda, twin, monkeypatch):
    """Each thread takes a second run of them."""
    monkeypatch.setattr("gpukm.backends.cuda.mixture._WARPS_PER_PROCESSOR", 0)
    X = stretched(4 * 64 + 70, 1, 1, dtype=np.float32)
    components = components_at(X[:1], "diag", np.random.default_rng(0))
    assert_as_the_twin(cuda, twin, X, None, components)


def test_a_gpu_under_a_factor_that_cancels(cuda, twin):
    rows, components = on_a_ridge("full")
    assert_as_the_twin(cuda, twin, rows, None, components, MomentFormat(1.0, 0.0, 3, 45))


@pytest.mark.parametrize("dtype", [*map(slow, (np.uint8, np.float16)), np.float64])
def test_a_gpu_on_each_type_of_rows(cuda, twin, dtype):
    X, random = blobs(21, 37, 3, dtype=dtype), np.random.default_rng(0)
    components = components_at(X[:3], "full", random, float(X.std(dtype=np.float64)))
    weights = 10 ** random.uniform(0, 6, 21)
    assert_as_the_twin(cuda, twin, X, weights, components, MomentFormat(2.0**20, 1.0, 3, 45))


@pytest.mark.parametrize("covariance", [slow("full"), slow("tied"), "diag"])
def test_a_gpu_on_values_that_are_hard_for_the_screen(cuda, twin, covariance):
    random = np.random.default_rng(0)
    for kind in KINDS.values():
        for deviation in (1e-25, 1e-3, 1, 1e25):
            X = kind(random, (12, 3)).astype(np.float32)
            components = components_at(X[5:], covariance, random, deviation)
            scale = 2.0**20 / 2.0 ** np.frexp(np.abs(X).max())[1].item()
            format = MomentFormat(scale, 0.0, 2, 45)
            assert_as_the_twin(cuda, twin, X[:7], None, components, format)
