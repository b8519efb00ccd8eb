"""make gpu-kit: gathers into gpu-kit/ what `make gpu-check` needs and a GPU machine may lack.

That is the data, from the folder that GPUKM_DATA names, and wheels: the peers, nanobind, and those
of gpukm's requirements that the reference machine does not have.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from tests.gpu_check import KIT, ROOT

# What the reference GPU machine has of the packages that gpukm, its tests and its tables can use,
# beside CuPy, PyTorch, Triton, CMake and ninja. The rehearsal has only these and CuPy.
REFERENCE_PACKAGES = (
    *("click", "narwhals", "numpy", "nvidia-ml-py", "psutil", "pyarrow", "scikit-learn", "scipy"),
    *("threadpoolctl", "tqdm", "h5py", "matplotlib", "pandas"),
    *("hypothesis", "packaging", "pytest", "pytest-xdist"),
)
REFERENCE_PYTHON = "3.12"
PEERS = "flashlib==0.4.0", "flash-kmeans==0.3.1"  # bench/gpu_peers.py reaches into these versions
DATA = "mnist.npz", "places.npz", "letter.npz"
# pip takes a wheel only for the very glibc versions that are named.
_PLATFORMS = [f"manylinux{glibc}_x86_64" for glibc in ("_2_28", "_2_27", "_2_17", "2014")]


def lacking_requirements():
    """To run gpukm and to build its extension, which is done with CMake alone."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["build-system"]["requires"]
    unneeded = {*REFERENCE_PACKAGES, "scikit-build-core"}
    return [each for each in wanted if canonicalize_name(Requirement(each).name) not in unneeded]


def gather(data, python_version):
    wheels = KIT / "wheels"
    shutil.rmtree(wheels, ignore_errors=True)  # or there could be two versions of a package
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += [f"--dest={wheels}", f"--python-version={python_version}"]
    download += [f"--platform={platform}" for platform in _PLATFORMS]
    subprocess.run([*download, "--no-deps", *PEERS], check=True)  # which would bring PyTorch
    subprocess.run([*download, *lacking_requirements()], check=True)
    for wheel in list(wheels.iterdir()):
        if parse_wheel_filename(wheel.name)[0] in REFERENCE_PACKAGES:
            wheel.unlink()
    (KIT / "data").mkdir(exist_ok=True)
    for name in DATA:
        (KIT / "data" / name).write_bytes((data / name).read_bytes())


def unpack_wheels(folder):
    """Empties `folder` and fills it with the kit's packages, ready for `sys.path`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for wheel in sorted(KIT.glob("wheels/*.whl")):
        if parse_wheel_filename(wheel.name)[3].isdisjoint(sys_tags()):
            print(f"{wheel.name} is left out, as it is for another Python or platform.")
            continue
        with ZipFile(wheel) as archive:
            archive.extractall(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-version", default=REFERENCE_PYTHON, help="of the GPU machine")
    arguments, data = parser.parse_args(), Path(os.environ.get("GPUKM_DATA", ""))
    if absent := [name for name in DATA if not (data / name).exists()]:
        sys.exit(f"GPUKM_DATA must name a folder with {' and '.join(absent)}: see docs/testing.md")
    gather(data, arguments.python_version)
    sizes = {path.relative_to(ROOT): path.stat().st_size for path in sorted(KIT.glob("*/*"))}
    for name, size in (sizes | {"in all": sum(sizes.values())}).items():
        print(f"{size / 2**20:5.1f} MiB  {name}")


if __name__ == "__main__":
    main()
