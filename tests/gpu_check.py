"""make gpu-check: the GPU tests, compute-sanitizer and a timing table, in at most eight minutes.

It installs nothing and needs no network. GPUKM_DATA adds the tests and timings on MNIST.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from gpukm.backends import select_backend

ROOT = Path(__file__).parents[1]
SECONDS = 470

# Without its pool, CuPy gives each array an allocation of its own, whose ends the sanitizer sees.
DOCTOR = "import cupy, gpukm.cli; cupy.cuda.set_allocator(None); gpukm.cli.main(['doctor'])"


def steps():
    """A name, the most seconds, and the command."""
    workers = str(min(os.cpu_count() or 1, 8))
    selection = "-q", "-n", workers, "-m", "gpu and not slow", "--ignore", "tests/test_dask.py"
    yield "doctor", 60, [sys.executable, "-m", "gpukm", "doctor"]
    yield "tests", 200, [sys.executable, "-m", "pytest", *selection]
    for tool in ("memcheck", "racecheck"):
        sanitizer = "compute-sanitizer", "--tool", tool, "--error-exitcode", "1"
        yield tool, 60, [*sanitizer, sys.executable, "-c", DOCTOR]
    yield "timings", SECONDS, [sys.executable, "-m", "bench", "gpu"]


def outcome_of(command, seconds):
    if not shutil.which(command[0]):
        return f"not run: {command[0]} is not on the PATH"
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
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
    deadline, outcomes = time.monotonic() + SECONDS, {}
    for name, seconds, command in steps():
        print(f"\n== {name}", flush=True)
        outcomes[name] = outcome_of(command, min(seconds, deadline - time.monotonic()))
    print("", *(f"{name:<10} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(any("FAILED" in outcome for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
