"""A fitted mixture: its units, its samples, its file and its pictures."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import gpukm
from gpukm.models.mixture.gaussians import COVARIANCES, squared
from gpukm.plot.overview import overview
from tests.data import with_gaps
from tests.mixtures import assert_same_mixture, stretched

X = stretched(400, 3, 2) * [1, 100, 0.1] + [0, 5000, 0]
fit = partial(gpukm.fit, k=2, method="mixture", random_state=0, max_iter=5)
every_covariance = pytest.mark.parametrize("covariance", COVARIANCES)
scaled_or_not = pytest.mark.parametrize("scale", [None, "standard"])


def matrices(model):
    """k x d x d."""
    (k, d), given = model.means.shape, model.covariances
    is_whole = model.covariance in ("full", "tied")
    return np.broadcast_to(given if is_whole else given.reshape(k, 1, -1) * np.eye(d), (k, d, d))


@every_covariance
@scaled_or_not
def test_parameters_densities_and_samples_are_in_the_units_of_x(covariance, scale):
    model = fit(X, covariance=covariance, scale=scale)
    parts = list(zip(model.weights, model.means, matrices(model), strict=True))
    levels = [np.log(weight) + multivariate_normal(*own).logpdf(X) for weight, *own in parts]
    np.testing.assert_allclose(model.score_samples(X), logsumexp(levels, axis=0), 1e-9)
    assert model.log_likelihood == pytest.approx(model.score_samples(X).mean(), rel=1e-12)
    np.testing.assert_array_equal(model.probability(X), model.predict_proba(X).max(axis=1))

    rows, labels = model.sample(20_000, random_state=0)
    for index, (weight, mean, matrix) in enumerate(parts):
        white = np.linalg.solve(np.linalg.cholesky(matrix), (rows[labels == index] - mean).T)
        assert white.shape[1] / len(rows) == pytest.approx(weight, abs=0.02)
        np.testing.assert_allclose(white @ white.T / white.shape[1], np.eye(3), atol=0.08)


@pytest.mark.parametrize("triangle", [np.triu, np.tril])
def test_precisions_are_summed_in_the_order_of_the_columns(triangle):
    factors = triangle(np.random.default_rng(0).normal(size=(30, 50, 50)))
    expected = sum(column[:, :, None] * column[:, None] for column in factors.T.swapaxes(1, 2))
    np.testing.assert_array_equal(squared("full", factors), expected)
    np.testing.assert_array_equal(squared("tied", factors[0]), expected[0])


def test_dropped_rows_and_named_columns():
    frame = pd.DataFrame(with_gaps(X), columns=list("abc"))
    model, kept = fit(frame, missing="drop"), frame.notna().all(axis=1).to_numpy()
    expected = fit(X[kept])
    assert_same_mixture(model, expected, labels=False)
    np.testing.assert_array_equal(model.labels >= 0, kept)
    shares = model.predict_proba(frame[list("cab")])
    np.testing.assert_array_equal(shares[kept], expected.predict_proba(X[kept]))
    assert np.isnan(shares[~kept]).all()
    assert model.bic(frame) == expected.bic(X[kept])


def test_wrong_rows_and_edits_are_refused():
    model = fit(X)
    with pytest.raises(ValueError, match="2 columns"):
        model.score_samples(X[:, :2])
    with pytest.raises(ValueError, match="row 0 of X has NaN"):
        model.predict_proba([[0, np.nan, 0]])
    with pytest.raises(ValueError, match="read-only"):
        model.means[0] = 0


@every_covariance
@scaled_or_not
def test_a_file_and_a_pickle_bring_it_back_whole(covariance, scale, tmp_path):
    model = fit(X, covariance=covariance, scale=scale)
    model.save(tmp_path / "model")
    for again in (gpukm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(again) is gpukm.Mixture
        assert_same_mixture(again, model)
        np.testing.assert_array_equal(again.score_samples(X), model.score_samples(X))
    model.save(tmp_path / "model", labels=False)
    small = gpukm.load(tmp_path / "model")
    assert small.labels is None
    np.testing.assert_array_equal(small.sizes, model.sizes)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("covariance", "diag", "covariances should have the shape"),
        ("covariance", "banded", "covariance must be one of"),
        ("n_iter", 99, "n_iter is 99"),
        ("columns", ["a"], "names 1 columns"),
        ("weights", np.ones(2), "must add up to 1"),
        ("means", np.full((2, 3), np.nan), "must be finite"),
        ("means", np.zeros(6), "not a table"),
        ("covariances", np.ones((2, 3, 3)), "positive definite"),
        ("labels", np.full(400, 2, np.int32), "labels are not all between"),
    ],
)
def test_a_file_whose_parts_disagree_is_named(name, value, message, tmp_path):
    fit(X).save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        members = dict(archive)
    header = json.loads(members["header"].tobytes())
    (members if name in members else header)[name] = value
    np.savez(path, **members | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match=rf"model\.npz.*{message}"):
        gpukm.load(path)


@every_covariance
def test_ellipses_lie_at_one_and_two_deviations(covariance):
    model = fit(X[:, :2], covariance=covariance)
    ellipses = gpukm.plot.ellipses(model, X[:, :2], figure=Figure()).axes[0].patches
    found = []
    for ellipse in ellipses:
        (index,) = np.flatnonzero(np.isclose(model.means, ellipse.center).all(axis=1))
        rim = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - ellipse.center
        found.append(np.einsum("na,ab,nb->n", rim, np.linalg.inv(matrices(model)[index]), rim))
    np.testing.assert_allclose(found, np.repeat([[1], [4], [1], [4]], 3, axis=1))


@pytest.mark.parametrize(("d", "ellipses", "bars"), [(1, 0, 4), (3, 4, 0)])
def test_the_overview_at_other_widths(d, ellipses, bars):
    model = fit(X[:, :d])
    clusters, likelihood = overview(model, X[:, :d], None).axes
    assert (len(clusters.patches), len(clusters.lines)) == (ellipses, bars)
    assert list(likelihood.lines[0].get_ydata()) == [*model.lower_bounds, model.log_likelihood]
