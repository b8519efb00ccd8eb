"""What differs on Windows: open files, the console, the shell and waits. See test_wine.py."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gpukm
from gpukm.backends import nvml
from gpukm.backends.numpy import device
from gpukm.cli import main
from gpukm.io import archive
from tests import ctrl_c

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="this is not Windows")

X = np.array([[0.0], [1], [10], [11]])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, **variables):
    """As cmd.exe passes it on: whole, for the program to split."""
    whole = f'"{sys.executable}" -m gpukm {line}'
    return subprocess.run(whole, capture_output=True, encoding="utf-8", env=os.environ | variables)


def test_words_arrive_as_typed_and_any_letter_is_printed(tmp_path):
    for number in 2, 10:
        text = f"温度,%OS%\n{number},1\n?,1\n"
        Path(f"part-{number}.csv").write_text(text, encoding="utf-8")
    Path("z").touch()  # which the ? would match
    Path("home").mkdir()
    flags = r"--columns 温度,%OS% --na-values ? --missing drop --profile --output ~\out.csv"
    done = command(f"fit part-*.csv -k 2 {flags}", USERPROFILE=str(tmp_path / "home"))
    assert "温度" in done.stdout, done.stderr
    lines = Path("home/out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert [line.split(",")[0] for line in lines] == ["温度", "2", "?", "10", "?"]


def test_advice_can_be_pasted_into_cmd():
    Path("t.csv").write_text('"the ""名"" & id",x\nab,1\ncd,3\n', encoding="utf-8")
    advice = command("fit t.csv -k 1").stderr.partition("--exclude ")[2].splitlines()[0]
    assert advice.startswith(word := '"the ""名"" & id"')
    assert command(f"fit t.csv -k 1 --exclude {word}").returncode == 0


# Wine says EPIPE for a closed pipe.
AS_WINDOWS_SAYS_IT = """
import click, errno
from gpukm.cli import main
def echo(text, echo=click.echo):
    try:
        echo(text)
    except BrokenPipeError:
        raise OSError(errno.EINVAL, "Invalid argument") from None
click.echo = echo
main()
"""


def test_a_closed_pipe_ends_the_command_in_silence():
    gpukm.fit(X, 2).save("model")
    np.save("X.npy", np.zeros((300_000, 1)))
    words = sys.executable, "-c", AS_WINDOWS_SAYS_IT, "predict", "model", "X.npy"
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip().isdigit()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_an_output_that_is_open_is_refused_before_the_input_is_read():
    with open("segments.csv", "w"):
        result = CliRunner().invoke(main, "fit absent.csv -k 2 --output segments.csv")
    assert "segments.csv is open in another program" in result.stderr


def test_saving_waits_for_a_file_that_is_open_for_a_moment(monkeypatch):
    gpukm.fit(X, 1).save("model")
    model = gpukm.fit(X, 2)
    with open("model", "rb") as scanner:
        monkeypatch.setattr(archive, "_PATIENCE", 0.1)
        with pytest.raises(PermissionError, match="open in another program: 'model'"):
            model.save("model")
        assert (os.listdir(), len(gpukm.load("model").centers)) == (["model"], 1)
        monkeypatch.setattr(archive, "_PATIENCE", 20)
        threading.Timer(0.3, scanner.close).start()
        model.save("model")
    assert len(gpukm.load("model").centers) == 2


def test_a_tables_copy_is_removed_though_a_pass_was_left_unfinished(tmp_path):
    Path("t.csv").write_text("1,2\n3,4\n")
    Path("temp").mkdir()
    script = """
import pathlib
from gpukm.io import File, ReadOptions
rows = File(pathlib.Path("t.csv"), ReadOptions()).open().pieces(1)
print(next(rows).tolist(), len(list(pathlib.Path("temp").iterdir())))
"""
    variables = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=variables)
    assert (done.stdout.strip(), done.stderr, os.listdir("temp")) == (b"[[1.0, 2.0]] 1", b"", [])


@pytest.mark.parametrize("name", ["X.npy", "X.csv"])
def test_a_fit_leaves_its_file_closed(name):
    (np.save if name == "X.npy" else np.savetxt)(name, X)
    model = gpukm.fit(name, 2)
    assert not archive.is_held_open(Path(name))
    assert model.inertia == 1


WITH_A_DRIVER_FOR_CUDA_12 = """
from gpukm.backends import nvml
nvml.gpu_names = lambda: ("NVIDIA L4",)
nvml.pynvml.nvmlSystemGetCudaDriverVersion = lambda: 12040
"""


@pytest.mark.parametrize("driver", ["", WITH_A_DRIVER_FOR_CUDA_12], ids=["none", "older"])
def test_cupy_for_cuda_13_without_its_driver_does_not_crash(driver):
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.driver.get_build_version() < 13000 or nvml.gpu_names():
        pytest.skip("CuPy is older, or there is a driver")
    script = f"{driver}import cupy, gpukm; print(gpukm.fit([[0.0], [1]], 2).backend)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "numpy", done.stderr
    if driver:
        assert re.search(r"needs a driver for CUDA 13.*cupy-cuda12x", done.stderr)
    else:
        assert command("doctor").returncode == 0


def test_numpys_blas_is_found_so_that_its_threads_can_be_limited():
    bundled = Path(np.__file__).parents[1].glob("numpy.libs/*blas*")
    found = {Path(library.filepath) for library in device._blas_libraries()}
    assert found
    assert found >= set(bundled)


def test_ctrl_c_ends_the_wait_for_a_batch():
    script = """
import time, types
from gpukm.backends.numpy.batch import run_on_threads
def task(member):
    time.sleep(0.2)
    print("working", flush=True)
    for _ in range(600):
        time.sleep(0.1 * (not member.cancelled))
    print(member.cancelled)
try:
    run_on_threads([task], [types.SimpleNamespace(cancelled=False)], 1)
except KeyboardInterrupt:
    print("interrupted")
"""
    words, flags = (sys.executable, "-c", script), ctrl_c.OWN_CONSOLE
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, creationflags=flags) as process:
        assert process.stdout.readline() == "working\n"
        ctrl_c.press(process)
        assert process.stdout.read().split() == ["True", "interrupted"]
