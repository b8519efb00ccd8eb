"""`make gpu-kit` and `make gpu-check` in a bare checkout, with the reference machine's packages.

The emulator is the GPU, so no figure here is a timing.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import packages_distributions

import numpy as np
import pytest

from bench.gpu_paths import DENSE, DIRECT, ON_AXES
from tests.bare import bare_python
from tests.data import blobs
from tests.gpu_check import ROOT, kit
from tests.gpu_check.steps import GPU_TESTS, PYTEST, steps

pytestmark = [pytest.mark.emulator, pytest.mark.slow, pytest.mark.xdist_group("rehearsal")]

# It notes its flags and runs the program, whose accesses and barriers the emulator checks itself.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do printf '%s %s ' "$1" "$2" >> "$0.log"; shift 2; done
echo >> "$0.log"
exec "$@"
"""


def run(command, folder=ROOT, status=0, **variables):
    """A variable that is None is removed."""
    # Dozens of processes import the copy, so the first must be allowed to keep its bytecode.
    given = (os.environ | {"PYTHONDONTWRITEBYTECODE": None} | variables).items()
    kept = {name: value for name, value in given if value is not None and "PYTEST" not in name}
    done = subprocess.run(command, cwd=folder, env=kept, text=True, capture_output=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def table_rows(output):
    return [
        line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("| EMULATED")
    ]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    packages = *kit.REFERENCE_PACKAGES, *packages_distributions()["cupy"]
    return bare_python(tmp_path_factory.mktemp("python"), packages)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy with its kit."""
    folder = tmp_path_factory.mktemp("machine")
    ignored = shutil.ignore_patterns(".*", "build", "gpu-kit", "__pycache__")
    copy = shutil.copytree(ROOT, folder / "checkout", ignore=ignored)
    for name in kit.DATA:
        np.savez(folder / name, X=blobs(60, 48, 3, dtype=np.uint8))
    version = ".".join(platform.python_version_tuple()[:2])
    command = "make", "gpu-kit", f"GPU_PYTHON={sys.executable}", f"KIT_PYTHON={version}"
    run(command, folder=copy, GPUKM_DATA=str(folder))
    return copy


@pytest.fixture(scope="module")
def gpu_check(checkout, python):
    """A function that runs it. Its Python has no pip, and its data is the kit's."""
    sanitizer = checkout.parent / "compute-sanitizer"
    sanitizer.write_text(SANITIZER)
    sanitizer.chmod(0o755)
    path = os.pathsep.join(
        [str(checkout.parent), sysconfig.get_path("scripts"), os.environ["PATH"]]
    )
    command = "make", "gpu-check", f"GPU_PYTHON={python} -m tests.emulator"
    return lambda *given: run([*command, *given], folder=checkout, PATH=path, GPUKM_DATA=None)


@pytest.fixture(scope="module")
def sections(gpu_check, checkout):
    """What each step left in the report."""
    printed, report = gpu_check(), (checkout / "build" / "gpu-check" / "report.txt").read_text()
    assert report in printed
    return dict(section.split("\n", 1) for section in report.split("\n== ")[1:])


def test_every_step_passes(sections):
    names = [step.name for step in steps()]
    assert names[:4] == ["doctor", "build", "bits", "calls"]
    assert list(sections) == [*names, "summary"]
    assert re.findall(r"^(\w+) +\d+ s  passed$", sections["summary"], re.M) == names
    assert "No GPU was checked or timed" in sections["summary"]
    assert "equal NumPy, bit for bit, on cuda:0" in sections["doctor"]
    assert re.search(r"^\d+ passed, \d+ skipped in", sections["tests"], re.M)
    for name in ("bits", "calls", "timings", "threads", "paths", "search", "graph", "mixture"):
        assert "No figure here is a timing" in sections[name]


def test_the_extension_is_built_once(sections, gpu_check, tmp_path):
    assert "the compiled kernels are missing" in sections["doctor"]
    assert "The GPU beside the CPU (compiled" in sections["bits"]
    gpu_check("STEPS=threads", f"REPORT={tmp_path / 'again.txt'}")
    again = (tmp_path / "again.txt").read_text()
    assert "not run: the CPU kernels are built already" in again
    assert "Seconds and speed (compiled" in again


def test_the_main_job(sections):
    bits = table_rows(sections["bits"])
    assert [row[0].split(", ")[1] for row in bits] == ["sparsify", "lloyd"]
    assert [row[-2:] for row in bits] == [["yes", "yes"]] * 2
    assert [row[1][-4:] for row in table_rows(sections["threads"])] == ["1.0×"] * 2

    calls = {row[1]: row[2:] for row in table_rows(sections["calls"]) if "clustered" in row[0]}
    assert calls["gpukm, the default call"][-1] == "1.0000"
    assert float(calls['gpukm, method="sparsify"'][-1]) > 0
    assert calls["CuPy GEMM loop"][-2] == calls["gpukm, the default call"][-2]
    for peer in ("flashlib, Triton", "flash-kmeans"):  # they are found, and get as far as they can
        assert re.match("not run: No module named '(torch|triton)'", calls[peer][0])


def test_the_sanitizer_watches_the_workload(sections, checkout):
    assert (checkout.parent / "compute-sanitizer.log").read_text().splitlines() == [
        f"--tool {tool} --error-exitcode 1 --report-api-errors no "
        for tool in ("memcheck", "racecheck")
    ]
    assert all("Every case equals NumPy" in sections[tool] for tool in ("memcheck", "racecheck"))


def test_the_other_tables(sections):
    density = [row for row in table_rows(sections["density"]) if row[1] == "gpukm"]
    assert len(density) == 4
    assert all(int(row[5]) > 1 and row[7:] == ["1.0000", "yes"] for row in density)
    assert [row[-1] for row in table_rows(sections["linkage"])] == ["yes"] * 8
    assert [row[-1] for row in table_rows(sections["scores"])] == ["yes"]

    assert [float(row[-1]) < 1.1 for row in table_rows(sections["multilevel"])] == [True] * 3

    ours = [row for row in table_rows(sections["timings"]) if row[1] == "gpukm"]
    loops = [row for row in table_rows(sections["timings"]) if row[1] == "CuPy GEMM loop"]
    assert [row[6:] for row in ours] == [["0.0000%", "1.0000"]] * 6
    assert [row[0] for row in loops] == [row[0] for row in ours if "float32" in row[0]]
    assert [row[6:] for row in loops[:2]] == [["0.0000%", "1.0000"]] * 2
    assert "20 iterations" not in loops[1][0], "the clustered rows converge sooner"

    (times,) = [row[1:] for row in table_rows(sections["paths"]) if "clustered" in row[0]]
    assert len(times) == 1 + len(DENSE | DIRECT | ON_AXES)
    assert all(float(cell) > 0 for cell in times)

    likelihoods = re.findall(r"\| (-\d+\.\d+) \|$", sections["mixture"], re.M)
    ours, peer = map(float, likelihoods)
    assert ours == pytest.approx(peer, abs=2e-3)


def test_no_gpu_test_but_dasks_needs_a_package_that_the_machine_lacks(checkout, python):
    def collected(*command, **variables):
        output = run([*command, "--collect-only", "-m", GPU_TESTS], folder=checkout, **variables)
        return {line for line in output.splitlines() if "::" in line}

    with_all = collected(sys.executable, "-m", "pytest", "-q", "--ignore=tests/data/test_dask.py")
    assert len(with_all) > 100
    assert collected(python, *PYTEST[1:], GPUKM_CPU="numpy") == with_all


def test_kernels():
    output = run([sys.executable, "-m", "bench", "kernels"])
    rows = [line.split(" | ") for line in output.splitlines() if line.startswith("| screen_")]
    assert len(rows) == 7
    assert all(int(row[1]) > 0 and row[2] == "0" for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tests.gpu_check"], "finds no GPU"), (["bench", "gpu"], "Not measured: there is no GPU")],
)
def test_without_a_gpu_nothing_passes(arguments, message):
    assert message in run([sys.executable, "-m", *arguments], status=1, CUDA_VISIBLE_DEVICES="")
