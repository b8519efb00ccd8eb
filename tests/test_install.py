"""The package works once installed: from a stable-ABI wheel, and from git without a compiler."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.utils import parse_wheel_filename

from gpukm.backends.compiled import library
from tests.backends.compiled import every_result
from tests.bare import bare_python
from tests.every_method import CENTROID_METHODS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheel")]

ROOT = Path(__file__).parents[1]
QUICK_BUILD = {"CXXFLAGS": "-O0", "SKBUILD_CMAKE_BUILD_TYPE": "None", "GPUKM_BUILD": ""}
VERSIONS = "3.12", "3.14"  # the first builds the wheel
VECTOR_SETS = {"x86_64": ("avx2", "avx512"), "aarch64": ("neon",), "arm64": ("neon",)}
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


def copy_of_the_checkout(folder):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, folder / "source", ignore=ignored)


def assert_complete(site):
    """Every file that is not Python's or an extension."""
    kernels, sources = site / "gpukm" / "kernels", ROOT / "kernels"
    installed = {path.relative_to(kernels) for path in kernels.rglob("*") if path.is_file()}
    assert installed == {path.relative_to(sources) for path in sources.rglob("*.cu*")}
    assert (site / "gpukm" / "py.typed").exists()
    assert (site / "gpukm" / "__init__.pyi").exists()
    assert list(site.glob("gpukm-*.dist-info/licenses/LICENSE"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """By version, the folder of programs of a new Python. It holds no compiler."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    folder = tmp_path_factory.mktemp("pythons")
    create = "micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"
    for version in VERSIONS:
        run(*create, f"--prefix={folder / version}", f"python={version}", "pip", folder=folder)
    return {version: folder / version / "bin" for version in VERSIONS}


@pytest.fixture(scope="module")
def wheel(programs, tmp_path_factory):
    """Built from the sdist, which must therefore be complete too."""
    folder = tmp_path_factory.mktemp("wheel")
    source = copy_of_the_checkout(folder)
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, source, folder=folder)
    pip = programs[VERSIONS[0]] / "python", "-m", "pip", "wheel", "--no-deps", "--no-cache-dir"
    run(*pip, *folder.glob("*.tar.gz"), folder=folder, **QUICK_BUILD)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.mark.toolchain
def test_the_wheel_has_every_instruction_set_and_keeps_to_the_stable_abi(wheel):
    (tag,) = parse_wheel_filename(wheel.name)[3]
    assert (tag.interpreter, tag.abi) == ("cp312", "abi3")
    with ZipFile(wheel) as archive:
        extensions = {name for name in archive.namelist() if name.endswith(".so")}
    sets = "portable", *VECTOR_SETS.get(platform.machine(), ())
    assert extensions == {"_gpukm_cpu.abi3.so", *(f"_gpukm_cpu_{each}.abi3.so" for each in sets)}
    run(sys.executable, "-m", "abi3audit", "--strict", wheel, folder=wheel.parent)
    if sys.platform == "linux":  # it needs no library that a system may lack
        shown = run(sys.executable, "-m", "auditwheel", "show", wheel, folder=wheel.parent).stdout
        assert 'consistent with the following platform tag: "manylinux_' in " ".join(shown.split())


@pytest.mark.toolchain
@pytest.mark.parametrize("version", VERSIONS)
def test_the_wheel_works_where_there_is_no_compiler(version, programs, wheel, tmp_path):
    python, gpukm = programs[version] / "python", programs[version] / "gpukm"
    there = {"folder": tmp_path, "PATH": str(programs[version]), "PYTHONDONTWRITEBYTECODE": ""}
    run(sys.executable, "-m", "uv", "pip", "install", f"--python={python}", wheel, **there)

    demo = run(gpukm, "demo", "--json", **there)
    assert len(json.loads(demo.stdout)["fits"]) == len(CENTROID_METHODS)
    assert "slower" not in demo.stderr
    facts = json.loads(run(python, "-m", "gpukm", "doctor", "--json", **there).stdout)
    assert facts["python"].startswith(version)
    assert facts["cpu"] == library.describe()
    run(gpukm, "fit", *PENGUINS, "--report", "report.html", **there)  # it needs its templates
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")
    assert_complete(programs[version].parent / "lib" / f"python{version}" / "site-packages")

    # These Pythons may have a later NumPy than this one.
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    run(python, "-Werror", "-m", every_result.__name__, "results", **there)
    every_result.assert_same_as_here(tmp_path / "results")


def test_from_git_without_a_compiler_it_works_and_says_once_that_it_is_slower(tmp_path):
    source, site = copy_of_the_checkout(tmp_path), tmp_path / "site"
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *command, folder=source)
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", site
    run(*pip, f"git+{source.as_uri()}", folder=tmp_path, CXX=str(tmp_path / "no-such-compiler"))
    assert_complete(site)

    python, there = bare_python(tmp_path / "bare"), {"folder": tmp_path, "PYTHONPATH": str(site)}
    script = "from gpukm.backends.cuda.launch.loader import KERNELS; print(KERNELS)"
    assert Path(run(python, "-c", script, **there).stdout.strip()) == site / "gpukm" / "kernels"
    fits = run(python, "-c", TWO_FITS, **there)
    assert fits.stdout.split() == ["1.0", "1.0"]
    assert fits.stderr.count("many times slower") == 1
    assert "Install g++ or clang" in run(python, "-m", "gpukm", "doctor", **there).stdout
