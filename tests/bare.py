"""A Python that has gpukm's requirements, but neither gpukm nor its extension."""

import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def bare_python(folder, only=None):
    """With every installed package, or with `only` these and what they require."""
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    if only is None:
        entries = Path(sysconfig.get_path("purelib")).iterdir()
    else:
        entries = {entry for name in _with_requirements(only) for entry in _entries(name)}
    for entry in entries:
        if "gpukm" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    return str(folder / "bin" / "python")


def _with_requirements(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            for each in map(Requirement, distribution(name).requires or ()):
                if each.marker is None or each.marker.evaluate({"extra": ""}):
                    waiting.append(each.name)
    return found


def _entries(name):
    """A package's files and folders at the top of site-packages."""
    package = distribution(name)
    tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
    return [Path(package.locate_file(top)) for top in tops]
