"""Windows, under Wine. This is also the test of the kernels as clang builds them."""

import re

import pytest

from gpukm.backends.compiled import library
from tests import wine

pytestmark = [pytest.mark.slow, pytest.mark.toolchain, pytest.mark.xdist_group("wine")]

QUICK = "not (slow or emulator or gpu or nvrtc)"
KERNEL_TESTS = "released_bits", "twins", "neighbors", "hierarchy", "mixture", "team", "process"
MOST_AT_RISK = (
    "test_windows.py",
    *(f"backends/compiled/test_{name}.py" for name in KERNEL_TESTS),
    "io/test_formats.py",
    "io/test_advice.py",
    "io/test_output.py",
    "run/test_checkpoint.py",
)


@pytest.fixture(scope="module", autouse=True)
def prepared():
    """With the fastest path alone, as each takes minutes to build."""
    if absent := wine.missing():
        pytest.skip(f"not installed: {', '.join(absent)}")
    wine.prepare("_gpukm_cpu", library.kernels_of(library.extension.paths[0]).__name__)


def test_the_extensions_have_this_cpus_paths_and_need_no_dll_of_the_compilers():
    paths = wine.python("-c", "import _gpukm_cpu; print(*_gpukm_cpu.paths)").split()
    assert paths == library.extension.paths
    headers = wine.output_of(f"{wine.TARGET}-objdump", "-p", *wine.BUILD.glob("*.pyd"))
    needed = set(re.findall(r"DLL Name: (\S+)", headers))
    assert needed == {"KERNEL32.dll", "msvcrt.dll", "python3.dll"}  # the last is the stable ABI's


def test_the_tests_that_are_most_at_risk():
    files = (f"tests/{name}" for name in MOST_AT_RISK)
    chosen = " and ".join(f"not {path}" for path in library.extension.paths[1:])
    assert " passed" in wine.python("-m", "pytest", "-q", "-m", QUICK, "-k", chosen, *files)
