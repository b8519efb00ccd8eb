import pickle

import numpy as np
import pytest
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpukm
from gpukm.models.mixture.gaussians import COVARIANCES
from tests.data import shards_of
from tests.mixtures import assert_same_mixture, stretched

X = stretched(300, 3, 3)
every_covariance = pytest.mark.parametrize("covariance", COVARIANCES)


@parametrize_with_checks([gpukm.GaussianMixture()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_takes_every_argument_of_scikit_learns_with_its_default():
    theirs = mixture.GaussianMixture().get_params()
    assert theirs.items() <= gpukm.GaussianMixture().get_params().items()


@every_covariance
def test_has_scikit_learns_attributes_and_answers(covariance):
    start = mixture.GaussianMixture(3, covariance_type=covariance, tol=1e9, random_state=0).fit(X)
    options = {f"{n}_init": getattr(start, f"{n}_") for n in ("weights", "means", "precisions")}
    ours, theirs = (
        each.GaussianMixture(3, covariance_type=covariance, **options).fit(X)
        for each in (gpukm, mixture)
    )
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-10)
    for name in ("predict", "fit_predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-8, 1e-10)
    assert [each.shape for each in ours.sample(7)] == [each.shape for each in theirs.sample(7)]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_each_start_on_files(init, tmp_path):
    model = gpukm.GaussianMixture(3, init_params=init, random_state=0)
    assert_same_mixture(model.fit(shards_of(X, tmp_path, 2)).result_, model.fit(X).result_)


@pytest.mark.parametrize(
    "given", [{"weights": [0.2, 0.8]}, {"means": X[:2]}, {"precisions": [4.0, 0.25]}], ids=list
)
def test_one_part_of_a_start_may_be_given(given):
    ((name, value),) = given.items()
    model = gpukm.GaussianMixture(2, covariance_type="spherical", max_iter=0)
    model.set_params(**{f"{name}_init": value}).fit(X)
    np.testing.assert_array_equal(getattr(model, f"{name}_"), value)


def test_a_warm_start_goes_on_to_the_same_bits():
    whole = gpukm.GaussianMixture(3, random_state=0).fit(X)
    warm = gpukm.GaussianMixture(3, random_state=0, max_iter=1, warm_start=True)
    for _ in range(whole.n_iter_ - 1):
        with pytest.warns(ConvergenceWarning, match="max_iter=1"):
            warm.fit(X)
    assert warm.fit(X).converged_
    assert warm.covariances_.tobytes() == whole.covariances_.tobytes()


def test_attributes_may_be_set_without_a_fit():
    fitted, model = gpukm.GaussianMixture(3, random_state=0).fit(X), gpukm.GaussianMixture(3)
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.weights_, model.means_ = fitted.weights_, fitted.means_
    model.precisions_cholesky_ = np.linalg.cholesky(fitted.precisions_)  # lower, not upper
    np.testing.assert_allclose(model.score_samples(X), fitted.score_samples(X))


def test_verbose_prints_at_its_interval(capsys):
    model = gpukm.GaussianMixture(3, verbose=1, verbose_interval=2, random_state=0).fit(X)
    assert capsys.readouterr().out.count("Iteration") == model.n_iter_ // 2 > 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("covariance_type", "banded"),
        ("init_params", "pca"),
        ("tol", "small"),
        ("reg_covar", -1),
        ("weights_init", [0.5, 0.6]),
        ("means_init", np.zeros((2, 4))),
        ("precisions_init", -np.array([np.eye(3)] * 2)),
        ("precisions_init", np.array([np.tri(3)] * 2)),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        gpukm.GaussianMixture(2).set_params(**{name: value}).fit(X)


@pytest.mark.parametrize("change", [{"n_components": 4}, {"covariance_type": "diag"}])
def test_a_warm_start_cannot_change_its_shape(change):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    model = gpukm.GaussianMixture(3, covariance_type="tied", warm_start=True, tol=1).fit(rows)
    with pytest.raises(ValueError, match="warm_start continues the last fit"):
        model.set_params(**change).fit(rows)
