"""The NumPy backend's low-rank screen changes the time, and never a label."""

import numpy as np
import pytest

from gpukm.backends.numpy import NumpyBackend, subspace
from gpukm.backends.protocol import Block
from tests import oracles
from tests.data import some_rows

N, D = 1100, 576


@pytest.fixture(autouse=True)
def for_few_rows(monkeypatch):
    monkeypatch.setattr(subspace, "_LEAST_ROWS", 0)


def low_rank(noise):
    random = np.random.default_rng(0)
    flat = random.normal(size=(N, 12)) @ random.normal(size=(12, D))
    return flat + noise * random.normal(size=(N, D))


def follow(X, centers, steps):
    """Checks the labels as the centres drift, and tells whether the screen was in use."""
    random, engine = np.random.default_rng(1), NumpyBackend()
    with engine.activate():
        assignment = engine.assignment(Block(X), len(centers), prune=True)
        for step in steps:
            centers = (centers + step * random.normal(size=centers.shape)).astype(centers.dtype)
            assignment.relabel(centers)
            np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    return assignment._subspace is not None


@pytest.mark.parametrize("k", [60, 150])
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("f4", 1, 0), ("f8", 1, 0), ("u1", 8, 128), ("f4", 1e30, 0), ("f4", 1e-30, 0), ("f4", 1, 1e4)],
)
def test_labels_stay_exact_as_the_centres_leave_the_subspace(k, dtype, scale, offset):
    X = low_rank(0.1) * scale + offset
    X = (X.clip(0, 255) if dtype == "u1" else X).astype(dtype)
    steps = np.array([0, 0.03, 0, 0.001, 0.3, 0.01, 1, 0.01, 0.01, 0.01]) * scale
    assert follow(X, some_rows(X, k), steps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [60, 150])
def test_near_ties_and_outliers(dtype, k):
    X, random = low_rank(0.05).astype(dtype), np.random.default_rng(2)
    centers = some_rows(X, k)
    others = oracles.nearest(centers[: k // 2], centers[k // 2 :]) + k // 2
    lean = 0.5 + random.integers(-4, 5, (k // 2, 1)) * np.finfo(dtype).eps
    X[: k // 2] = lean * centers[: k // 2] + (1 - lean) * centers[others]
    X[-2:] *= np.array([[1e6], [1e30]], dtype)
    centers[-1] = X[-1]
    assert follow(X, centers, [0] * 12)


def test_the_part_outside_the_subspace_can_decide():
    X = low_rank(0).astype(np.float32)
    centers, engine = some_rows(X, 150), NumpyBackend()
    outside = np.random.default_rng(3).normal(0, 0.1, D).astype(np.float32)
    X[14], centers[1] = centers[0] + outside, centers[0]  # a row that the sample passes over
    with engine.activate():
        assignment = engine.assignment(Block(X), 150, prune=True)
        for _ in range(3):
            assignment.relabel(centers)
        assert assignment._subspace is not None
        centers[1] += 1.99 * outside  # just nearer than centre 0, and only by what lies outside
        assignment.relabel(centers)
    assert assignment.labels[14] == 1


@pytest.mark.parametrize("noise", [0.05, 3])
def test_a_single_labelling_uses_it_if_a_trial_says_so(noise, monkeypatch):
    monkeypatch.setattr(subspace, "_LEAST_SINGLE_WORK", 0)
    X, engine = low_rank(noise).astype(np.float32), NumpyBackend()
    centers = some_rows(X, 200)
    with engine.activate():
        assignment = engine.assignment(Block(X), 200)
        assignment.relabel(centers)
    assert (assignment._subspace is not None) == (noise < 1)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))


def test_it_is_not_used_on_shapeless_rows():
    X = np.random.default_rng(0).normal(size=(N, D)).astype(np.float32)
    assert not follow(X, some_rows(X, 60), [0, 0.1, 0.1])
