"""One GPU: its limits, its memory budget, and how work is put on it."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import cupy
import numpy as np

from gpukm.backends import nvml
from gpukm.backends.cuda.launch.limits import Limits, ceil_div
from gpukm.backends.cuda.launch.loader import (
    Definition,
    KernelLaunch,
    LaunchConfig,
    Module,
    Variant,
    load,
    recording,
)
from gpukm.backends.protocol import Array

WARP = 32
THREADS = 256
_BLOCKS_PER_PROCESSOR = 8
_MEMORY_SHARE = 0.8
_MOST_SCRATCH = 1 << 28
_CAPTURE_INVALIDATED = 901  # a cudaError_t


@cache
def _limits(device: int) -> Limits:
    handle = cupy.cuda.Device(device)
    attributes = handle.attributes
    return Limits(
        int(handle.compute_capability),
        attributes["MultiProcessorCount"],
        attributes["MaxSharedMemoryPerBlockOptin"],
    )


class Gpu:
    # For a fit in a batch: whether to give up, and how to run an iteration so many times.
    cancelled = False
    run_with_others: Callable[[list[KernelLaunch], int], None] | None = None

    def __init__(self, device: int | None = None, memory_limit: int | None = None) -> None:
        try:
            count = cupy.cuda.runtime.getDeviceCount()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(f"CuPy finds no GPU ({error}). {nvml.cure()}") from error
        self.id: int = cupy.cuda.runtime.getDevice() if device is None else device
        if self.id >= count:
            raise RuntimeError(f"there is no cuda:{self.id}: CuPy finds {count} GPU(s)")
        self.name = f"cuda:{self.id}"
        self.limits = _limits(self.id)
        self.budget = memory_limit or int(_MEMORY_SHARE * self._free_bytes())
        self._library_calls = 0
        self._scratch: Array = ()
        self._check_compiler()

    def _check_compiler(self) -> None:
        try:
            with cupy.cuda.Device(self.id):
                self.module("common/convert.cu", Value=np.dtype(np.float32)).compile()
        except Exception as error:  # CuPy has a different one for each missing part
            raise RuntimeError(
                f"CuPy cannot compile for {self.name} ({error}). {nvml.cure()}"
            ) from error

    def _free_bytes(self) -> int:
        with cupy.cuda.Device(self.id) as device:
            free = device.mem_info[0]
            # Under WSL and Windows, CUDA's figure leaves out what other processes hold.
            free = min(free, nvml.free_memory(device.pci_bus_id) or free)
            return int(free + cupy.get_default_memory_pool().free_bytes())

    @contextmanager
    def activate(self) -> Iterator[None]:
        with cupy.cuda.Device(self.id), np.errstate(over="ignore", under="ignore"):
            stream = cupy.cuda.get_current_stream()
            try:
                # Entered, so that inner `with` blocks return to a stream chosen by `use()`.
                with stream:
                    yield
                # Another library may reuse X's memory as soon as we let go of it.
                stream.synchronize()
            finally:
                if cupy.cuda.get_current_stream() != stream:
                    stream.use()

    def release(self) -> None:
        self._scratch = ()
        vars(self).pop("never_halted", None)
        with cupy.cuda.Device(self.id):
            cupy.get_default_memory_pool().free_all_blocks()

    @cached_property
    def never_halted(self) -> Array:
        """The `halted` word of launches outside the loop."""
        return cupy.zeros(1, np.int64)

    def scratch_rows(self, row_bytes: int) -> int:
        return max(1, min(self.budget // 16, _MOST_SCRATCH) // row_bytes)

    def scratch(self, count: int, dtype: np.dtype[Any]) -> Array:
        """Memory that every block's screen shares, as their launches follow one another."""
        size = count * dtype.itemsize
        if len(self._scratch) < size:
            self._scratch = cupy.empty(size, np.uint8)
        return self._scratch[:size].view(dtype)

    def module(self, file: str, **definitions: Definition) -> Module:
        if self.cancelled:
            raise CancelledError
        return load(Variant.of(file, **definitions), self.id)

    def threads_for(self, items: int, threads: int = THREADS) -> LaunchConfig:
        """For a kernel that strides over `items`: no more blocks than the device holds at once."""
        most = self.limits.processors * _BLOCKS_PER_PROCESSOR
        return LaunchConfig(max(1, min(ceil_div(items, threads), most)), threads, more_will_do=True)

    def warps_for(self, items: int) -> LaunchConfig:
        return self.threads_for(items * WARP)

    def library(self, name: str) -> Any:
        """cuBLAS or cuSPARSE, for one call. They are slow to load, and many fits need neither."""
        self._library_calls += 1
        return import_module(name)

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        return _Repeater(self, step)


class _Repeater:
    """Runs a step once as it is, which compiles and allocates, and from then on as a graph.

    In a batch, it joins the other fits' launches instead.
    """

    def __init__(self, gpu: Gpu, step: Callable[[], None]) -> None:
        self._gpu = gpu
        self._step = step
        self._capturable = self._tried = False
        self._graph: Any = None

    def __call__(self, times: int) -> None:
        for done in range(times):
            if self._gpu.cancelled:
                raise CancelledError
            if self._capturable and self._gpu.run_with_others:
                with recording() as launches:
                    self._step()
                self._gpu.run_with_others(launches, times - done)
                return
            if self._capturable and not self._tried:
                self._graph, self._tried = self._capture(), True
            if self._graph is not None:
                self._graph.launch()
            else:
                calls = self._gpu._library_calls
                self._step()
                self._capturable = calls == self._gpu._library_calls  # CuPy refuses to capture them

    def _capture(self) -> Any:
        """None if another thread spoiled it by waiting for the whole device. Nothing has run."""
        with cupy.cuda.Stream(non_blocking=True) as stream:  # the default one cannot be captured
            stream.begin_capture()
            try:
                try:
                    self._step()
                finally:
                    graph = stream.end_capture()
            except cupy.cuda.runtime.CUDARuntimeError as error:
                if error.status != _CAPTURE_INVALIDATED:
                    raise
                return None
        return graph
