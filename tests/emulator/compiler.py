"""Builds a kernel's source with g++, and launches it through the runtime in native/."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
# Each library is named by all that it was built from, so every checkout can share them.
BUILD = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpukm" / "emulator"
_PARAMETER_BYTES = 128
_COMMON = "-std=c++20 -O2 -march=native -fPIC -fno-strict-aliasing -fno-math-errno"
_RUNTIME = f"{_COMMON} -U_FORTIFY_SOURCE -fcf-protection=none -fno-semantic-interposition -shared"
_KERNEL = (
    f"{_COMMON} -ffp-contract=fast -fno-tree-loop-distribute-patterns "
    "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -c"
)
_one_at_a_time = threading.Lock()


class KernelFault(Exception):
    """A kernel did what a GPU would punish, sooner or later."""


class Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "slots", "arrays")),
        *((name, ctypes.c_void_p) for name in ("shared_begin", "shared_end")),
        *((name, ctypes.c_uint64) for name in ("slot_bytes", "array_count", "blocks", "threads")),
        *((name, ctypes.c_uint64) for name in ("dynamic_bytes", "seed", "layer")),
        *((name, ctypes.c_uint64) for name in ("bytes_read", "bytes_written", "bank_conflicts")),
        ("error", ctypes.c_char * 256),
    )


def missing():
    """Why the emulator cannot run here, or None."""
    return None if sys.platform == "linux" and shutil.which("g++") else "it needs Linux and g++"


@cache
def _native_text():
    macros = subprocess.check_output(
        ["g++", "-march=native", "-xc++", "-dM", "-E", "/dev/null"], text=True
    )
    compiler = "".join(sorted(macros.splitlines()))  # its version, and this CPU's instructions
    sources = "".join(path.read_text() for path in sorted(NATIVE.iterdir()))
    return compiler + sources + _RUNTIME + _KERNEL


def _gcc(*arguments, source=None):
    done = subprocess.run(["g++", *arguments], input=source, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def _built(text, build):
    """The library that `build(folder)` leaves in its folder, made once for each text."""
    path = BUILD / f"{hashlib.sha256((_native_text() + text).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            build(folder)
            os.replace(f"{folder}/library.so", path)
    return path


@cache
def _runtime():
    def build(folder):
        _gcc(*_RUNTIME.split(), *NATIVE.glob("*.cpp"), "-o", f"{folder}/library.so")

    return ctypes.CDLL(_built("", build), ctypes.RTLD_GLOBAL)


class Library:
    def __init__(self, source):
        names = re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", source)
        text = source.replace("#ifndef GPUKM_PTX", '#include "ptx.h"\n#ifndef GPUKM_PTX')
        text = "\n".join(['#include "builtins.h"', text, *(f"EXPORT({name})" for name in names)])

        def build(folder):
            _gcc(*_KERNEL.split(), f"-I{NATIVE}", "-xc++", "-", "-o", f"{folder}/k.o", source=text)
            _gcc(
                "-shared",
                "-nostdlib",
                "-Wl,-Bsymbolic",
                f"{folder}/k.o",
                "-o",
                f"{folder}/library.so",
            )

        _runtime()
        self._library = ctypes.CDLL(_built(text, build))
        self._library.shared_begin.restype = self._library.shared_end.restype = ctypes.c_void_p

    def parameter_sizes(self, name):
        sizes = []
        while size := getattr(self._library, f"size_in_{name}")(len(sizes)):
            sizes.append(size)
        return sizes

    def launch(self, name, blocks, threads, dynamic_bytes, parameters, arrays, seed, layer):
        """`parameters` are bytes, and `arrays` the address ranges that the kernel may touch."""
        slots = b"".join(parameter.ljust(_PARAMETER_BYTES) for parameter in parameters)
        ranges = (ctypes.c_uint64 * (2 * len(arrays)))(*(end for pair in arrays for end in pair))
        launch = Launch(
            ctypes.cast(getattr(self._library, f"run_{name}"), ctypes.c_void_p),
            ctypes.cast(slots, ctypes.c_void_p),
            ctypes.addressof(ranges),
            self._library.shared_begin(),
            self._library.shared_end(),
            *(len(slots), len(arrays), blocks, threads, dynamic_bytes, seed, layer),
        )
        with _one_at_a_time:
            _runtime().run_launch(ctypes.byref(launch))
        if launch.error:
            raise KernelFault(f"{name}: {launch.error.decode()}")
        return launch
