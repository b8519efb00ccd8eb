"""`fit_batch` gives each problem the bits of its own fit."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from tests.data import blobs, sparse_rows
from tests.oracles import assert_same_bits


def check(Xs, k, backend, **options):
    results = gpukm.fit_batch(Xs, k, backend=backend, **options)
    assert len(results) == len(Xs)
    for result, X in zip(results, Xs, strict=True):
        assert_same_bits(result, gpukm.fit(X, k, backend="numpy", **options))
    return results


@pytest.mark.parametrize("d", [3, 24])
def test_problems_that_end_at_different_times(backend, d):
    Xs = [blobs(150 + 400 * seed, d, 4, seed=seed, spread=3 * seed + 0.1) for seed in range(3)]
    results = check(Xs, 4, backend, init="random", random_state=0, max_iter=18)
    assert len({result.n_iter for result in results}) > 1


def test_problems_of_every_kind_together(backend):
    Xs = [
        *(blobs(90, 20, 3, dtype=kind) for kind in (np.float64, np.uint8, np.uint8)),
        *(csr_array(sparse_rows(90, 20, 3, seed=seed)) for seed in range(2)),
        blobs(90, 2, 3) * np.float32(1e-20),
    ]
    check(Xs, 5, backend, init="random", random_state=1, max_iter=3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "n_init": 2},
        {"improve": True},
        *({"method": name} for name in ("minibatch", "medians", "medoids", "fekm", "balanced")),
    ],
    ids=str,
)
def test_one_array_of_three_axes(options):
    check(blobs(1000, 6, 9).reshape(5, 200, 6), 6, "numpy", random_state=3, **options)


def test_each_problem_may_have_its_own_k_start_and_weights(backend):
    Xs, weights = [blobs(80, 2, 3), blobs(50, 5, 3)], [None, np.arange(50) % 3]
    starts = [np.vstack([Xs[0][:2], [99, 99]]), Xs[1][:4]]  # the first leaves a cluster empty
    results = gpukm.fit_batch(Xs, [3, 4], init=starts, sample_weight=weights, backend=backend)
    for result, X, start, own in zip(results, Xs, starts, weights, strict=True):
        expected = gpukm.fit(X, len(start), init=start, sample_weight=own, backend="numpy")
        assert_same_bits(result, expected)


def test_a_generator_seeds_the_problems_in_turn():
    X, random = blobs(200, 4, 20), np.random.default_rng(5)
    results = gpukm.fit_batch([X] * 4, 9, random_state=np.random.default_rng(5))
    assert len({result.inertia for result in results}) > 1
    for result in results:
        assert_same_bits(result, gpukm.fit(X, 9, random_state=random))


def test_an_array_on_a_gpu(cuda):
    import cupy

    Xs = blobs(300, 4, 5).reshape(3, 100, 4)
    results = gpukm.fit_batch(cupy.asarray(Xs), 4, init=cupy.asarray(Xs[:, :4].copy()), max_iter=4)
    for result, X in zip(results, Xs, strict=True):
        expected = gpukm.fit(X, 4, init=X[:4], max_iter=4, backend="numpy")
        np.testing.assert_array_equal(result.centers.get(), expected.centers)


@pytest.mark.emulator
def test_more_iterations_take_as_many_launches_for_many_problems_as_for_one(emulator):
    def launches(Xs, max_iter):
        emulator.reset_counts()
        results = gpukm.fit_batch(Xs, 6, init="random", random_state=1, tol=0, max_iter=max_iter)
        assert {result.n_iter for result in results} == {max_iter}
        return Counter(emulator.launches)

    Xs = [np.random.default_rng(0).random((n, 2), np.float32) + 1 for n in (900, 1100, 1300)]
    assert (launches(Xs, 9) - launches(Xs, 8)).total() == 8 * 11


def test_ctrl_c_while_the_threads_start_ends_those_that_have(cuda, monkeypatch):
    submit, lockstep = (
        ThreadPoolExecutor.submit,
        import_module("gpukm.backends.cuda.batch")._Lockstep,
    )
    iterate, waits = lockstep.iterate, threading.Event()

    def interrupted(pool, *task):
        if threading.current_thread() is not threading.main_thread():
            return submit(pool, *task)
        if waits.is_set():
            raise KeyboardInterrupt
        future = submit(pool, *task)
        assert waits.wait(120)
        return future

    monkeypatch.setattr(lockstep, "iterate", lambda *given: (waits.set(), iterate(*given)))
    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gpukm.fit_batch(blobs(200, 3, 4).reshape(2, 100, 3), 4, init="random", backend=cuda)


def test_a_shared_launch_that_fails_stops_every_fit(cuda, monkeypatch):
    batch = import_module("gpukm.backends.cuda.batch")
    monkeypatch.setattr(batch, "merged", mock.Mock(side_effect=RuntimeError("no launch")))
    with pytest.raises(RuntimeError, match="no launch"):
        gpukm.fit_batch(blobs(300, 3, 4).reshape(3, 100, 3), 4, backend=cuda)


def test_an_error_names_its_problem_and_ends_the_others(backend):
    Xs, threads = blobs(600, 3, 4).reshape(6, 100, 3), threading.active_count()
    Xs[4, 7, 1] = np.nan
    with pytest.raises(ValueError, match=r"(?s)row 7.*Xs\[4\]"):
        gpukm.fit_batch(Xs, 4, init="random", backend=backend)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("Xs", "options", "message"),
    [
        (np.ones((5, 2)), {}, r"one 3-D array, and not of shape \(5, 2\)"),
        ([], {}, "no problem"),
        (np.ones((2, 5, 2)), {"k": [1, 1, 1]}, "k must have an entry for each of the 2 problems"),
        (np.ones((2, 5, 2)), {"sample_weight": np.ones(5)}, "sample_weight must have an entry"),
        (np.ones((2, 5, 2)), {"checkpoint": "file"}, "checkpoint is for a single fit"),
    ],
)
def test_refusals(Xs, options, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit_batch(Xs, **{"k": 1} | options)


def test_the_bar_counts_problems(capsys):
    gpukm.fit_batch(blobs(90, 2, 3).reshape(3, 30, 2), 2, progress=True)
    assert "of 3 fits" in capsys.readouterr().err
