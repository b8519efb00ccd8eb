"""What `make gpu-check` does with steps that fail, hang or find no time."""

import re
import sys
from contextlib import suppress
from types import SimpleNamespace
from zipfile import ZipFile

import psutil
import pytest

from tests.gpu_check import __main__ as gpu_check
from tests.gpu_check import kit
from tests.gpu_check.running import Report
from tests.gpu_check.steps import Step

needs_sh = pytest.mark.skipif(sys.platform == "win32", reason="it needs sh and process groups")

# It says which process it started, and both then wait for ever.
HANG = "sleep 1000 & echo child $!; exec sleep 1000"


def step(name, script, limit=60):
    return Step(name, limit, ("sh", "-c", script))


@pytest.fixture
def report(tmp_path):
    return Report(tmp_path / "new folder" / "report.txt")


def summary(report):
    lines = report.path.read_text().split("== summary\n")[1].splitlines()
    return [line.split(" s  ")[-1] for line in lines]


@needs_sh
def test_a_steps_results_are_in_the_file_before_the_next_begins(report):
    chosen = [
        step("first", "echo figures; echo fault >&2; exit 3"),
        step("second", f"cp '{report.path}' '{report.path}.then'"),
        Step("third", 60, (), "it has no data"),
    ]
    assert not gpu_check.check(chosen, 500, report)
    then = report.path.with_suffix(".txt.then").read_text()
    assert "== first\nfigures\nfault\nfirst" in then
    assert "FAILED" in then
    assert summary(report) == ["FAILED", "passed", "not run: it has no data"]


@needs_sh
def test_a_step_that_hangs_fails_and_leaves_no_process(report):
    assert not gpu_check.check([step("hangs", HANG, limit=0.2), step("next", ":")], 500, report)
    assert summary(report) == ["FAILED: cut off after 0.2 s", "passed"]
    for child in re.findall(r"child (\d+)", report.path.read_text()):
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(int(child)).status() != psutil.STATUS_SLEEPING


@needs_sh
def test_the_steps_that_had_no_time_are_named_for_the_next_run(report, monkeypatch):
    monkeypatch.setattr(gpu_check, "LEAST_SECONDS", 0)
    monkeypatch.setattr(
        gpu_check, "time", SimpleNamespace(monotonic=iter([0, 0, 1, 1, 1]).__next__)
    )
    assert gpu_check.check([step("long", HANG), step("late", ":")], 0.1, report)
    assert summary(report) == [
        "not finished: no time was left",
        "not run: no time was left",
        'For the rest: make gpu-check STEPS="long late"',
    ]


def test_only_wheels_for_this_python_are_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(kit, "KIT", tmp_path)
    (tmp_path / "wheels").mkdir()
    for name, tags in {"pure": "py3-none-any", "foreign": "cp27-cp27m-win32"}.items():
        with ZipFile(tmp_path / "wheels" / f"{name}-1.0-{tags}.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", "")
    (tmp_path / "packages" / "stale").mkdir(parents=True)
    kit.unpack_wheels(tmp_path / "packages")
    assert [path.name for path in (tmp_path / "packages").iterdir()] == ["pure.py"]
