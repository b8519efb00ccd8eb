"""Choosing where the work runs."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpukm import checks
from gpukm.backends import nvml
from gpukm.backends.compiled import CompiledBackend, library
from gpukm.backends.csr import is_device_sparse
from gpukm.backends.faults import FAULTS, WrongResult
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.device import active_cpu
from gpukm.backends.protocol import Backend

_DLPACK_CUDA = (2, 13)  # device and managed memory


def device_of(array: Any) -> int | None:
    """The GPU that holds `array`, if one does."""
    if is_device_sparse(array):
        array = array.data
    if not hasattr(array, "__dlpack_device__"):
        return None
    try:
        kind, device = array.__dlpack_device__()
    except BufferError:  # JAX raises this for a sharded array, which then goes through the host
        return None
    return int(device) if kind in _DLPACK_CUDA else None


def select_backend(name: str, memory_limit: int | None, data_device: int | None) -> Backend:
    """`data_device` is the GPU that already holds the data, if one does."""
    match = re.fullmatch(r"auto|numpy|cuda(?::(\d+))?", name) if isinstance(name, str) else None
    if match is None:
        hint = checks.hint(name, ("auto", "numpy", "cuda"))
        raise ValueError(
            f"backend must be 'auto', 'numpy' (the CPU), 'cuda' or 'cuda:N', not {name!r}{hint}"
        )
    device = data_device if match[1] is None else int(match[1])
    if data_device is not None and (name == "numpy" or device != data_device):
        raise ValueError(
            f"X is on cuda:{data_device} but backend={name!r}: move X there or use backend='auto'"
        )
    if name == "numpy":
        return host_backend(memory_limit)
    if name != "auto" or device is not None:
        return _cuda_backend(device, memory_limit)
    # Without a GPU, importing CuPy to find that out would only cost time.
    if nvml.gpu_names() or "cupy" in sys.modules:
        try:
            return _cuda_backend(None, memory_limit)
        except WrongResult as error:
            warnings.warn(f"running on the CPU: {error}", RuntimeWarning, stacklevel=3)
        except RuntimeError as error:
            _warn_of_idle_gpu(error)
    return host_backend(memory_limit)


def host_backend(memory_limit: int | None = None, threads: int | None = None) -> NumpyBackend:
    """The CPU backend: with the compiled kernels if they were built, and otherwise plain NumPy."""
    path = library.chosen_path()
    if path != library.PLAIN:
        return CompiledBackend(path, memory_limit, threads)
    library.warn_if_missing()
    return NumpyBackend(memory_limit, threads)


@contextmanager
def host_beside(backend: Backend) -> Iterator[NumpyBackend]:
    """An active CPU backend, for work that runs on the host: `backend` itself, if it is one."""
    if isinstance(backend, NumpyBackend):
        yield backend
    else:
        with (host := host_backend()).activate():
            yield host


@contextmanager
def active_host() -> Iterator[NumpyBackend]:
    """A CPU backend for work on the host: that of the fit on this thread, if it has one."""
    if isinstance(cpu := active_cpu.get(), NumpyBackend):
        yield cpu
    else:
        with (cpu := host_backend()).activate():
            yield cpu


def _cuda_backend(device: int | None, memory_limit: int | None) -> Backend:
    try:
        from gpukm.backends.cuda import CudaBackend
    except ImportError as error:
        raise RuntimeError(f"CUDA needs CuPy ({error}). {nvml.cure()}") from error
    backend = CudaBackend(device, memory_limit)
    if backend.name in FAULTS:
        raise WrongResult(FAULTS[backend.name])
    return backend


_warned = False


def _warn_of_idle_gpu(error: Exception) -> None:
    global _warned
    if nvml.gpu_names() and not _warned:
        _warned = True
        message = f"found {nvml.gpu_names()[0]} but running on the CPU: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
