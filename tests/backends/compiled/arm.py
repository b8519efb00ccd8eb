"""Debian's arm64 Python with aarch64 wheels, for qemu-user. The host's packages do not change."""

import compileall
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpukm")
# At the host's versions, so that a difference in bits is the CPU's.
WHEELS = (
    *("numpy", "scipy", "scikit-learn", "narwhals", "psutil", "threadpoolctl", "tqdm"),
    *("nvidia-ml-py", "pytest", "hypothesis"),
)
DEBIAN_PACKAGES = "python3", "libpython3-dev", "libstdc++6"
PLATFORMS = "manylinux2014_aarch64", "manylinux_2_28_aarch64"

# For QEMU_CPU. SVE and real pointer authentication would only slow the emulation.
WITH_I8MM = "max,sve=off,sme=off,pauth=off"
WITH_DOT_PRODUCTS = "neoverse-n1"
WITH_NEITHER = "cortex-a72"


def installed():
    """The folder that has `python`, a script that starts it, and its files under `usr`."""
    wheels = [f"{name}=={version(name)}" for name in WHEELS]
    digest = hashlib.sha256(repr([wheels, DEBIAN_PACKAGES]).encode()).hexdigest()[:12]
    root = CACHE / f"arm-{digest}"
    if not (root / "python").exists():
        root.mkdir(parents=True, exist_ok=True)
        _unpack_debian(root)
        interpreter = (root / "usr/bin/python3").resolve()
        _install_wheels(wheels, interpreter.name.removeprefix("python"), root)
        # Compiling under emulation would take a minute. This helps if the host has that version.
        compileall.compile_dir(root / "usr/lib" / interpreter.name, quiet=2)
        _write_launcher(interpreter, root)
    return root


def _unpack_debian(root):
    with tempfile.TemporaryDirectory() as state:
        for folder in "lists", "archives":
            Path(state, folder, "partial").mkdir(parents=True)
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::State": state,
            "Dir::State::status": os.devnull,
            "Dir::Cache": state,
            "Debug::NoLocking": "true",
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        subprocess.run([*apt, "update"])  # another source than Debian's may have no arm64
        download = "install", "--download-only", "--no-install-recommends"
        subprocess.run([*apt, *download, *DEBIAN_PACKAGES], check=True)
        for package in Path(state, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def _install_wheels(wheels, python_version, root):
    options = "-q", "--upgrade", "--only-binary=:all:", f"--python-version={python_version}"
    platforms = (f"--platform={name}" for name in PLATFORMS)
    target = f"--target={root}/usr/lib/python3/dist-packages"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *platforms, target, *wheels], check=True
    )


def _write_launcher(interpreter, root):
    command = shlex.join(["qemu-aarch64", "-L", str(root), str(interpreter)])
    home = shlex.quote(str(root / "usr"))
    variables = f"PYTHONHOME={home} PYTHONDONTWRITEBYTECODE="
    (root / "python").write_text(f'#!/bin/sh\n{variables} exec {command} "$@"\n')
    (root / "python").chmod(0o755)
