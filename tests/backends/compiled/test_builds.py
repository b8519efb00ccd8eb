"""The kernels under the sanitizers, on emulated Arm CPUs, and for macOS. No build may warn."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.backends.compiled import arm, every_result

pytestmark = [pytest.mark.slow, pytest.mark.toolchain]

ROOT = Path(__file__).parents[3]
# A float that no integer can hold becomes another integer on Arm than on x86, so none may be cast.
SANITIZERS = (
    "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all "
    "-D_GLIBCXX_ASSERTIONS"
)
# The build takes the installed extension's place before gpukm is imported.
RUN_TESTS = """
import importlib.machinery, sys, pytest
class Build:
    def find_spec(name, *_):
        if name.startswith("_gpukm_cpu"):
            return importlib.machinery.PathFinder.find_spec(name, [sys.argv[1]])
sys.meta_path.insert(0, Build)
from gpukm.backends.compiled import library
for extension in library.extension, library.kernels_of(library.extension.paths[0]):
    assert extension.__file__.startswith(sys.argv[1])
options = "-qx", "--capture=sys", "--assert=plain", "-o", "addopts=", "-p", "no:cacheprovider"
sys.exit(pytest.main([*options, *sys.argv[2:]]))
"""
KERNEL_TESTS = "hierarchy neighbors twins screens pruning released_bits mixture projection"
# For `pytest -k`: the tests that are sharpest on that product, for the few products that they take.
OF_THE_8_BIT_PRODUCT = (
    "within_the_bounds or bound_is_reached or any_axes or every_search or widest_rows"
)


def run(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    inherited["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=ROOT, env=inherited | variables, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[:6000]
    return done.stdout.strip()


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def build(compiler, flags, folder, *targets, python=sys.executable, sets="all"):
    need(compiler)
    settings = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": f"{flags} -Werror",
        "Python_EXECUTABLE": python,
        "nanobind_DIR": run(sys.executable, "-m", "nanobind", "--cmake_dir"),
    }
    definitions = (f"-D{key}={settings[key]}" for key in settings)
    run("cmake", "-G", "Ninja", "-B", folder, *definitions, GPUKM_BUILD=sets)
    run("ninja", "-C", folder, "-j2", *targets)


def passes(python, folder, names, chosen, **variables):
    """Runs the tests in these files that `pytest -k` chooses, on the extensions in the folder."""
    files = (f"tests/backends/compiled/test_{name}.py" for name in names.split())
    return " passed" in run(python, "-c", RUN_TESTS, folder, *files, "-k", chosen, **variables)


def test_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    build("g++", f"-Og {SANITIZERS}", tmp_path, sets="native")
    assert b"__asan_report" in next(tmp_path.glob("_gpukm_cpu_portable*.so")).read_bytes()
    runtimes = (run("g++", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++"))
    options = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    chosen = "not test_plain and not (portable and many_cases)"  # plain NumPy has no C++
    assert passes(sys.executable, tmp_path, KERNEL_TESTS, chosen, **options)


@pytest.fixture(scope="module")
def for_arm(tmp_path_factory):
    """The emulated Python, and the folder of its extensions.

    They lack the portable path, whose code is x86's. These flags compile faster than -O3, and would
    still fuse a multiplication with an addition if CMakeLists.txt allowed that.
    """
    need("qemu-aarch64", "aarch64-linux-gnu-g++", "apt-get")
    root, folder = arm.installed(), tmp_path_factory.mktemp("arm")
    flags = f"-O1 -fexpensive-optimizations -idirafter {root}/usr/include"
    targets = "_gpukm_cpu", "_gpukm_cpu_neon"
    build("aarch64-linux-gnu-g++", flags, folder, *targets, python=root / "python")
    return root / "python", folder


@pytest.mark.xdist_group("arm")
class TestOnArm:
    @pytest.mark.parametrize(
        ("cpu", "found"),
        [
            (arm.WITH_I8MM, "neon portable True"),
            (arm.WITH_DOT_PRODUCTS, "neon portable False"),
            (arm.WITH_NEITHER, "portable False"),
        ],
    )
    def test_the_paths_follow_the_cpu(self, for_arm, cpu, found):
        python, folder = for_arm
        script = "import _gpukm_cpu; print(*_gpukm_cpu.paths, _gpukm_cpu.has_i8mm)"
        assert run(python, "-c", script, PYTHONPATH=folder, QEMU_CPU=cpu) == found

    def test_the_kernels(self, for_arm):
        names = (
            "screens axes twins neighbors hierarchy mixture projection distance_sums released_bits"
        )
        too_long = "many_cases or wander or test_wide_rows or of_wide_rows or too_wide or far_cells"
        chosen = f"neon and not ({too_long}) and (not released_bits or neon-2-)"
        assert passes(*for_arm, names, chosen, QEMU_CPU=arm.WITH_DOT_PRODUCTS)

    def test_the_matrix_instructions(self, for_arm):
        chosen = f"neon and ({OF_THE_8_BIT_PRODUCT} or (neon-2- and wide))"
        assert passes(*for_arm, "screens axes twins released_bits", chosen, QEMU_CPU=arm.WITH_I8MM)

    @pytest.mark.parametrize("path", ["neon", "numpy"])
    def test_every_method_gives_this_cpus_bits(self, for_arm, path, tmp_path):
        python, folder = for_arm
        variables = {"PYTHONPATH": folder, "QEMU_CPU": arm.WITH_I8MM, "GPUKM_CPU": path}
        run(python, "-m", every_result.__name__, tmp_path / "results", **variables)
        every_result.assert_same_as_here(tmp_path / "results")


def test_the_sources_compile_for_macos(tmp_path):
    """By clang 16, with the headers of libc++ and of macOS 11 that Zig brings. There `size_t` is
    not `uint64_t`, for one thing. Nothing is linked or run.
    """
    if not find_spec("ziglang"):
        pytest.skip("ziglang is not installed")
    zig, kernels = Path(find_spec("ziglang").origin).parent, ROOT / "kernels/cpu"
    systems = "aarch64-macos.11-none", "any-macos.11-any", "any-macos-any"
    headers = (
        *(zig / "lib" / name for name in ("libcxx/include", "libcxxabi/include", "include")),
        *(zig / "lib/libc/include" / name for name in systems),
        sysconfig.get_path("include"),
        run(sys.executable, "-m", "nanobind", "--include_dir"),
    )
    clang = (
        *(zig / "zig", "clang", "--target=arm64-apple-macos11", "-march=armv8.2-a+dotprod"),
        *("-std=c++20", "-Wall", "-Wextra", "-Werror", "-nostdinc", f"-I{kernels}"),
        *(f"-isystem{folder}" for folder in headers),
        *("-D_LIBCPP_ABI_VERSION=1", "-D_LIBCPP_ABI_NAMESPACE=__1"),
        *("-DGPUKM_ISA=neon", '-DGPUKM_ISA_HEADER="isa/neon.h"', "-DGPUKM_MODULE_NAME=neon"),
        '-DGPUKM_PRODUCT_HEADER="isa/i8mm.h"',
    )
    everything = tmp_path / "everything.cpp"  # so that the headers are read only once
    everything.write_text("".join(f'#include "{each}"\n' for each in kernels.rglob("*.cpp")))
    run(*clang, "-fsyntax-only", everything)
    run(*clang, "-O2", "-c", ROOT / "bench/screens.cpp", "-o", tmp_path / "screens.o")  # assembly
