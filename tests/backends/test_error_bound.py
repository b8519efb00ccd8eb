"""Rows built so that every rounding of a screen favours the wrong centre.

The emulator's tensor cores truncate as they add, and its float32 flushes to zero.
"""

import numpy as np
import pytest

from gpukm.backends.protocol import center_dtype
from tests import oracles
from tests.backends.test_labels import labels_of


def mirrored(rows):
    """Every other row negated, so that centring moves nothing and the built roundings stay."""
    return np.stack([rows, -rows], axis=1).reshape(-1, rows.shape[1])


def check(engine, X, centers, dtype=np.float32):
    X, centers = X.astype(dtype), centers.astype(center_dtype(dtype))
    expected = oracles.nearest(X, centers)
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(labels_of(engine, X, centers), expected)


@pytest.mark.parametrize("d", [16, 256])
@pytest.mark.parametrize("rounded", ["rows", "centers", "both"])
def test_every_entry_rounds_towards_the_farther_centre(engine, d, rounded):
    almost_half = 2.0**-11 * 0.99  # of float16's step at 1
    sides = np.resize([1, -1], d)
    centers = np.array([1 + 0.5 * sides, 1 - 0.5 * sides]) + 0.5
    if rounded != "rows":
        centers[0] += almost_half * sides
    X = np.tile(1.5 + almost_half * sides * (rounded != "centers"), (32, 1))
    X[:, 0] -= np.linspace(-3, 3, 32) * d * almost_half  # sweeps across the true boundary
    check(engine, mirrored(X), centers)


@pytest.mark.parametrize("d", [64, 2048])
@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 25), (np.float32, 25), (np.float64, 54)])
def test_small_terms_that_accumulation_drops_decide(engine, d, dtype, bits):
    small = 2.0 ** -(bits // 2 + 1)
    X, centers = np.full((32, d), small), np.full((2, d), small)
    centers[1] *= -1
    X[:, :2], centers[:, :2] = [1, 0], [[1, -small], [1, small]]
    X[:, 1] = np.linspace(0, 2, 32) * d * small
    check(engine, mirrored(X), centers, dtype)


@pytest.mark.parametrize("d", [4, 32])
@pytest.mark.parametrize("tiny", [2.0**-22, 2.0**-70, 2.0**-135])
def test_rows_that_underflow_beside_the_usual_ones(engine, d, tiny):
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(32, d)), random.normal(size=(6, d))
    X[20:] *= tiny
    centers[2:] *= tiny
    check(engine, mirrored(X), centers)


@pytest.mark.parametrize("d", [4, 32])
@pytest.mark.parametrize("huge", [2.0**13, 2.0**50, 2.0**120])
def test_rows_and_centres_that_overflow(engine, d, huge):
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(32, d)), random.normal(size=(6, d))
    X[26:] *= huge
    centers[3:] *= huge
    check(engine, mirrored(X), centers)
