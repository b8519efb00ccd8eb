"""The package works once installed: from a wheel, an sdist or git, and without a compiler."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bare import bare_python
from tests.every_method import CENTROID_METHODS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
QUICK_BUILD = {"CXXFLAGS": "-O0", "SKBUILD_CMAKE_BUILD_TYPE": "None"}
PENGUINS = ROOT / "examples" / "penguins.csv", "-k3", "--columns=3-6", "--missing=drop"
TWO_FITS = """
import warnings, gpukm
warnings.simplefilter("always")
for _ in range(2):
    print(gpukm.fit([[0.0], [1], [10], [11]], 2, init=[[0], [1]], backend="numpy").inertia)
"""


def run(*command, folder, **environment):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


def install(package, folder, **environment):
    """A function that runs Python with that install, where the checkout's own is out of reach."""
    site = folder / "site"
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", site
    run(*pip, package, folder=folder, **QUICK_BUILD, **environment)
    python = bare_python(folder / "bare")
    return lambda *given: run(python, *given, folder=folder, PYTHONPATH=str(site))


@pytest.mark.parametrize("route", ["sdist, then wheel", "git"])
def test_installed_outside_the_checkout(route, source, tmp_path):
    if route == "git":
        identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *command, folder=source)
        package = f"git+{source.as_uri()}"
    else:
        build = sys.executable, "-m", "build", "--outdir", tmp_path / "dist"
        run(*build, source, folder=tmp_path, **QUICK_BUILD)
        assert len(list(tmp_path.glob("dist/*.tar.gz"))) == 1  # the wheel is built from it
        (package,) = tmp_path.glob("dist/*.whl")
    # The wheel has every instruction set already, so a build from git need not make them again.
    python, site = install(package, tmp_path, GPUKM_BUILD="portable"), tmp_path / "site"

    demo = python(site / "bin" / "gpukm", "demo", "--json")
    assert len(json.loads(demo.stdout)["fits"]) == len(CENTROID_METHODS)
    assert "slower" not in demo.stderr
    assert json.loads(python("-m", "gpukm", "doctor", "--json").stdout)["cpu"].startswith(
        "compiled"
    )
    script = "from gpukm.backends.cuda.launch.loader import KERNELS; print(KERNELS)"
    kernels = Path(python("-c", script).stdout.strip())
    assert kernels == site / "gpukm" / "kernels"
    installed = {path.relative_to(kernels) for path in kernels.rglob("*") if path.is_file()}
    sources = ROOT / "kernels"
    assert installed == {path.relative_to(sources) for path in sources.rglob("*.cu*")}
    python("-m", "gpukm", "fit", *PENGUINS, "--report", "report.html")  # it needs its templates
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")
    assert (site / "gpukm" / "py.typed").exists()
    assert (site / "gpukm" / "__init__.pyi").exists()
    assert list(site.glob("gpukm-*.dist-info/licenses/LICENSE"))


def test_without_a_compiler_it_works_and_says_once_that_it_is_slower(source, tmp_path):
    python = install(source, tmp_path, CXX=str(tmp_path / "no-such-compiler"))
    fits = python("-c", TWO_FITS)
    assert fits.stdout.split() == ["1.0", "1.0"]
    assert fits.stderr.count("many times slower") == 1
    assert "Install g++ or clang" in python("-m", "gpukm", "doctor").stdout
