"""Builds the CPU kernels of a bare checkout with CMake, which needs no network, unlike pip."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile

from tests.gpu_check import BUILD, ROOT, emulated


def _build_type():
    """A rehearsal times nothing, so it builds without optimising, which is much quicker."""
    return "None" if emulated() else "Release"


def folder():
    """Where the extension is kept. Its name follows the sources' text, as copies lose dates."""
    digest = hashlib.sha256(f"{sys.version} {_build_type()}".encode())
    for path in [ROOT / "CMakeLists.txt", *sorted(ROOT.glob("kernels/cpu/**/*.*"))]:
        digest.update(path.read_bytes())
    return BUILD / f"extension-{digest.hexdigest()[:12]}"


def main():
    import nanobind

    def cmake(*arguments):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        variables = {"PATH": path, "GPUKM_BUILD": "portable" if emulated() else "native"}
        subprocess.run(["cmake", *arguments], env=os.environ | variables, check=True)

    settings = {
        "CMAKE_BUILD_TYPE": _build_type(),
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as objects:
        cmake("-G", "Ninja", "-S", ROOT, "-B", objects, "--log-level=WARNING", *definitions)
        cmake("--build", objects)
        cmake("--install", objects, "--prefix", folder())


if __name__ == "__main__":
    main()
