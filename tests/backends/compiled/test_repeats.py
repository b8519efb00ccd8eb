"""Centres that repeat one another, as equal rows give, cost nothing and change no label."""

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack, random_array

from gpukm.backends.numpy import NumpyBackend, reference
from gpukm.backends.protocol import Block
from tests import oracles
from tests.backends.compiled.test_pruning import LAYOUTS, follow
from tests.data import blobs


@pytest.mark.parametrize(("d", "form"), [(4, np.array), (32, np.array), (40, csr_array)])
def test_equal_rows_are_not_rechecked(engine, d, form):
    n, k = 5000, 200
    assignment = engine.assignment(Block(form(np.full((n, d), 0.3, np.float32))), k, prune=True)
    assignment.relabel(np.full((k, d), 0.3, np.float32))
    assert not assignment.labels.any()
    assert not assignment.margins().any()
    assert assignment.pair_counts.rechecked == 0
    assert assignment.pair_counts.screened <= n * (64 + k * (d == 4))


def test_nor_in_plain_numpy(monkeypatch):
    pairs, of_pairs = [], reference.Reference.of_pairs
    monkeypatch.setattr(
        reference.Reference, "of_pairs", lambda *given: pairs.extend(given[1]) or of_pairs(*given)
    )
    rows = np.eye(3, dtype=np.float32)[np.arange(300) % 3]
    assert NumpyBackend().nearest(rows, rows[:90]).tolist() == [0, 1, 2] * 100
    assert not pairs


@pytest.mark.parametrize(("d", "k"), LAYOUTS)
def test_bounds_hold_as_repeats_come_and_go(engine, d, k):
    X, random = blobs(24, d, 4), np.random.default_rng(0)
    repeats = X[random.integers(0, 2, k)]
    one_apart = repeats.copy()
    one_apart[-1] += 0.01
    apart = (repeats + random.normal(0, 0.01, repeats.shape)).astype(np.float32)
    follow(engine, X, [repeats, repeats, one_apart, apart, repeats, repeats[::-1], apart], k)


def test_cancelling_sparse_rows_are_seldom_rechecked(engine):
    words = random_array((300, 500), density=0.05, rng=0)
    X = hstack([np.full((300, 1), 1e8), words], format="csr")
    centers = X[:40].toarray()
    assignment = engine.assignment(Block(X), 40, prune=True)
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X.toarray(), centers))
    assert assignment.pair_counts.rechecked <= 10
