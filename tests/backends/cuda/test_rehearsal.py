"""`make gpu-check` and the GPU tables, end to end on the emulator. No figure here is a timing."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from bench.gpu_paths import DENSE, SPARSE
from tests.bare import bare_python

pytestmark = [pytest.mark.emulator, pytest.mark.slow]

ROOT = Path(__file__).parents[3]
EMULATED_PYTHON = [sys.executable, "-m", "tests.emulator"]
# It notes its flags and runs the program, whose accesses and barriers the emulator checks itself.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do printf '%s %s ' "$1" "$2" >> "$0.log"; shift 2; done
echo >> "$0.log"
exec "$@"
"""


def run(command, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(
        command, cwd=ROOT, env=inherited | variables, text=True, capture_output=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def table_rows(output):
    return [
        line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("| EMULATED")
    ]


def test_gpu_check(tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text(SANITIZER)
    sanitizer.chmod(0o755)
    python = [bare_python(tmp_path / "bare"), *EMULATED_PYTHON[1:]]
    output = run(
        ["make", "gpu-check", f"GPU_PYTHON={shlex.join(python)}"],
        PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
    )
    for step in ("doctor", "tests", "memcheck", "racecheck", "search", "paths", "timings"):
        assert re.search(rf"^{step} +passed$", output, re.M)
    assert re.search(r"^density +passed$", output, re.M)
    assert "equal NumPy, bit for bit, on cuda:0" in output
    assert "the compiled kernels are missing" in output
    assert re.search(r"^\d+ passed in", output, re.M)
    assert output.count("Every case equals NumPy") == 2
    assert sanitizer.with_suffix(".log").read_text().splitlines() == [
        f"--tool {tool} --error-exitcode 1 --report-api-errors no "
        for tool in ("memcheck", "racecheck")
    ]
    assert "No figure here is a timing" in output
    assert "No GPU was checked or timed" in output

    density = [row for row in table_rows(output) if "DBSCAN" in row[0] and row[1] == "gpukm"]
    assert len(density) == 4
    assert all(int(row[5]) > 1 and row[7:] == ["1.0000", "yes"] for row in density)

    assert re.search(r"^linkage +passed$", output, re.M)
    trees = table_rows(output.split("== linkage")[1].split("\n== ")[0])
    assert [row[-1] for row in trees] == ["yes"] * 8

    output = output.split("== timings")[1]
    ours = [row for row in table_rows(output) if row[1] == "gpukm"]
    loops = [row for row in table_rows(output) if row[1] == "CuPy GEMM loop"]
    assert [row[6:] for row in ours] == [["0.0000%", "1.0000"]] * 4
    assert [row[0] for row in loops] == [row[0] for row in ours if "float32" in row[0]]
    assert [row[6:] for row in loops] == [["0.0000%", "1.0000"]] * 2
    assert "20 iterations" not in loops[1][0], "the clustered rows converge sooner"


def test_paths():
    output = run([*EMULATED_PYTHON, "-m", "bench", "paths", "--repeats", "1"])
    assert "No figure here is a timing" in output
    sparse, dense = table_rows(output)
    assert (len(sparse), len(dense)) == (2 + len(SPARSE), 2 + len(DENSE))
    assert all(float(cell) > 0 for cell in sparse[1:] + dense[1:])


def test_mixture():
    output = run([*EMULATED_PYTHON, "-m", "bench", "gpu_mixture", "--repeats", "1"])
    assert "No figure here is a timing" in output
    ours, peer = (float(line.split(" | ")[-1][:-2]) for line in output.splitlines()[-2:])
    assert ours == pytest.approx(peer, abs=2e-3)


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
    assert message in run([sys.executable, "-m", *arguments], 1, CUDA_VISIBLE_DEVICES="")
