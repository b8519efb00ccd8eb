"""Rows keep their digits beside one that is up to 1e200 times as large."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import silhouette_samples

import gpukm
from gpukm.backends import fixed_point
from tests.data import blobs
from tests.oracles import assert_same_bits

NEAR = np.random.default_rng(0).normal(size=(40, 2)) + 12 * (np.arange(40)[:, None] % 2)
RANGES = [(1, 1e50), (1, -1e100), (2.0**-320, 1e100), (2.0**-320, 1)]


def exact_means(rows, weights):
    """Of the even and of the odd rows. A weighted value is rounded once, as float64."""
    return [
        [float(sum(map(Fraction, column * own)) / sum(map(Fraction, own))) for column in part.T]
        for part, own in ((rows[::2], weights[::2]), (rows[1::2], weights[1::2]))
    ]


@pytest.mark.parametrize("method", ["lloyd", "fekm", "project"])
@pytest.mark.parametrize(("scale", "far"), RANGES)
def test_centres_are_the_exact_means(method, scale, far):
    X = np.vstack([NEAR * scale, [far, far]])
    result = gpukm.fit(X, 3, method=method, init=X[[0, 1, -1]], random_state=0, backend="numpy")
    expected = [*exact_means(X[:-1], np.ones(40)), X[-1]]
    np.testing.assert_array_max_ulp(result.centers, np.array(expected), 1)


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_the_widest_values_with_the_widest_weights(backend, kind):
    X = np.vstack([NEAR * 2.0**-320, [1e100, 1e100]])
    lightest = 1e-50 if backend == "numpy" else 1e-40  # the emulator has no subnormal float64
    weights = np.append(lightest * (1 + np.arange(40) % 3), 1e50)
    options = {"init": X[[0, 1, -1]], "sample_weight": weights}
    result = gpukm.fit(kind(X), 3, backend=backend, **options)
    np.testing.assert_array_max_ulp(result.centers[:2], np.array(exact_means(X[:-1], weights[:-1])))
    assert_same_bits(result, gpukm.fit(kind(X), 3, backend="numpy", **options))


@pytest.mark.parametrize(("scale", "far"), RANGES)
def test_mini_batches_give_what_they_do_beside_a_nearer_row(scale, far):
    def centers(rows):
        model = gpukm.MiniBatchKMeans(3, init=rows[[0, 1, -1]], max_iter=2, random_state=0)
        return (
            model.set_params(max_no_improvement=None).fit(rows).partial_fit(rows).cluster_centers_
        )

    expected = centers(np.vstack([NEAR, [1e3, 1e3]]))[:2] * scale
    np.testing.assert_allclose(centers(np.vstack([NEAR * scale, [far, far]]))[:2], expected, 1e-14)


@pytest.mark.parametrize("method", ["lloyd", "medians"])
@pytest.mark.parametrize(("far", "dtype"), [(1e100, np.float64), (1e38, np.float32)])
def test_improve_still_finds_the_least_useful_centres(method, far, dtype):
    def inertia(place):
        X = np.vstack([blobs(300, 2, 12, spread=0.1, dtype=dtype), [[place, 0]]], dtype=dtype)
        start = X[[*X[:, 0].argsort()[:12], -1]]
        return gpukm.fit(X, 13, method=method, init=start, improve=True, random_state=0).inertia

    assert inertia(far) == pytest.approx(inertia(1e4))


@pytest.mark.parametrize(("scale", "far"), RANGES)
def test_the_silhouette_sees_the_near_rows(backend, scale, far):
    X = np.vstack([NEAR * scale, [far, far]])
    choice = gpukm.choose_k(X, [3], random_state=0, backend=backend)
    expected = silhouette_samples(NEAR, np.arange(40) % 2).sum() / 41  # a lone row scores 0
    assert choice.silhouette[3] == pytest.approx(expected)


def test_a_checkpoint_whose_sums_have_ten_limbs_still_resumes(monkeypatch, tmp_path):
    X = np.vstack([NEAR, [1e-300, 0]])
    options = {"method": "minibatch", "init": X[:2], "tol": 0, "max_iter": 8, "random_state": 0}
    with monkeypatch.context() as patch:
        patch.setattr(fixed_point, "LEAST_EXACT", 1)  # as the first release summed
        expected = gpukm.fit(X, 2, **options)
        options["checkpoint"] = tmp_path / "fit"
        gpukm.fit(X, 2, callback=lambda step: step.number == 6, **options)
    assert len(np.load(tmp_path / "fit")["0.sums"]) == 10
    assert_same_bits(gpukm.fit(X, 2, **options), expected)
