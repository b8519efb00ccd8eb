"""The extension built from kernels/cpu/, and which of its instruction sets is used."""

import os
import warnings
from functools import cache
from importlib import import_module
from typing import Any

try:
    extension: Any = import_module("_gpukm_cpu")
except ImportError as error:
    extension, _missing = None, str(error)

VARIABLE = "GPUKM_CPU"
PLAIN = "numpy"
DESCRIPTIONS = {  # the fastest first
    "avx512": "compiled, AVX-512 VNNI",
    "avx2": "compiled, AVX2",
    "portable": "compiled, portable",
    PLAIN: "plain NumPy",
}

Kernels = Any  # a submodule of the extension


@cache
def available_paths() -> tuple[str, ...]:
    return tuple(path for path in DESCRIPTIONS if path == PLAIN or hasattr(extension, path))


def chosen_path() -> str:
    path = os.environ.get(VARIABLE) or available_paths()[0]
    if path not in available_paths():
        raise ValueError(
            f"{VARIABLE} is {path!r}, but this CPU and installation have only "
            f"{', '.join(map(repr, available_paths()))}: name one of those, or unset it"
        )
    return path


def warn_if_missing() -> None:
    if extension is None and not os.environ.get(VARIABLE):
        _warn_once()


@cache
def _warn_once() -> None:
    warnings.warn(
        f"gpukm's compiled CPU kernels are missing ({_missing}), so it runs on plain NumPy: the "
        "results are the same, but it is many times slower. Install g++ or clang, and then "
        f"install gpukm again; or set {VARIABLE}={PLAIN} to go on without this warning",
        RuntimeWarning,
        stacklevel=2,
    )
