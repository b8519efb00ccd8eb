"""A Python that has gpukm's requirements, but neither gpukm nor its extension."""

import sysconfig
import venv
from pathlib import Path


def bare_python(folder):
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "gpukm" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    return str(folder / "bin" / "python")
