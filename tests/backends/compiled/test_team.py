"""A kernel's own loop, which the pool's threads share without the GIL."""

import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from gpukm.backends.compiled import CompiledBackend
from gpukm.backends.protocol import Block

X = np.random.default_rng(0).normal(size=(3000, 5))


def test_loops_of_both_kinds_take_turns_and_come_from_several_threads(engine, twin):
    expected = twin.nearest(X, X[:40])

    def label(_):
        for _ in range(30):
            labels = engine.nearest(X, X[:40])
            assert sum(engine.map_spans(lambda span: span.stop - span.start, 100, 7)) == 100
            np.testing.assert_array_equal(labels, expected)

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(label, range(3)))


def test_helpers_that_went_idle_come_back(engine, twin):
    expected = engine.nearest(X, X[:40])
    time.sleep(0.1)
    np.testing.assert_array_equal(engine.nearest(X, X[:40]), expected)


def test_an_error_in_a_task_reaches_the_caller_and_spares_the_next_loop(engine, twin):
    search = engine.pair_search(False)
    search.keep(X)
    with pytest.raises(ValueError, match="wrong size"):
        search.find(X[:40], np.ones(5), X[:9], np.ones(9), 10**6)
    np.testing.assert_array_equal(engine.nearest(X, X[:40]), twin.nearest(X, X[:40]))


def test_no_task_runs_after_an_error_has_ended_its_loop(engine):
    """The tasks use the kernel's local variables, so none may run once it has returned."""
    rows = np.random.default_rng(0).random((400_000, 16), np.float32)
    assignment = engine.assignment(Block(rows), 40_000)

    def interrupt_once_begun():
        if assignment.labels.max() >= 0:
            raise KeyboardInterrupt

    engine.check_cancelled = interrupt_once_begun
    with pytest.raises(KeyboardInterrupt):
        assignment.relabel(rows[:40_000])
    at_return = assignment.labels.copy()
    time.sleep(0.1)
    assert at_return.min() < 0
    np.testing.assert_array_equal(assignment.labels, at_return)


def test_a_cancelled_fit_starts_no_loop(path):
    backend = CompiledBackend(path)
    backend.cancelled = True
    with pytest.raises(CancelledError):
        backend.proposals(np.arange(9), np.ones(9), 0, 0)


def test_many_threads_share_short_and_long_loops(path, twin):
    expected = twin.nearest(X, X[:40])
    with (backend := CompiledBackend(path, threads=32)).activate():
        for n in [3000, 100, 700, 3000, 40, 1500] * 5:
            np.testing.assert_array_equal(backend.nearest(X[:n], X[:40]), expected[:n])
