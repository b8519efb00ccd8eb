"""Which paths a CPU gets, and AVX-VNNI on a CPU without it."""

import platform
import re
import sys
from pathlib import Path

import pytest

from gpukm.backends.compiled import library
from tests.backends.compiled.test_builds import OF_THE_8_BIT_PRODUCT, need, run

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="for x86-64 Linux"
)

AVX2 = {"avx2", "fma", "f16c", "bmi1", "bmi2", "popcnt"}
LINUX_FLAGS = {
    "avx512": AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
    "avxvnni": AVX2 | {"avx_vnni"},
    "avx2": AVX2,
    "portable": set(),
}
WITH_THE_HANDLER = """
import ctypes, sys, pytest, _gpukm_cpu
handler, is_native = ctypes.CDLL(sys.argv[1]), "avxvnni" in _gpukm_cpu.paths
assert handler.install() == 0
_gpukm_cpu.paths = ["avxvnni", "portable"]
failed = pytest.main(["-qx", "-p", "no:cacheprovider", "-p", "no:faulthandler", *sys.argv[2:]])
assert is_native or ctypes.c_long.in_dll(handler, "emulated").value > 1e6
sys.exit(failed)
"""


def test_the_paths_are_those_that_linux_sees():
    flags = set(re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)[1].split())
    assert library.extension.paths == [path for path in LINUX_FLAGS if LINUX_FLAGS[path] <= flags]


@pytest.mark.slow
@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("cpu", "fastest"),
    [
        ("Nehalem", "portable"),
        ("SandyBridge", "portable"),
        ("Haswell", "avx2"),
        ("Haswell,-bmi2", "portable"),
        ("Haswell,-xsave", "portable"),  # as under a system that does not save AVX's registers
    ],
)
def test_an_older_cpu_gets_a_path_that_it_can_run(cpu, fastest):
    need("qemu-x86_64")
    script = "import _gpukm_cpu as c; print(c.paths[0]); __import__('_gpukm_cpu_' + c.paths[0])"
    assert run("qemu-x86_64", "-cpu", cpu, sys.executable, "-c", script) == fastest


@pytest.mark.slow
@pytest.mark.toolchain
def test_avxvnni_with_its_one_instruction_emulated(tmp_path):
    folder, handler = Path(__file__).parent, tmp_path / "handler.so"
    run("cc", "-O2", "-shared", "-fPIC", folder / "vpdpbusd.c", "-o", handler)
    files = (folder / f"test_{name}.py" for name in ("screens", "axes", "twins", "released_bits"))
    chosen = f"avxvnni and ({OF_THE_8_BIT_PRODUCT} or (avxvnni-2- and float16))"
    assert " passed" in run(sys.executable, "-c", WITH_THE_HANDLER, handler, *files, "-k", chosen)
