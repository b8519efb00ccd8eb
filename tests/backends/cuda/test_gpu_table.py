"""The GPU table compares only like with like, whatever a peer does."""

import os
import pickle
import sys
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from bench import gpu, gpu_calls, gpu_density, gpu_peers, gpu_works, main_job, measure
from bench.gpu_peers import OURS, Library
from bench.gpu_worker import Failure, Measurement, Mismatch, Worker
from bench.gpu_works import Work
from tests import emulator
from tests.data import blobs


def rows():
    return blobs(90, 3, 1)


WORK = Work("rows", rows, 3, 4, 3)


def measured(seconds, **changes):
    return Measurement(seconds, seconds, 0, 0.0, 1.0, (90, 3), 7)._replace(**changes)


def scripted(name, outcome_for, dtypes=("float32",)):
    return SimpleNamespace(
        library=Library(name, name, None, dtypes), measure=lambda work: outcome_for(work.iterations)
    )


def converging(name, last):
    return scripted(name, lambda count: Mismatch(last) if count > last else measured(count))


def printed(capsys, outcomes):
    gpu.print_rows(WORK, outcomes, (1.0, 1.0))
    lines = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
    return {line[1]: line[2:] for line in lines}


def test_all_run_as_many_iterations_as_the_first_to_converge():
    workers = [converging("a", 9), converging("b", 99), converging("c", 6)]
    workers.append(scripted("other type", Mismatch, ("float16",)))
    work, outcomes = gpu.compare(workers, WORK._replace(iterations=20))
    assert work.iterations == 6
    assert outcomes == dict.fromkeys("abc", measured(6))


@pytest.mark.parametrize(("error", "agreed"), [(-1, 19), (1, 20), (-20, 20)])
def test_a_library_that_miscounts_is_set_aside(error, agreed):
    workers = [converging("a", 99), scripted("b", lambda count: Mismatch(count + error))]
    work, outcomes = gpu.compare(workers, WORK._replace(iterations=20))
    assert work.iterations == agreed
    assert outcomes == {"a": measured(agreed), "b": Mismatch(agreed + error)}


def test_speed_is_against_the_fastest_peer_that_did_the_same_work(capsys):
    outcomes = {
        "gpukm": measured(2),
        "Triton": measured(4),
        "CuteDSL": measured(3),
        "other rows": measured(1, start_checksum=8),
        "other count": Mismatch(4),
        "broken": Failure("failed: a |\nb"),
    }
    cells = printed(capsys, outcomes)
    assert cells["gpukm"][2].startswith("1.50×")
    assert (cells["Triton"][2], cells["CuteDSL"][2]) == ("0.75×", "1.00×")
    assert cells["other rows"][0] == "not compared: its process made other rows"
    assert cells["other count"][0] == "not compared: it ran 4 iterations"
    assert cells["broken"][0] == "failed: a b"


@pytest.mark.parametrize("ours", [measured(1, wrong_share=1e-6), Failure("failed"), Mismatch(4)])
def test_a_fault_of_ours_ends_the_table(capsys, ours):
    with pytest.raises(RuntimeError, match="gpukm"):
        printed(capsys, {"gpukm": ours})


def test_every_full_size_work_and_library_can_be_sent_to_a_process(monkeypatch):
    monkeypatch.setattr(gpu_works, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu_works, "emulated", lambda: False)
    monkeypatch.setattr(gpu_works.data, "tokens_file", lambda download: "not downloaded")
    works, libraries = pickle.loads(pickle.dumps((gpu_works.works(), gpu_peers.PEERS)))
    assert str(works[-3]) == "1M × 768 Gaussian float32, k = 4096, 20 iterations"
    assert str(works[-1]) == "TOKENS float32, k = 4096, 20 iterations"
    assert [each.fit.args for each in libraries if each.name == "flashlib, Triton"] == [("triton",)]


def test_the_gpu_tables_never_download(monkeypatch, capsys):
    hub = SimpleNamespace(try_to_load_from_cache=lambda *_: None, hf_hub_download=pytest.fail)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setattr(gpu_works, "require_gpu", lambda: None)
    assert "TOKENS" not in [work.name for work in gpu_works.works()]
    assert "has not been downloaded" in capsys.readouterr().out
    hub.try_to_load_from_cache = lambda *_: "in the cache"
    assert "TOKENS" in [work.name for work in gpu_works.works()]


def test_the_default_calls_are_timed_against_the_fastest_peer(capsys):
    sketched, exact, _ = (call.name for call in gpu_calls.OURS)
    outcomes = {
        sketched: gpu_calls.Measurement(0.001, 0.002, 9, 101),
        exact: gpu_calls.Measurement(0.002, 0.003, 20, 100),
        "slow": gpu_calls.Measurement(0.008, 0.009, 20, 105),
        "fast": gpu_calls.Measurement(0.004, 0.005, 20, 105),
        "broken": Failure("failed"),
    }
    gpu_calls.print_rows("rows", outcomes)
    cells = [line[2:-2].split(" | ")[2:] for line in capsys.readouterr().out.splitlines()]
    assert cells[0] == ["1.0", "2.0", "4.00×", "9", "1.0100"]
    assert [each[2] for each in cells[1:]] == ["2.00×", "0.50×", "1.00×", ""]


def test_the_main_jobs_check_sees_one_bit():
    expected = SimpleNamespace(labels=np.arange(3), centers=np.zeros(2), inertia=1.0, n_iter=4)
    changes = {"centers": np.array([0.0, -0.0]), "inertia": np.nextafter(1.0, 2)}
    found = SimpleNamespace(**vars(expected) | changes)
    assert main_job.differences(expected, expected) == []
    assert main_job.differences(found, expected) == ["centers", "inertia"]


def replaces_the_allocator(X, start, iterations):
    sys.modules["cupy"].empty = None
    return start, sys.modules["cupy"].zeros(len(X), "int32"), iterations


def crashes_on_float16(X, start, iterations):
    if X.dtype == "float16":
        os._exit(1)
    return gpu_peers.ours(X, start, iterations + 1)


@pytest.mark.emulator
@pytest.mark.slow
def test_a_peer_cannot_harm_another_library(monkeypatch):
    monkeypatch.setattr(measure, "REPEATS", 1)
    for name, value in emulator.environment().items():
        monkeypatch.setenv(name, value)
    libraries = Library("a", "a", replaces_the_allocator), Library("b", "b", crashes_on_float16)
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(each))) for each in (*libraries, OURS)]
        _, first = gpu.compare(workers, WORK._replace(dtype="float16"))
        _, second = gpu.compare(workers, WORK)
    assert first["a"].wrong_share > 0.5
    assert "BrokenProcessPool" in first["b"].reason
    assert second["b"] == Mismatch(4)
    assert first["gpukm"].wrong_share == second["gpukm"].wrong_share == 0


def never_ends(*_):
    threading.Event().wait()


@pytest.mark.slow
def test_a_peer_that_takes_too_long_is_cut_off():
    with closing(Worker(OURS)) as worker:
        assert worker.call(never_ends, WORK, seconds=0) == Failure("cut off after 0 s")


def test_the_density_table_names_the_works_that_it_has_no_time_for(monkeypatch, capsys):
    monkeypatch.setattr(gpu_density, "require_gpu", lambda: None)
    monkeypatch.setattr(gpu_density, "emulated", lambda: False)
    gpu_density.gpu_density(seconds=0)
    left_out = capsys.readouterr().out.split("Left out for lack of time: ")[1]
    sent = pickle.loads(pickle.dumps(gpu_density.works()))  # as a worker gets them
    assert left_out == "; ".join(map(str, sent)) + ".\n"


def test_the_density_table_says_how_far_each_peer_agrees(capsys):
    def found(seconds, labels, repeats=True):
        return gpu_density.Measurement(seconds, 0, np.array(labels), repeats)

    work = gpu_density.Work("rows", rows, 2, 0.5)
    outcomes = {
        "gpukm": found(1, [0, 0, 1, 1, -1]),
        "renamed": found(3, [7, 7, 2, 2, -1], repeats=False),
        "merged": found(6, [0, 0, 0, 0, 0]),
        "broken": Failure("failed: a |\nb"),
    }
    gpu_density.print_rows(work, outcomes)
    ours, renamed, merged, broken = (
        line[2:-2].split(" | ")[2:] for line in capsys.readouterr().out.splitlines()
    )
    assert ours[1:] == ["3.00×", "0", "2", "20.0%", "1.0000", "yes"]
    assert renamed[1:] == ["1.00×", "0", "2", "20.0%", "1.0000", "no"]
    assert merged[1:] == ["0.50×", "0", "1", "0.0%", "0.0000", "yes"]
    assert broken[0] == "failed: a b"
    with pytest.raises(RuntimeError, match="two answers"):
        gpu_density.print_rows(work, {"gpukm": outcomes["renamed"]})
