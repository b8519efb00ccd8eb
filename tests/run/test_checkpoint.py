"""Callbacks, progress, and fits that are cut off and go on."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import gpukm
from gpukm.run import checkpoint, progress
from tests.data import blobs, shards_of
from tests.oracles import assert_same_bits

X = blobs(1500, 12, 4, spread=5)
OPTIONS = {"random_state": 0, "tol": 0, "max_iter": 9}


class Interrupter:
    """Presses Ctrl-C in the callback's nth call."""

    def __init__(self, nth):
        self.nth, self.calls = nth, 0

    def __call__(self, step):
        self.calls += 1
        if self.calls == self.nth:
            raise KeyboardInterrupt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.fixture
def always_written(monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)


@pytest.mark.parametrize(
    ("options", "nth"),
    [
        ({}, 4),
        ({"n_init": 2, "improve": True}, 12),
        ({"metric": "cosine", "init": "k-means||"}, 4),
        ({"method": "fekm"}, 4),
        ({"method": "minibatch", "batch_size": 64}, 2),
        ({"method": "minibatch", "batch_size": 64}, 7),
        ({"method": "project", "dim": 5, "projection": "pca", "refine": 4}, 11),
        ({"method": "sparsify", "keep": 0.3}, 3),
        ({"method": "medians"}, 3),
        ({"method": "medoids"}, 1),
    ],
    ids=str,
)
def test_ctrl_c_leaves_a_checkpoint_that_resumes_to_the_same_bits(options, nth, path):
    options, whole, rest = OPTIONS | options, Interrupter(0), Interrupter(0)
    expected = gpukm.fit(X, 7, callback=whole, **options)
    with pytest.raises(KeyboardInterrupt):
        gpukm.fit(X, 7, checkpoint=path, callback=Interrupter(nth), **options)
    result = gpukm.fit(X, 7, checkpoint=path, callback=rest, **options)
    assert_same_bits(result, expected)
    assert [step.shift for step in result.history] == [step.shift for step in expected.history]
    assert rest.calls == whole.calls - nth
    assert_same_bits(gpukm.fit(X, 7, checkpoint=path, callback=Interrupter(1), **options), expected)


def test_a_fit_without_a_seed_resumes_with_the_one_that_it_drew(path):
    first = gpukm.fit(X, 7, method="sparsify", keep=0.3, checkpoint=path)
    assert_same_bits(gpukm.fit(X, 7, method="sparsify", keep=0.3, checkpoint=path), first)


@pytest.mark.emulator
def test_ctrl_c_frees_the_device_and_another_backend_resumes(emulator, path):
    options, before = OPTIONS | {"init": X[:7]}, emulator.used
    with pytest.raises(KeyboardInterrupt) as kept:
        gpukm.fit(X[:200], 7, backend="cuda", checkpoint=path, callback=Interrupter(2), **options)
    assert kept.tb is not None
    assert emulator.used <= before
    resumed = gpukm.fit(np.split(X[:200], 2), 7, backend="numpy", checkpoint=path, **options)
    assert_same_bits(resumed, gpukm.fit(X[:200], 7, backend="numpy", **options))


def test_a_killed_fit_resumes(tmp_path, path):
    paths = shards_of(X, tmp_path, 3)
    script = f"""
import os, time, gpukm
def step(iteration):
    time.sleep(0.1)
    if iteration.number == 6:
        os.kill(os.getpid(), 9)
gpukm.fit({list(map(str, paths))}, 7, checkpoint={str(path)!r}, callback=step, **{OPTIONS})
"""
    assert abs(subprocess.run([sys.executable, "-c", script]).returncode) == 9
    assert_same_bits(gpukm.fit(paths, 7, checkpoint=path, **OPTIONS), gpukm.fit(X, 7, **OPTIONS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 6}, "k was 7, and is 6"),
        ({"random_state": 1}, "random_state was 0"),
        ({"method": "fekm"}, "method was 'lloyd'"),
        ({"init": X[:7]}, "init was"),
        ({"X": X[::-1]}, "other data"),
        ({"X": np.vstack([X[:-1], X[-1] * 1.0001])}, "other data"),
        ({"X": X[:, ::-1]}, "other data"),
        ({"sample_weight": np.arange(1500)}, "other data or weights"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(change, message, path):
    gpukm.fit(X, 7, checkpoint=path, **OPTIONS)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        gpukm.fit(**{"X": X, "k": 7, "checkpoint": path} | OPTIONS | change)
    assert path.read_bytes() == before


def test_a_file_that_is_no_checkpoint_is_not_overwritten(path):
    path.write_text("notes")
    with pytest.raises(ValueError, match=r"fit\.checkpoint is damaged"):
        gpukm.fit(X, 7, checkpoint=path)
    assert path.read_text() == "notes"


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(path, monkeypatch, always_written):
    def no_space(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*fit\.checkpoint"):
        gpukm.fit(
            X,
            7,
            checkpoint=path,
            callback=lambda step: step.number == 3 and patch.setattr(os, "fsync", no_space),
            **OPTIONS,
        )
    assert list(path.parent.iterdir()) == [path]
    rest = Interrupter(0)
    resumed = gpukm.fit(X, 7, checkpoint=path, callback=rest, **OPTIONS)
    assert_same_bits(resumed, gpukm.fit(X, 7, **OPTIONS))
    assert rest.calls == 6


@pytest.mark.filterwarnings("ignore:the centres and the samples")
def test_a_file_that_changes_is_named_and_leaves_the_last_checkpoint(tmp_path, path):
    paths = shards_of(X, tmp_path, 3)

    def spoil(step):
        if step.number == 3:
            np.save(paths[1], X[:500])

    options = OPTIONS | {"memory_limit": 80_000, "checkpoint": path}
    with pytest.raises(ValueError, match=r"part-1\.npy changed between passes"):
        gpukm.fit(paths, 7, callback=spoil, **options)
    resumed = gpukm.fit(shards_of(X, tmp_path, 3), 7, **options)
    assert_same_bits(resumed, gpukm.fit(X, 7, **OPTIONS))


def test_a_callback_sees_every_iteration_and_can_end_the_fit(backend):
    seen = []

    def look(step):
        seen.append(step)
        return step.number == 3

    result = gpukm.fit(X[:200], 7, init=X[:7], callback=look, backend=backend)
    assert_same_bits(result, gpukm.fit(X[:200], 7, init=X[:7], max_iter=3, backend="numpy"))
    assert tuple(seen) == result.history
    np.testing.assert_array_equal(seen[-1].centers, result.centers)


def test_the_bar_shows_on_request_and_is_silent_in_a_pipe(capsys):
    gpukm.fit(X, 7, **OPTIONS)
    assert capsys.readouterr() == ("", "")
    gpukm.fit(X, 7, progress=True, **OPTIONS)
    out, err = capsys.readouterr()
    assert not out
    assert "gpukm: iteration" in err


def test_the_bar_shows_by_itself_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    gpukm.fit(X, 7, **OPTIONS)
    assert "gpukm: iteration" in capsys.readouterr().err
