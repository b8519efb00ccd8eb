"""What the tests of Gaussian mixtures share."""

from itertools import pairwise

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import MomentFormat, Moments
from gpukm.backends.protocol import Block
from gpukm.data.inputs import on_host
from gpukm.models.mixture import gaussians


def stretched(n, d, k, *, seed=0, dtype=np.float64):
    """Blobs that overlap, each with a covariance of its own."""
    random = np.random.default_rng(seed)
    labels, maps = random.integers(0, k, n), np.eye(d) + random.normal(0, 0.5 / d**0.5, (k, d, d))
    noise = np.einsum("na,nab->nb", random.normal(size=(n, d)), maps[labels])
    return (noise + random.normal(0, 4 / d**0.5, (k, d))[labels]).astype(dtype)


def components_at(means, covariance, random, deviation=1.0):
    """With random weights, and covariances of about this deviation."""
    (k, d), weights = means.shape, random.random(len(means)) + 0.01
    shape = gaussians.matrix_shape(covariance, k, d)
    factors = random.uniform(0.5, 2, shape)
    if covariance in ("full", "tied"):
        factors = factors * np.eye(d) + np.triu(random.normal(0, d**-0.5, shape), 1)
    means = means.astype(np.float64)
    return gaussians.components_of(covariance, weights / weights.sum(), means, factors / deviation)


def on_a_ridge(covariance):
    """Rows far along a narrow ridge, where float32 cannot tell how far off it they are."""
    random = np.random.default_rng(0)
    rows = random.normal(0, 1e9, (60, 1)) + random.normal(0, 5, (60, 2))
    widths = np.ones(1) if covariance == "tied" else np.geomspace(1, 30, 5)
    factors = np.array([[[1e-9, -1 / width], [0, 1 / width]] for width in widths])
    return rows, Components(np.full(5, 0.2), np.arange(5.0)[:, None] * [3, 0], factors)


def operations(backend, rows, weights, components, format=None):
    """The results of each of the backend's operations, on the host."""
    format = format or MomentFormat(2.0**20, 0.0, 2, 45)
    block = Block(backend.to_device(rows), None if weights is None else backend.to_device(weights))
    found = backend.posterior(block.rows, components)
    results = found._asdict() | {
        "responsibilities": backend.responsibilities(block.rows, components)
    }
    soft, hard = (Moments.zeros(backend, components.shape, format, components.means) for _ in "12")
    results["log_densities again"] = backend.add_moments(block, components, soft)
    backend.add_labelled_moments(block, found.labels, None, hard)
    backend.add_labelled_moments(block, found.labels, found.probabilities, hard)
    results = {name: backend.to_host(array) for name, array in results.items()}
    for name, moments in [("soft", soft), ("hard", hard)]:
        for which in ("firsts", "seconds"):
            limbs = backend.to_host(getattr(moments, which))
            results[f"{name} {which}"] = _carried(limbs, format.limb_bits)
    return results


def _carried(limbs, limb_bits):
    """The same sums in the one form in which every limb but the highest is in [0, 2**limb_bits)."""
    limbs = limbs.copy()
    for low, high in pairwise(limbs):
        high += low >> limb_bits
        low &= (1 << limb_bits) - 1
    return limbs


def assert_same_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name)
        assert found[name].astype(array.dtype).tobytes() == array.tobytes(), name


def assert_same_mixture(found, expected, labels=True):
    def arrays(model):
        own = {name: getattr(model, name) for name in ("weights", "means", "covariances")}
        return own | ({"labels": on_host(model.labels, "labels")} if labels else {})

    assert_same_arrays(arrays(found), arrays(expected))
    for name in ("log_likelihood", "lower_bounds", "n_iter", "converged"):
        assert getattr(found, name) == getattr(expected, name), name
