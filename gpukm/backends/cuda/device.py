"""One GPU: its limits, its memory budget, launch sizes, and the capture of CUDA graphs."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

import cupy
import numpy as np

from gpukm.backends import nvml
from gpukm.backends.cuda.launch.limits import Limits, ceil_div
from gpukm.backends.cuda.launch.loader import (
    Definition,
    KernelLaunch,
    Launch,
    LaunchConfig,
    Module,
    Variant,
    load,
    recording,
)
from gpukm.backends.protocol import Array

T = TypeVar("T")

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


def _count_gpus() -> int:
    # Without a driver of its own version, CUDA 13 on Windows has no names for its errors, and
    # CuPy then reads a null pointer.
    needed = cupy.cuda.driver.get_build_version() // 1000 if sys.platform == "win32" else 0
    if needed >= 13 and nvml.cuda_major() < needed:
        cause = f"it needs a driver for CUDA {needed}"
        raise RuntimeError(f"CuPy finds no GPU ({cause}). {nvml.cure()}")
    try:
        return int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(f"CuPy finds no GPU ({error}). {nvml.cure()}") from error


def has_gpu() -> bool:
    """In place of `cupy.cuda.is_available`, which crashes on Windows without a driver."""
    try:
        return _count_gpus() > 0
    except RuntimeError:
        return False


class Gpu:
    # Set only for a fit in a batch (batch.py): whether it should stop, and a function that runs one
    # iteration's launches a given number of times, merged with those of the other fits.
    cancelled = False
    run_with_others: Callable[[list[KernelLaunch], int], None] | None = None

    def __init__(self, device: int | None = None, memory_limit: int | None = None) -> None:
        count = _count_gpus()
        self.id: int = cupy.cuda.runtime.getDevice() if device is None else device
        if self.id >= count:
            raise RuntimeError(f"there is no cuda:{self.id}: CuPy finds {count} GPU(s)")
        self.name = f"cuda:{self.id}"
        self.limits = _limits(self.id)
        self.budget = memory_limit or int(_MEMORY_SHARE * self._free_bytes())
        self.batch_bytes = self.scratch_rows(1)
        self._waits = 0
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
        for name in ("never_halted", "one"):
            vars(self).pop(name, None)
        with cupy.cuda.Device(self.id):
            cupy.get_default_memory_pool().free_all_blocks()

    @cached_property
    def never_halted(self) -> Array:
        """A `halted` flag that is always 0, for launches outside Lloyd's loop."""
        return cupy.zeros(1, np.int64)

    @cached_property
    def one(self) -> Array:
        """The scale of a screen that needs none."""
        return cupy.full(1, 1.0, np.float64)

    def scratch_rows(self, row_bytes: int) -> int:
        """How many rows of this size fit in the scratch memory: budget / 16, at most 256 MB."""
        return max(1, min(self.budget // 16, _MOST_SCRATCH) // row_bytes)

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

    def wait(self) -> None:
        """Waits for the launches so far. Python notices Ctrl-C only between such waits."""
        self._waits += 1
        cupy.cuda.get_current_stream().synchronize()

    def paced(self, launches: Iterable[T]) -> Iterator[T]:
        """Each of some long launches, once the one before it has finished."""
        for number, launch in enumerate(launches):
            if number:
                self.wait()
            yield launch

    def run(self, launches: list[Launch]) -> None:
        """Runs a screen's launches, of which the first is short."""
        launches[0]()
        for launch in self.paced(launches[1:]):
            launch()

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        return _Repeater(self, step)


class _Repeater:
    """Runs a step many times, as a CUDA graph where possible.

    The first run is an ordinary call, which compiles the kernels and allocates their memory. Later
    runs replay a captured graph, unless the step waits for the device. In a batch of fits, the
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
                waits = self._gpu._waits
                self._step()
                self._capturable = waits == self._gpu._waits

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
