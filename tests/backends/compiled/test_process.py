"""The compiled kernels as part of a process: the choice of path, fork, Ctrl-C and memory."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import gpukm
from gpukm.backends import select_backend
from gpukm.backends.compiled import library
from gpukm.cli import main
from tests import ctrl_c

PRELUDE = """
import os, sys, threading, numpy as np, gpukm
from gpukm.backends.compiled import library
random = np.random.default_rng(0)
"""


def python(script):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = sys.executable, "-c", PRELUDE + script
    options = {"env": environment, "creationflags": ctrl_c.OWN_CONSOLE}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output_of(script):
    with python(script) as process:
        try:
            return process.communicate(timeout=120)[0].split()
        finally:
            process.kill()


def test_the_fastest_path_is_the_default(monkeypatch):
    monkeypatch.delenv(library.VARIABLE, raising=False)
    assert select_backend("numpy", None, None).path == library.available_paths()[0]
    assert library.available_paths()[-2:] == ("portable", "numpy")


def test_a_path_can_be_forced_and_doctor_names_it(path):
    backend = select_backend("numpy", None, None)
    assert backend.path == path
    assert backend.kernels.__name__ == f"_gpukm_cpu_{path.replace('avxvnni', 'avx2')}"
    facts = json.loads(CliRunner().invoke(main, ["doctor", "--json"]).stdout)
    assert facts["cpu"].replace(" with I8MM", "") == f"{library.DESCRIPTIONS[path]}, by GPUKM_CPU"


def test_a_path_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setenv(library.VARIABLE, "sse")
    with pytest.raises(ValueError, match=r"GPUKM_CPU is 'sse'.*'portable', 'numpy'"):
        gpukm.fit([[1.0]], 1, backend="numpy")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_fit_after_fork():
    script = """
X = random.normal(size=(20_000, 64))
fit = lambda: gpukm.fit(X, 40, random_state=0, max_iter=5, backend="numpy")
model = fit()
label = model.predict(X[:1])
if not os.fork():
    print(fit().inertia == model.inertia, *model.predict(X[:1]) == label, flush=True)
    os._exit(0)
print(os.wait()[1], fit().inertia == model.inertia)
"""
    assert output_of(script) == ["True", "True", "0", "True"]


def test_ctrl_c_ends_a_long_labelling_between_tasks():
    script = """
from gpukm.backends.compiled.assignment import CompiledAssignment
X, labels = random.random((400_000, 64), np.float32), []
assign = CompiledAssignment._assign
def announced(assignment, *arguments):
    labels.append(assignment.labels)
    threading.Timer(0.1, print, ["labelling"], {"flush": True}).start()
    assign(assignment, *arguments)
CompiledAssignment._assign = announced
try:
    gpukm.fit(X, 50_000, init=X[:50_000], backend="numpy")
except KeyboardInterrupt:
    print((labels[0] >= 0).mean(), sum("gpukm" in each.name for each in threading.enumerate()))
CompiledAssignment._assign = assign
print(gpukm.fit(X[:100], 2, backend="numpy").converged)
"""
    with python(script) as process:
        assert process.stdout.readline() == "labelling\n"
        ctrl_c.press(process)
        share, threads, next_fit = process.communicate(timeout=120)[0].split()
    assert float(share) < 0.5
    assert (threads, next_fit) == ("0", "True")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "agglomerative"])
def test_ctrl_c_ends_a_long_search_between_tasks(method):
    script = f"""
from gpukm.run import Run
shares = []
def show_stage(run, stage, share):
    shares.append(share)
    if len(shares) == 1:
        print("searching", flush=True)
Run.show_stage, Run.show_pass = show_stage, lambda *_: None
try:
    n, k = (100_000, 2) if "{method}" == "agglomerative" else (300_000, None)
    gpukm.fit(random.random((n, 64), np.float32), k, method="{method}", backend="numpy")
except KeyboardInterrupt:
    print(max(shares), threading.active_count())
"""
    with python(script) as process:
        assert process.stdout.readline() == "searching\n"
        ctrl_c.press(process)
        share, threads = process.communicate(timeout=120)[0].split()
    assert (float(share) < 0.5, threads) == (True, "1")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of resident memory in /proc")
@pytest.mark.parametrize(("limit", "least"), [(30e6, 0), (100e6, 40e6)])
def test_resident_memory_stays_in_the_limit_with_or_without_the_8_bit_copy(limit, least):
    script = f"""
def resident(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line) * 1024
X = random.random((100_000, 500), np.float32)
gpukm.fit(X[:100], 40, backend="numpy")
before = resident("VmRSS")
gpukm.fit(X, 40, init=X[:40], max_iter=3, backend="numpy", memory_limit={limit})
print(resident("VmHWM") - before)
"""
    assert least < int(*output_of(script)) <= limit


@pytest.mark.slow
@pytest.mark.parametrize("method", ["leiden", "spectral"])
def test_ctrl_c_ends_the_work_on_a_graph(method):
    script = f"""
from gpukm.run import Run
from scipy.sparse import diags_array
stages = []
def show_stage(run, stage, share):
    stages.append(stage)
    if len(stages) == 1:
        print("working", flush=True)
Run.show_stage, Run.show_pass = show_stage, lambda *_: None
chain = diags_array(random.random(300_000), offsets=1, format="csr")
try:
    gpukm.fit(chain, 3, method="{method}", metric="adjacency", backend="numpy")
except KeyboardInterrupt:
    print(len(set(stages)), threading.active_count())
"""
    with python(script) as process:
        assert process.stdout.readline() == "working\n"
        ctrl_c.press(process)
        assert process.communicate(timeout=120)[0].split() == ["1", "1"]
