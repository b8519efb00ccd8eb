"""The mixtures' compiled kernels give the bits of their NumPy twins, which skip no component."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukm.backends.mixture.moments import MomentFormat, Moments
from tests.backends.compiled.strategies import problems
from tests.data import blobs
from tests.mixtures import assert_same_arrays, components_at, on_a_ridge, operations


def check(engine, twin, problem, covariance, tightness, limbs):
    """`tightness` is the rows' spread, in the components' standard deviations."""
    rows, means, random = problem
    if covariance in ("full", "tied"):  # for the twin's sake
        rows, means = rows[:65, :33], means[: 3000 // min(rows.shape[1], 33) ** 2 + 3, :33]
    rows, means = np.ascontiguousarray(rows[:130]), means[:65]
    wide = np.vstack([rows, means]).astype(np.float64)
    spread = max(np.median(np.abs(wide - np.median(wide, axis=0))), 1e-100)
    components = components_at(means, covariance, random, spread / tightness)
    if len(means) > 1 and random.random() < 0.3:
        components = replace(components, weights=np.append(0, components.weights[1:]))
    weights, weight_scale = [
        (None, 0.0),
        (random.integers(0, 4, len(rows)) * 1.0, 0.0),
        (2 ** random.uniform(-9, 9, len(rows)), 2.0),
    ][random.integers(3)]
    scale = 2.0 ** (20 * limbs - 8 - max(np.frexp(np.abs(wide).max())[1].item(), -400))
    arguments = rows, weights, components, MomentFormat(scale, weight_scale, limbs, 40)
    assert_same_arrays(operations(engine, *arguments), operations(twin, *arguments))


cases = (
    problems(layouts=["dense"]),
    st.sampled_from(["full", "tied", "diag", "spherical"]),
    st.sampled_from([1e-20, 0.1, 1, 1, 3, 3, 1e3, 1e20]),
    st.sampled_from([2, 3, 5]),
)


@settings(max_examples=25)
@given(*cases)
def test_each_operation(engine, twin, problem, covariance, tightness, limbs):
    check(engine, twin, problem, covariance, tightness, limbs)


@pytest.mark.slow
@settings(max_examples=200)
@given(*cases)
def test_each_operation_on_many_cases(engine, twin, problem, covariance, tightness, limbs):
    check(engine, twin, problem, covariance, tightness, limbs)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
@pytest.mark.parametrize("deviation", [1, 100])
def test_wide_rows_with_large_factors(engine, twin, covariance, deviation):
    X, random = blobs(35, 101, 19), np.random.default_rng(0)
    components = components_at(X[:19], covariance, random, deviation)
    assert_same_arrays(*(each.posterior(X, components)._asdict() for each in (engine, twin)))


@pytest.mark.parametrize(("covariance", "k"), [("full", 3), ("tied", 3), ("diag", 40)])
@pytest.mark.parametrize("weight_scale", [None, 0.0, 2.0])
def test_moments_of_wide_rows_in_overlapping_components(engine, twin, covariance, k, weight_scale):
    """Tasks share out a triangle's rows, and a diagonal's terms lie on both sides of 2**51."""
    random = np.random.default_rng(0)
    X = random.normal(size=(70, 131))
    components = components_at(random.normal(0, 0.1, (k, 131)), covariance, random, 3)
    components = replace(
        components, factors=components.factors[:1].repeat(k, 0)[: len(components.factors)]
    )
    weights = None if weight_scale is None else random.integers(0, 4, len(X)) * 1.0
    arguments = X, weights, components, MomentFormat(2.0**23, weight_scale or 0.0, 2, 47)
    assert_same_arrays(operations(engine, *arguments), operations(twin, *arguments))


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize(("k", "d"), [(17, 3), (2, 37)])
def test_matrices_from_moments_and_from_factors(engine, twin, covariance, k, d):
    random = np.random.default_rng(0)
    components = components_at(random.normal(size=(k, d)), covariance, random)
    moments = Moments.zeros(twin, components.shape, MomentFormat(8.0, 0, 3, 40), components.means)
    moments.seconds[:] = random.integers(-(2**60), 2**60, moments.seconds.shape)
    owners = len(components.factors)
    counts, shifts = random.random(owners), random.normal(0, 1e19, (owners, d))

    def results(backend):
        return {
            "floats": backend.as_floats(moments.seconds, 40),
            "covariances": backend.covariance_matrices(moments, counts, shifts),
            "precisions": backend.times_transpose(components.factors),
        }

    assert_same_arrays(results(engine), results(twin))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_responsibilities_at_the_cutoff_survive_a_screen_that_cancels(engine, twin, covariance):
    """Two far groups of components leave float32 few digits, and some responsibilities are tiny."""
    random = np.random.default_rng(0)
    means = random.normal(0, 3, (14, 3)) + 1e7 * (np.arange(14) % 2)[:, None]
    X = means[random.integers(0, 14, 400)] + random.normal(0, 2, (400, 3))
    components = components_at(means, covariance, random)
    responsibilities = twin.responsibilities(X, components)
    assert 0 < responsibilities[responsibilities > 0].min() < 2e-12
    np.testing.assert_array_equal(engine.responsibilities(X, components), responsibilities)


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_responsibilities_survive_a_factor_that_cancels(engine, twin, covariance):
    problem = on_a_ridge(covariance)
    np.testing.assert_array_equal(
        engine.responsibilities(*problem), twin.responsibilities(*problem)
    )


@pytest.mark.parametrize("d", [1, 2, 7, 8, 9, 17, 40, 101])
def test_precision_factors(engine, twin, d):
    rows = np.random.default_rng(d).normal(size=(4, 2 * d, d)) * np.geomspace(1e-9, 1e9, d)
    rows[2, d - 1 :] = 0
    covariances = rows.swapaxes(1, 2) @ rows
    covariances[3, -1, -1] *= -1
    found = engine.precision_factors(covariances, 1e130)
    np.testing.assert_array_equal(found, twin.precision_factors(covariances, 1e130), strict=True)
    assert np.isfinite(found[:2]).all()
    assert np.isnan(found[3]).all()
