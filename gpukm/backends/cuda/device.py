"""One GPU: its limits, its memory budget, launch sizes, and the capture of CUDA graphs."""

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
    # Set only for a fit in a batch (batch.py): whether it should stop, and a function that runs one
    # iteration's launches a given number of times, merged with those of the other fits.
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
        self.batch_bytes = self.scratch_rows(1)
        self._library_calls = 0
        self._scratch: Array = ()
        self._check_compiler()

    def _check_compiler(self) -> None:
        try:
            with cupy.cuda.Device(self.id):
                self.module("common/convert.cu", Value=np.dtype(np.float32)).compile()
        except Exception as error:  # CuPy raises a different type for each missing component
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
                # CuPy's `with` blocks restore only streams that were entered with `with`. Entering
                # this one makes inner blocks restore it, even if the caller set it by `use()`.
                with stream:
                    yield
                # X's owner, such as PyTorch, may reuse its memory as soon as we return.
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
        """A `halted` flag that is always 0, for launches outside Lloyd's loop."""
        return cupy.zeros(1, np.int64)

    def scratch_rows(self, row_bytes: int) -> int:
        """How many rows of this size fit in the scratch memory: budget / 16, at most 256 MB."""
        return max(1, min(self.budget // 16, _MOST_SCRATCH) // row_bytes)

    def scratch(self, count: int, dtype: np.dtype[Any]) -> Array:
        """A buffer that all callers share, which is safe because their launches never overlap."""
        size = count * dtype.itemsize
        if len(self._scratch) < size:
            self._scratch = cupy.empty(size, np.uint8)
        return self._scratch[:size].view(dtype)

    def module(self, file: str, **definitions: Definition) -> Module:
        if self.cancelled:
            raise CancelledError
        return load(Variant.of(file, **definitions), self.id)

    def threads_for(self, items: int, threads: int = THREADS) -> LaunchConfig:
        """For a grid-stride loop with one thread per item; the grid has at most 8 blocks per SM."""
        most = self.limits.processors * _BLOCKS_PER_PROCESSOR
        return LaunchConfig(max(1, min(ceil_div(items, threads), most)), threads, more_will_do=True)

    def warps_for(self, items: int) -> LaunchConfig:
        return self.threads_for(items * WARP)

    def library(self, name: str) -> Any:
        """Imports cuBLAS or cuSPARSE on demand, as they load slowly and many fits need neither.

        Call this at every use: `_Repeater` counts the calls to tell whether it can capture a step.
        """
        self._library_calls += 1
        return import_module(name)

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        return _Repeater(self, step)


class _Repeater:
    """Runs a step many times, as a CUDA graph where possible.

    The first run is an ordinary call, which compiles the kernels and allocates their memory. Later
    runs replay a captured graph, unless the step uses cuBLAS or cuSPARSE. In a batch of fits, the
    step's launches are merged with those of the other fits instead.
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
                # CuPy refuses to capture calls of cuBLAS and cuSPARSE.
                self._capturable = calls == self._gpu._library_calls

    def _capture(self) -> Any:
        """Captures the step as a graph, without running it.

        Returns None if another thread invalidated the capture by synchronising the device.
        """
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
