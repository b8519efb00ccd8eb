"""Inputs that break other libraries' Gaussian mixtures."""

from functools import partial

import numpy as np
import pytest

import gpukm
from gpukm.models.mixture.gaussians import COVARIANCES
from tests.data import blobs
from tests.mixtures import assert_same_mixture, stretched

X = stretched(300, 3, 2)


@pytest.fixture(params=COVARIANCES)
def covariance(request):
    return request.param


@pytest.fixture
def fit(covariance):
    """With a regulariser whose size is known. test_mixture_units.py has the default one."""
    return partial(
        gpukm.fit, method="mixture", covariance=covariance, reg_covar=1e-6, random_state=0
    )


def variances(model):
    return model._gaussians.variances


def of_groups(groups, covariance, reg_covar=1e-6):
    """The variances of components that each have one of these groups, which are equally large."""
    found = np.array([group.astype(np.float64).var(axis=0) for group in groups]) + reg_covar
    axis = {"tied": 0, "spherical": 1}.get(covariance, ())
    return np.broadcast_to(found.mean(axis, keepdims=True), found.shape)


@pytest.mark.parametrize("apart", [50, -2e6])
def test_float32_rows_far_from_the_origin_have_the_right_variances(fit, covariance, apart):
    noise = np.random.default_rng(0).normal(size=(2, 500, 3))
    groups = (noise + np.reshape([1e6, 1e6 + apart], (2, 1, 1))).astype(np.float32)
    model = fit(np.vstack(groups), 2)
    order = model.labels[[0, -1]]
    np.testing.assert_allclose(variances(model)[order], of_groups(groups, covariance), 1e-11)
    np.testing.assert_allclose(model.means[order], groups.mean(axis=1, dtype=np.float64), 1e-15)


def test_random_shares_far_from_the_origin(fit, covariance):
    rows = X + 1e12
    model = fit(rows, 1, init="random-shares", max_iter=1)
    np.testing.assert_allclose(variances(model), of_groups([rows - 1e12], covariance), 1e-7)
    assert model.lower_bounds[0] == pytest.approx(model.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("scale", [1e-90, 1e-30, 1e30, 1e90])
def test_any_range(fit, scale):
    run = partial(fit, k=2, reg_covar=0, max_iter=3, tol=0)
    expected, model = run(X, init=X[:2]), run(X * scale, init=X[:2] * scale)
    np.testing.assert_allclose(model.covariances / scale**2, expected.covariances, 1e-8)
    np.testing.assert_array_equal(model.labels, expected.labels)


def test_one_row_far_beyond_the_rest_costs_them_no_digits(fit, covariance):
    model = fit(np.vstack([X, [[1e30] * 3]]), 2)
    expected = of_groups([X], covariance, 0)[0] * (300 / 301 if covariance == "tied" else 1)
    np.testing.assert_allclose(variances(model)[model.labels[0]], expected + 1e-6, 1e-10)


def test_weights_of_very_different_sizes(fit, covariance):
    groups = X[:150], X[150:] + 1e3
    weights = np.repeat([1e-20, 1e20], 150)
    model = fit(np.vstack(groups), 2, sample_weight=weights, init=[[0] * 3, [1e3] * 3])
    np.testing.assert_allclose(model.weights, [1e-40, 1], 1e-12)
    np.testing.assert_allclose(model.means, np.mean(groups, axis=1), 1e-10)


def test_a_weightless_row_changes_nothing(fit):
    rows, weights = np.vstack([X, [[1e50] * 3]]), np.append(np.ones(300), 0)
    model = fit(rows, 2, sample_weight=weights, init=X[:2])
    assert_same_mixture(model, fit(X, 2, init=X[:2]), labels=False)


def test_a_constant_column(fit, covariance):
    rows = np.insert(X, 1, 12345.678, axis=1).astype(np.float32)
    model = fit(rows, 2)
    assert (model.means[:, 1] == rows[0, 1]).all()
    if covariance != "spherical":
        assert (variances(model)[:, 1] == 1e-6).all()
        with pytest.raises(ValueError, match=r"covariance is singular.*raise reg_covar from 0"):
            fit(rows, 2, reg_covar=0)


def test_equal_rows(fit):
    rows = np.full((50, 3), 0.1, np.float32)
    with pytest.warns(RuntimeWarning, match="2 of the 3 components have no rows"):
        model = fit(rows, 3)
    assert sorted(model.weights) == [0, 0, 1]
    assert (variances(model) == 1e-6).all()
    assert model.log_likelihood == pytest.approx(-1.5 * np.log(2e-6 * np.pi))
    with pytest.raises(ValueError, match="reg_covar"):
        fit(rows, 1, reg_covar=0)


def test_more_columns_than_rows(fit, covariance):
    rows = blobs(12, 40, 1)
    rows[6:] += 20
    model = fit(rows, 2)
    order = model.labels[[0, -1]]
    np.testing.assert_array_equal(model.labels, order.repeat(6))
    expected = of_groups([rows[:6], rows[6:]], covariance)
    np.testing.assert_allclose(variances(model)[order], expected, 1e-9)
    if covariance in ("full", "tied"):
        with pytest.raises(ValueError, match="reg_covar"):
            fit(rows, 2, reg_covar=0)


def test_as_many_components_as_rows(fit):
    model = fit(X[:5], 5)
    np.testing.assert_array_equal(model.means[model.labels], X[:5])


def test_a_component_that_loses_all_its_rows(fit):
    with pytest.warns(RuntimeWarning, match="1 of the 3 components have no rows"):
        model = fit(X, 3, init=[*X[:2], [1e4] * 3], tol=1e-9, max_iter=1000)
    assert (model.weights[2], *model.means[2]) == (0, 1e4, 1e4, 1e4)
    assert np.isfinite(model.covariances).all()
    assert model.predict_proba([[1e4] * 3])[0, 2] == 0
    expected = fit(X, 2, init=X[:2], tol=1e-9, max_iter=1000)
    assert model.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-9)


def test_a_row_far_from_every_component_has_a_finite_log_density(fit):
    far = np.array([[1e3] * 3, [1e20] * 3, [-1e99] * 3])
    for scale in (1, 1e-90):
        model = fit(X * scale, 2, reg_covar=0)
        densities = model.score_samples(far)
        assert np.isfinite(densities).all()
        assert (np.diff(densities) <= 0).all()
        assert np.isfinite(model.score(far))
        np.testing.assert_allclose(model.predict_proba(far).sum(axis=1), 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_narrow_types_and_any_layout(fit, dtype):
    rows = blobs(200, 3, 2, dtype=dtype)
    run = partial(fit, k=2, init=rows[:2].astype(np.float64), max_iter=2)
    expected = run(rows.astype(np.float64))
    for layout in (rows, np.asfortranarray(rows), rows[::-1].copy()[::-1]):
        assert_same_mixture(run(layout), expected)
        np.testing.assert_array_equal(layout, rows)


def test_rows_whose_variance_is_below_a_given_reg_covar_get_a_warning(fit):
    rows = blobs(90, 3, 3) * 1e-5
    with pytest.warns(RuntimeWarning, match="reg_covar = 1e-06 is more than the variance of X"):
        fit(rows, 3)
    assert fit(rows, 3, scale="standard").sizes.all()
