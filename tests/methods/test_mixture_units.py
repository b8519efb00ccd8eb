"""A mixture's defaults follow the units of the data."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import mixture
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import gpukm
from gpukm.models.mixture.gaussians import COVARIANCES
from tests.mixtures import assert_same_mixture

TRUTH = np.arange(400) % 2
X = np.random.default_rng(0).normal(size=(400, 3)) + np.outer(TRUTH, [8, 0, 0])

fit = partial(gpukm.fit, k=2, method="mixture", random_state=0)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("unit", [1e-4, 3.7e-30, 1e12])
def test_other_units_give_the_same_fit_in_those_units(covariance, unit):
    rows = np.column_stack([X, np.full(400, 7), X[:, 1] - X[:, 2]])  # flat in two directions
    expected, model = (fit(each, covariance=covariance) for each in (rows, rows * unit))
    np.testing.assert_array_equal(model.labels, expected.labels)
    np.testing.assert_allclose(model.means / unit, expected.means, 1e-7)
    np.testing.assert_allclose(model.covariances / unit**2, expected.covariances, 1e-7, 1e-14)
    volume = 5 * np.log(unit)
    assert model.log_likelihood + volume == pytest.approx(expected.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
@pytest.mark.parametrize("units", [[1e-4, 1, 1], [1, 1e6, 1e-6], [1e-3, 1e-2, 1e-2]], ids=str)
def test_each_column_may_have_its_own_unit(covariance, units):
    expected, model = (fit(each, covariance=covariance) for each in (X, X * units))
    assert adjusted_rand_score(model.labels, TRUTH) == 1
    found, plain = (each._gaussians.variances[each.labels[:2]] for each in (model, expected))
    np.testing.assert_allclose(found / np.square(units), plain, 1e-4)


def test_a_column_of_flags_does_not_take_over():
    flags = np.random.default_rng(1).integers(0, 2, 400)
    assert adjusted_rand_score(fit(np.c_[X * [1e3, 1e3, 1], flags]).labels, TRUTH) == 1


def test_many_far_groups_keep_their_variances():
    labels = np.arange(4000) % 40
    rows = np.random.default_rng(0).normal(size=(4000, 2)) + 1e5 * labels[:, None]
    model = fit(rows, k=40, covariance="diag", init=rows[:40])
    expected = [rows[labels == label].var(axis=0) for label in range(40)]
    np.testing.assert_allclose(model.covariances, expected, 1e-5)
    assert fit(rows[:, [0, 0, 1]] * [1, 3, 1], k=1).sizes == [4000]  # collinear, and not singular


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_neither_an_outlier_nor_a_far_origin_raises_the_regulariser(covariance):
    for rows in np.vstack([X, [[1e30] * 3]]), np.vstack([X, X + 1e7]) + 1e9:
        model = fit(rows, covariance=covariance)
        found = model._gaussians.variances[model.labels[0]]
        np.testing.assert_allclose(found, X.var(axis=0), 1e-5)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("value", [0, 1e-20, 3e20])
def test_equal_rows_and_single_rows(covariance, value):
    assert (fit(np.full((9, 2), value), k=1, covariance=covariance).means == value).all()
    rows = X[:5] * (value or 1)
    model = fit(rows, k=5, covariance=covariance)
    np.testing.assert_array_equal(model.means[model.labels], rows)


def test_a_column_that_few_rows_use_has_its_own_scale():
    rows = np.tile(np.c_[X, np.zeros(400)], (20, 1))
    rows[5, 3] = 1e-9
    model = fit(rows, k=1, covariance="diag")
    assert model.covariances[0, 3] == pytest.approx(rows[:, 3].var(), rel=3e-3, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_in_a_constant_column_is_no_structure(dtype):
    shares = np.random.default_rng(0).dirichlet(np.ones(7), 400).astype(dtype)
    model = fit(np.c_[X.astype(dtype), shares.sum(axis=1)], covariance="diag")
    assert len(np.unique(shares.sum(axis=1))) > 1
    assert (model.covariances[:, 3] > 1e-7).all()


def test_a_given_regulariser_is_used_as_it_is():
    rows = np.c_[X * 0.01, np.zeros(400)]
    assert (fit(rows, covariance="diag", reg_covar=3e-7).covariances[:, 3] == 3e-7).all()
    estimator = gpukm.GaussianMixture(covariance_type="diag", reg_covar=1e-6).fit(rows * 1e-4)
    assert estimator.covariances_[0, 3] == 1e-6


@pytest.mark.parametrize("units", [1e-4, [1e-4, 1, 1]], ids=str)
def test_the_estimators_default_gives_way_where_it_would_swamp(units):
    estimator = clone(pickle.loads(pickle.dumps(gpukm.GaussianMixture(2, random_state=0))))
    assert estimator.reg_covar == mixture.GaussianMixture().reg_covar
    assert_same_mixture(estimator.fit(X * units).result_, fit(X * units))
    assert_same_mixture(estimator.fit(X).result_, fit(X, reg_covar=1e-6))


def test_choose_k_in_small_units():
    choose = partial(gpukm.choose_k, ks=[1, 2, 3], criterion="bic", random_state=0, improve=False)
    expected, found = choose(X), choose(X * 1e-4)
    assert found.best_k == expected.best_k == 2
    assert found.inertia[2] == pytest.approx(expected.inertia[2] * 1e-8, rel=1e-6, abs=0)


def test_mixed_units_have_the_same_bits_anywhere(backend):
    rows = (X[:40] * [1e-4, 1, 1]).astype(np.float32)
    run = partial(fit, covariance="diag", max_iter=1)
    assert_same_mixture(run(np.array_split(rows, 3), backend=backend), run(rows, backend="numpy"))


def test_mixed_units_resume_from_any_iteration(tmp_path):
    run = partial(fit, X * [1e-4, 1, 1], max_iter=2, tol=0)
    for last in range(1, 5):
        calls = iter(range(1, 9))
        run(checkpoint=tmp_path / str(last), callback=lambda _, c=calls, n=last: next(c) == n)
        assert_same_mixture(run(checkpoint=tmp_path / str(last)), run())


def test_a_sample_that_no_array_holds_is_refused():
    for model in fit(X), gpukm.GaussianMixture(2).fit(X):
        for n in 2**62, 2**63, 10**30:
            with pytest.raises(ValueError, match="no array can hold"):
                model.sample(n)
        with pytest.raises(MemoryError, match="draw fewer rows"):
            model.sample(2**50)
