"""The extensions built from kernels/cpu/, and which instruction set's is used."""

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
DESCRIPTIONS = {
    "avx512": "compiled, AVX-512 VNNI",
    "avxvnni": "compiled, AVX-VNNI",
    "avx2": "compiled, AVX2",
    "neon": "compiled, NEON",
    "portable": "compiled, portable",
    PLAIN: "plain NumPy",
}

_SHARED_EXTENSIONS = {"avxvnni": "avx2"}  # the two differ only in the 8-bit product
_CURE = "Install g++ or clang and then install gpukm again"
_warned = False

Kernels = Any  # one instruction set's extension, or its submodule for a type of centres


@cache
def available_paths() -> tuple[str, ...]:
    """The fastest first."""
    return *(extension.paths if extension else ()), PLAIN


@cache
def kernels_of(path: str) -> Kernels:
    return import_module(f"_gpukm_cpu_{_SHARED_EXTENSIONS.get(path, path)}")


def uses_optional_product(path: str) -> bool:
    """Whether the path has its extension's second 8-bit product; see kernels/cpu/common/simd.h."""
    return path == "avxvnni" or (path == "neon" and extension.has_i8mm)


def chosen_path() -> str:
    path = os.environ.get(VARIABLE) or available_paths()[0]
    if path not in available_paths():
        raise ValueError(
            f"{VARIABLE} is {path!r}, but this CPU and installation have only "
            f"{', '.join(map(repr, available_paths()))}: name one of those, or unset it"
        )
    return path


def describe() -> str:
    if extension is None:
        return f"{DESCRIPTIONS[PLAIN]}, as the compiled kernels are missing ({_missing}). {_CURE}"
    path = chosen_path()
    matrices = " with I8MM" if path == "neon" and uses_optional_product(path) else ""
    return DESCRIPTIONS[path] + matrices + (f", by {VARIABLE}" if os.environ.get(VARIABLE) else "")


def warn_if_missing() -> None:
    global _warned
    if extension is None and not os.environ.get(VARIABLE) and not _warned:
        _warned = True
        warnings.warn(
            f"gpukm's compiled CPU kernels are missing ({_missing}), so it runs on plain NumPy: "
            f"the same results, but many times slower. {_CURE}, or set {VARIABLE}={PLAIN} to "
            "do without this warning",
            RuntimeWarning,
            stacklevel=2,
        )
