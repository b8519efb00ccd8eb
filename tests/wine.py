"""conda-forge's Windows Python under Wine, with the CPU kernels cross-compiled by clang.

`python -m tests.wine ARGUMENTS` runs that Python on the checkout. What it downloads and builds
is kept in build/wine, which may be removed at any time.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path, PureWindowsPath

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build" / "wine"
PYTHON, BUILD = HOME / "python", HOME / "build"
TARGET = "x86_64-w64-mingw32"
MINGW = f"{TARGET}-g++-posix"
TOOLS = "wine", "micromamba", "clang++", MINGW

# Wine 8 lacks functions that NumPy calls in the C runtime, so conda-forge's copy of Microsoft's
# takes its place. Without propsys, Python does not ask WMI about the machine, which would crash.
# The rest would open windows, or poll for devices.
_VARIABLES = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "ucrtbase=n,b;propsys,mscoree,mshtml,winedbg.exe,winebus.sys,wineusb.sys=",
    "LC_ALL": "C.UTF-8",  # of file names; the code page is 1252, as on most Western machines
    "MPLBACKEND": "agg",  # Matplotlib assumes that Windows has a screen
    # uv compiles no bytecode, so a package's syntax warnings would come at its first import.
    # Zarr's plugin is not needed, and warns if a DLL of its checksums does not load.
    "PYTEST_ADDOPTS": "-W ignore::SyntaxWarning -p no:zarr -o cache_dir=build/wine/pytest",
}
# Extensions written in Rust call this function, which Wine 8 has under its older name alone.
_RANDOM_BYTES = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def missing():
    return [tool for tool in TOOLS if not shutil.which(tool)]


def _environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYT")}
    inherited["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return inherited | _VARIABLES | variables


def output_of(*command, **variables):
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=_environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[:6000]
    return done.stdout.strip()


def _install_python():
    """Not 3.12, where Dask hangs as it calibrates its clock: Wine's ticks are too fine for it."""
    if not (PYTHON / "python.exe").exists():
        platform = "--platform=win-64", "--override-channels", "--channel=conda-forge"
        output_of("micromamba", "create", "--yes", f"--prefix={PYTHON}", *platform, "python=3.13")
        (PYTHON / "random.def").write_text(_RANDOM_BYTES)
        output_of(MINGW, "-shared", PYTHON / "random.def", "-o", PYTHON / "bcryptprimitives.dll")
        # This also makes Wine's registry, which stays incomplete without propsys.
        output_of("wine", "winecfg", "-v", "win10", WINEDLLOVERRIDES="mscoree,mshtml=")
    packages = PYTHON / "Lib" / "site-packages"
    platform = "--python-platform=x86_64-pc-windows-msvc", "--python-version=3.13"
    wanted = "--requirements=pyproject.toml", "--extra=test", "--extra=nvrtc"
    output_of(
        sys.executable, "-m", "uv", "pip", "install", f"--target={packages}", *platform, *wanted
    )
    places = (PureWindowsPath("Z:", folder) for folder in (ROOT, BUILD))
    (packages / "gpukm.pth").write_text("".join(f"{place}\n" for place in places))
    # shutil would call this function, which Wine 8 lacks.
    (packages / "wine.pth").write_text("import _winapi; vars(_winapi).pop('CopyFile2', None)\n")


def _build_kernels(targets):
    # clang does not find the C++ library where Debian puts it.
    gcc = Path(output_of(MINGW, "-print-libgcc-file-name")).parent
    headers = " ".join(f"-isystem {gcc}/include/{name}" for name in ("c++", f"c++/{TARGET}"))
    settings = {
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_CROSSCOMPILING_EMULATOR": "wine",
        "CMAKE_POLICY_DEFAULT_CMP0190": "NEW",  # so that FindPython uses the emulator
        "CMAKE_CXX_COMPILER": "clang++",
        "CMAKE_CXX_COMPILER_TARGET": TARGET,
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_FLAGS": f"-O2 -Werror {headers}",
        "CMAKE_EXE_LINKER_FLAGS": f"-L{gcc} -pthread -static",
        "CMAKE_MODULE_LINKER_FLAGS": f"-L{gcc} -pthread",
        "Python_EXECUTABLE": PYTHON / "python.exe",
        "Python_INCLUDE_DIR": PYTHON / "include",
        "Python_LIBRARY": PYTHON / "libs" / "python313.lib",
        "Python_SABI_LIBRARY": PYTHON / "libs" / "python3.lib",
        "SKBUILD_SABI_COMPONENT": "Development.SABIModule",
        "NB_SUFFIX": ".pyd",  # nanobind would ask Python for these two without the emulator
        "NB_SUFFIX_S": ".pyd",
        "nanobind_DIR": output_of(sys.executable, "-m", "nanobind", "--cmake_dir"),
    }
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    output_of("cmake", "-G", "Ninja", "-B", BUILD, *definitions, GPUKM_BUILD="native")
    output_of("cmake", "--build", BUILD, "--parallel", "2", "--target", *targets)


def prepare(*targets):
    _install_python()
    _build_kernels(targets)


def python(*arguments):
    return output_of("wine", PYTHON / "python.exe", *arguments)


if __name__ == "__main__":
    prepare("all")
    command = "wine", PYTHON / "python.exe", *sys.argv[1:]
    sys.exit(subprocess.call(command, cwd=ROOT, env=_environment()))
