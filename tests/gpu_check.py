"""make gpu-check: the GPU tests, compute-sanitizer and the timing tables, in at most eight minutes.

It installs nothing and needs no network. GPUKM_DATA adds the tests and timings on MNIST.
To rehearse without a GPU: make gpu-check GPU_PYTHON="python -m tests.emulator"
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from gpukm.backends import select_backend
from gpukm.backends.compiled import library

ROOT = Path(__file__).parents[1]
SECONDS = 470
LONGEST_WORK = 75  # seconds allowed for the peers' table's last work, with its peers' tuning
PATHS_SECONDS = 60
DENSITY_SECONDS = 40
LINKAGE_SECONDS = 15
REHEARSAL = "EMULATED: this was a rehearsal on the CPU emulator. No GPU was checked or timed."


def emulated():
    return sys.modules["cupy"].__version__ == "emulated"


def steps(deadline):
    """A name, the most seconds, and the command."""
    python = sys.executable, "-m"
    workers = "1" if emulated() else str(min(os.cpu_count() or 1, 8))
    selection = "-q", "-n", workers, "-m", "gpu and not slow", "--ignore", "tests/data/test_dask.py"
    if emulated():  # which would take far too long over them all
        selection += "-k", "minibatch"
    yield "doctor", 60, [*python, "gpukm", "doctor", "--backend", "cuda"]
    yield "tests", 200, [*python, "pytest", *selection]
    for tool in ("memcheck", "racecheck"):
        # CuPy and the CUDA libraries provoke API errors and handle them; others raise in Python.
        flags = "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"
        yield tool, 90, ["compute-sanitizer", *flags, *python, "tests.backends.cuda.workload"]
    yield "search", 60, [*python, "bench", "gpu_search"]
    yield "density", 90, [*python, "bench", "gpu_density", f"--seconds={DENSITY_SECONDS}"]
    yield "linkage", 45, [*python, "bench", "gpu_linkage", f"--seconds={LINKAGE_SECONDS}"]
    yield "mixture", 40, [*python, "bench", "gpu_mixture"]
    seconds = min(PATHS_SECONDS, (deadline - time.monotonic()) / 4)
    yield "paths", SECONDS, [*python, "bench", "paths", f"--seconds={seconds:.0f}"]
    seconds = deadline - time.monotonic() - LONGEST_WORK
    yield "timings", SECONDS, [*python, "bench", "gpu", f"--seconds={seconds:.0f}"]


def outcome_of(command, seconds):
    if not shutil.which(command[0]):
        return f"not run: {command[0]} is not on the PATH"
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
    # A bare checkout has no compiled CPU kernels, and their warning would fail a test.
    environment[library.VARIABLE] = library.chosen_path()
    with subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0) as process:
        try:
            return "FAILED" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return f"FAILED: cut off after {seconds:.0f} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main():
    try:
        select_backend("cuda", None, None)
    except RuntimeError as error:
        sys.exit(str(error))
    # How long the emulator takes says nothing of a GPU.
    deadline, outcomes = time.monotonic() + SECONDS * (3 if emulated() else 1), {}
    names = [name for name, *_ in steps(deadline)]
    if unknown := set(wanted := sys.argv[1:] or names) - set(names):
        sys.exit(f"there is no step {', '.join(unknown)}; the steps are {', '.join(names)}")
    for name, seconds, command in steps(deadline):
        if name not in wanted:
            continue
        if (left := deadline - time.monotonic()) < min(seconds, LONGEST_WORK):
            outcomes[name] = f"not run: no time was left, so run `make gpu-check STEPS={name}`"
            continue
        print(f"\n== {name}", flush=True)
        outcomes[name] = outcome_of(command, min(seconds, left))
    print("", *(f"{name:<10} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    if emulated():
        print(REHEARSAL)
    sys.exit(any("FAILED" in outcome for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
