"""Labels are exact through every screen, and only because of the recheck."""

from importlib import import_module

import numpy as np
import pytest

import gpukm
from gpukm.backends import select_backend
from gpukm.backends.protocol import Block
from tests import oracles
from tests.data import blobs, near_ties, some_rows

# On CUDA these go through direct differences and tensor cores.
SCREENS = [(5, np.float32), (40, np.float32), (40, np.float64)]


def labels_of(engine, X, centers):
    return engine.to_host(engine.nearest(engine.to_device(X), engine.to_device(centers)))


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (1, 1, 1, np.float32),
        (1030, 3, 7, np.uint8),
        (77, 8, 77, np.float64),
        (65, 9, 1, np.float32),
        (63, 15, 7, np.float32),
        (130, 65, 17, np.float32),
        (70, 321, 7, np.float32),
        (150, 17, 131, np.float32),
        (100, 48, 7, np.uint8),
        (100, 17, 7, np.uint8),
        (100, 72, 7, np.float16),
        (100, 33, 7, np.float64),
    ],
)
def test_awkward_shapes(engine, n, d, k, dtype):
    X = blobs(n, d, 5, dtype=dtype)
    centers = some_rows(X, k) * np.float32(1.01)
    np.testing.assert_array_equal(labels_of(engine, X, centers), oracles.nearest(X, centers))


@pytest.mark.parametrize(("d", "dtype"), SCREENS)
def test_near_ties(engine, d, dtype):
    X, centers = near_ties(300, d, 6, dtype=dtype)
    np.testing.assert_array_equal(labels_of(engine, X, centers), oracles.nearest(X, centers))


@pytest.mark.parametrize(("d", "dtype"), SCREENS)
def test_near_ties_go_wrong_without_the_recheck(cuda, d, dtype, monkeypatch):
    X, centers = near_ties(300, d, 6, dtype=dtype)
    engine = select_backend(cuda, None, None)
    with engine.activate():
        labels_of(engine, X, centers)  # the tensor cores' trial
        assignment = import_module("gpukm.backends.cuda.assignment").CudaAssignment
        monkeypatch.setattr(assignment, "_recheck", lambda *_: [])
        assert (labels_of(engine, X, centers) != oracles.nearest(X, centers)).sum() > 10


@pytest.mark.parametrize(("d", "dtype"), SCREENS)
def test_ties_among_many_centres_go_to_the_lowest(engine, d, dtype):
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (100, d)).astype(dtype)
    centers = random.integers(0, 2, (2, d)).astype(dtype)[random.integers(0, 2, 16)]
    np.testing.assert_array_equal(labels_of(engine, X, centers), oracles.nearest(X, centers))


@pytest.mark.parametrize(("d", "dtype"), SCREENS)
def test_pruned_labels_stay_exact_as_centres_drift(engine, d, dtype):
    random = np.random.default_rng(0)
    X = blobs(300, d, 4, dtype=dtype)
    centers = some_rows(X, 12)
    assignment = engine.assignment(Block(engine.to_device(X)), 12, prune=True)
    for step in [0.001, 0.01, 0.1, 0, 0.03, 2, 0.01, 0.01, 0.01, 0.01, 0.1]:
        centers = (centers + step * random.normal(size=centers.shape)).astype(dtype)
        assignment.relabel(engine.to_device(centers))
        labels = engine.to_host(assignment.labels)
        np.testing.assert_array_equal(labels, oracles.nearest(X, centers))


def test_thousands_of_centres():
    X, centers = near_ties(500, 5, 2100)
    model = gpukm.fit(centers, 2100, init=centers, backend="numpy")
    np.testing.assert_array_equal(model.predict(X), oracles.nearest(X, centers))
