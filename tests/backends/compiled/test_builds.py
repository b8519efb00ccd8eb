"""The kernels under the sanitizers, from clang, and for aarch64. No build may warn."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.toolchain]

ROOT = Path(__file__).parents[3]
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
# The build takes the installed extension's place before gpukm is imported.
RUN_TESTS = """
import importlib.machinery, sys, pytest
class Build:
    def find_spec(name, *_):
        if name.startswith("_gpukm_cpu"):
            return importlib.machinery.PathFinder.find_spec(name, [sys.argv[1]])
sys.meta_path.insert(0, Build)
from gpukm.backends.compiled import library
for extension in library.extension, *map(library.kernels_of, library.extension.paths):
    assert extension.__file__.startswith(sys.argv[1])
sys.exit(pytest.main(["-qx", "--capture=sys", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""
KERNEL_TESTS = (
    "hierarchy",
    "neighbors",
    "twins",
    "screens",
    "pruning",
    "released_bits",
    "mixture",
    "projection",
)


def run(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    inherited["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=ROOT, env=inherited | variables, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[:6000]
    return done.stdout.strip()


def build(compiler, flags, folder, sets="all"):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    settings = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": f"{flags} -Werror",
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": run(sys.executable, "-m", "nanobind", "--cmake_dir"),
    }
    definitions = (f"-D{key}={settings[key]}" for key in settings)
    run("cmake", "-G", "Ninja", "-B", folder, *definitions, GPUKM_BUILD=sets)
    run("cmake", "--build", folder, "--parallel", "2")
    (portable,) = folder.glob("_gpukm_cpu_portable*.so")
    return portable


def passes_the_kernel_tests(extension, **variables):
    files = (f"tests/backends/compiled/test_{name}.py" for name in KERNEL_TESTS)
    return " passed" in run(sys.executable, "-c", RUN_TESTS, extension.parent, *files, **variables)


def test_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    extension = build("g++", f"-Og {SANITIZERS}", tmp_path, "native")
    assert b"__asan_report" in extension.read_bytes()
    runtimes = (run("g++", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++"))
    options = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    assert passes_the_kernel_tests(extension, **options)


def test_from_clang(tmp_path):
    assert passes_the_kernel_tests(build("clang++", "-O3", tmp_path))


def test_for_aarch64(tmp_path):
    """It is linked but not run. A fused multiply-add there would change the reference's bits."""
    extension = build("aarch64-linux-gnu-g++", "-O3", tmp_path)
    code = run("aarch64-linux-gnu-objdump", "-d", extension)
    assert "smlal" in code, "the 8-bit product is not vectorised"
    assert not {"fmla", "fmls", "fmadd", "fmsub", "fnmsub"} & set(code.split())
