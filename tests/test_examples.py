"""The examples and the README's code run, and the package works once installed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.data import real_file

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def output_of(*command, folder, **environment):
    environment = os.environ | {"PYTHONPATH": ""} | environment
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(
    ("name", "expected", "picture"),
    [
        ("mnist", "medoids    manhattan cost", "centres.png"),
        ("colours", "273,280 pixels in 16 colours", "colours.png"),
        ("topics", "hyperbolic", None),
        ("larger_than_memory", "the same bits: True", None),
    ],
)
def test_example(name, expected, picture, tmp_path):
    assert expected in output_of(sys.executable, ROOT / "examples" / f"{name}.py", folder=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ([picture] if picture else [])


def test_every_method_on_all_of_mnist(tmp_path):
    script = ROOT / "examples" / "mnist.py"
    output = output_of(sys.executable, script, real_file("mnist.npz"), folder=tmp_path)
    lloyd, fekm, *others = map(float, re.findall(r"euclidean cost (\S+),", output))
    assert lloyd == fekm
    assert max(others) < 1.03 * lloyd


def test_the_readmes_code(tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    assert "1797" in output_of(sys.executable, "-c", code, folder=tmp_path)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(route, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    if route == "wheel":
        output_of(sys.executable, "-m", "build", "--outdir", tmp_path, source, folder=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            output_of("git", *command, folder=source)
        package = f"git+{source.as_uri()}"
    install = sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package
    output_of(*install, folder=tmp_path)

    installed = {"folder": tmp_path, "PYTHONPATH": str(site)}
    demo = output_of(sys.executable, site / "bin" / "gpukm", "demo", "--json", **installed)
    assert len(json.loads(demo)["fits"]) == 7
    script = "from gpukm.backends.cuda.loader import KERNELS; print(KERNELS)"
    kernels = Path(output_of(sys.executable, "-c", script, **installed).strip())
    assert kernels == site / "gpukm" / "kernels"
    assert set(os.listdir(kernels)) == set(os.listdir(ROOT / "kernels"))
    assert (site / "gpukm" / "py.typed").exists()
    assert list(site.glob("gpukm-*.dist-info/licenses/LICENSE"))
