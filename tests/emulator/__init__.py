"""Runs the real kernels and the real CUDA backend on the CPU. Never a source of timings."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import gpukm.backends
from tests.emulator import array_math, arrays, kernels, libraries, streams
from tests.emulator.machine import machine

STAND_INS = {
    "cupy": (
        *(arrays.ndarray, arrays.empty, arrays.zeros, arrays.full, arrays.cumsum, arrays.array),
        *(arrays.asarray, arrays.ascontiguousarray, arrays.from_dlpack, arrays.concatenate),
        arrays.argsort,
        *(kernels.RawModule, kernels.RawKernel, streams.get_default_memory_pool),
    ),
    "cupy.cuda": (
        *(streams.Device, streams.Stream, streams.Event, streams.Graph),
        *(streams.MemoryPool, streams.get_current_stream, streams.set_allocator),
    ),
    "cupy.cuda.compiler": (kernels.CompileException,),
    "cupy.cuda.memory": (arrays.OutOfMemoryError,),
    "cupy.cuda.runtime": (
        *(streams.getDevice, streams.getDeviceCount, streams.CUDARuntimeError),
        *(streams.memGetInfo, streams.deviceSynchronize),
    ),
    "cupy.cublas": (libraries.gemm,),
    "cupyx": (arrays.empty_pinned,),
    "cupyx.scipy.sparse": (libraries.csr_matrix,),
}
_BACKEND = "gpukm.backends.cuda"


def _stand_in_modules():
    modules = {name: ModuleType(name) for name in STAND_INS}
    modules["cupy"].__version__ = "emulated"
    for name, members in STAND_INS.items():
        vars(modules[name]).update({member.__name__: member for member in members})
        parent, _, child = name.rpartition(".")
        if parent in modules:
            setattr(modules[parent], child, modules[name])
    return modules


_set_aside = _stand_in_modules()


def _swap():
    """The real CuPy and the stand-in each have their own import of the backend."""
    global _set_aside
    names = [name for name in sys.modules if name.startswith(("cupy", _BACKEND))]
    leaving = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(_set_aside)
    _set_aside = leaving
    vars(gpukm.backends).pop("cuda", None)
    if _BACKEND in sys.modules:
        gpukm.backends.cuda = sys.modules[_BACKEND]


@contextmanager
def emulated():
    """Within this, `import cupy` gives the stand-in, and backend="cuda" the emulator."""
    _swap()
    machine.reset_counts()
    try:
        yield machine
    finally:
        _swap()


def emulate_process():
    """The same for the rest of this process, with more of CuPy than the backend may use."""
    _swap()
    array_math.add_to(sys.modules["cupy"])


def environment():
    """The variables under which a new Python process calls `emulate_process` as it starts."""
    here = Path(__file__).parent
    paths = here / "startup", here.parents[1], os.environ.get("PYTHONPATH")
    return {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
