"""make gpu-check: tests and times a GPU, within nine minutes, with no network and no install.

It finds the data and the peers in gpu-kit/, which `make gpu-kit` fills on another machine.
To rehearse without a GPU: make gpu-check GPU_PYTHON="python -m tests.emulator"
"""

import argparse
import math
import os
import sys
import time
from pathlib import Path

from tests.gpu_check import BUILD, KIT, ROOT, emulated, extension, kit
from tests.gpu_check.running import Report, exit_code_of
from tests.gpu_check.steps import has_extension, steps

SECONDS = 530  # stopping the last step may take ten more
LEAST_SECONDS = 40  # no step is begun with less
NO_TIME = "no time was left"
REHEARSAL = "EMULATED: this was a rehearsal on the CPU emulator. No GPU was checked or timed."
PACKAGES = BUILD / "packages"


def environment():
    paths = ROOT, PACKAGES, extension.folder(), os.environ.get("PYTHONPATH")
    variables = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    if not has_extension():  # or the warning that it is missing would fail a test
        variables["GPUKM_CPU"] = "numpy"
    return os.environ | variables | {"PYTHONUNBUFFERED": "1"}


def outcome_of(step, left, report):
    """`left` is the seconds that remain of the whole check."""
    if step.why_not:
        return f"not run: {step.why_not}"
    if left < LEAST_SECONDS:
        return f"not run: {NO_TIME}"
    report.print("", f"== {step.name}")
    limit = step.limit * (10 if emulated() else 1)
    code = exit_code_of(step.command, min(limit, left), report, cwd=ROOT, env=environment())
    if code is None:
        return f"not finished: {NO_TIME}" if left < limit else f"FAILED: cut off after {limit} s"
    return "FAILED" if code else "passed"


def check(chosen, seconds, report):
    """Whether no step failed."""
    deadline, lines, unfinished = time.monotonic() + seconds, [], []
    for step in chosen:
        started = time.monotonic()
        outcome = outcome_of(step, deadline - started, report)
        lines.append(f"{step.name:<10} {time.monotonic() - started:4.0f} s  {outcome}")
        report.print(lines[-1])
        if NO_TIME in outcome:
            unfinished.append(step.name)
    report.print("", "== summary", *lines)
    if unfinished:
        report.print(f'For the rest: make gpu-check STEPS="{" ".join(unfinished)}"')
    return not any("FAILED" in line for line in lines)


def require_gpu():
    from gpukm.backends import select_backend  # which may need a package from the kit

    try:
        select_backend("cuda", None, None)
    except RuntimeError as error:
        sys.exit(str(error))


def main():
    if KIT.exists():
        os.environ.setdefault("GPUKM_DATA", str(KIT / "data"))
    known = {step.name: step for step in steps()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(known))
    parser.add_argument("--report", type=Path, default=BUILD / "report.txt", help="is appended to")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - known.keys():
        parser.error(f"there is no step {', '.join(unknown)}; the steps are {', '.join(known)}")
    kit.unpack_wheels(PACKAGES)
    sys.path.insert(1, str(PACKAGES))
    require_gpu()

    # Nearly every step compares with the CPU, which plain NumPy would take too long over.
    wanted = {"build", *(arguments.steps or known)}
    report = Report(arguments.report)
    report.print(f"== gpu-check, {time.strftime('%Y-%m-%d %H:%M')}")
    if not KIT.exists():
        report.print("There is no gpu-kit/, so only the peers that are installed take part.")
    chosen = [step for step in known.values() if step.name in wanted]
    # How long the emulator takes says nothing of a GPU.
    passed = check(chosen, math.inf if emulated() else SECONDS, report)
    if emulated():
        report.print(REHEARSAL)
    print(f"All of this is in {report.path}.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
