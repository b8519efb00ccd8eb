"""CuPy's devices, streams, events and graphs. Work on a side stream is put off until waited for."""

import threading
from collections import deque

from tests.emulator.machine import (
    DEVICES,
    PROCESSORS,
    SHARED_BYTES,
    check_device,
    current,
    host_waits,
    machine,
    use_device,
)

_CAPTURE_UNSUPPORTED, _CAPTURE_INVALIDATED = 900, 901

_draining = threading.Lock()
_capturing = set()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(status)
        self.status = status


def getDeviceCount():
    return DEVICES


def getDevice():
    return current.device


def memGetInfo():
    use_device()
    return machine.memory - machine.used, machine.memory


def deviceSynchronize():
    Device().synchronize()


def set_allocator(allocator=None):
    assert allocator is None, "every array here has an allocation of its own"


class Device:
    compute_capability = "90"
    pci_bus_id = "0000:00:00.0"
    attributes = property(
        lambda self: {
            "MultiProcessorCount": PROCESSORS,
            "MaxSharedMemoryPerBlockOptin": SHARED_BYTES,
        }
    )

    def __init__(self, device=None):
        self._id = current.device if device is None else device

    @property
    def mem_info(self):
        with Device(self._id):
            return memGetInfo()

    def __enter__(self):
        self._before, current.device = current.device, self._id
        return self

    def __exit__(self, *args):
        current.device = self._before

    def use(self):
        current.device = self._id

    def synchronize(self):
        """From whichever thread, this fails during a capture, and spoils it."""
        for stream in _capturing:
            stream._captured = None
        if _capturing:
            raise CUDARuntimeError(_CAPTURE_UNSUPPORTED)
        host_waits()


class MemoryPool:
    def free_all_blocks(self):
        use_device()  # CuPy frees the current device's blocks only

    def free_bytes(self):
        use_device()
        return 0


def get_default_memory_pool():
    return MemoryPool()


class Stream:
    def __init__(self, *, non_blocking=False):
        assert non_blocking, "a blocking stream would wait for the default one"
        self._device = use_device()
        self.ptr = id(self)
        self._queue = deque()
        self._done = 0
        self._follows = 0  # the default stream's work up to this time comes first
        self._captured = None

    def __enter__(self):
        assert current.stream is None
        check_device("the stream", self._device)
        current.stream = self
        return self

    def __exit__(self, *args):
        current.stream = None

    def _drain(self, end=None):
        with _draining:
            while self._queue and (end is None or self._done < end):
                self._queue.popleft()()
                self._done += 1

    def wait_event(self, event):
        assert event._stream is None
        self._follows = max(self._follows, event._time)

    def synchronize(self):
        self._drain()

    def begin_capture(self):
        self._captured = []
        _capturing.add(self)

    def _capture(self, launch):
        if self._captured is None:
            raise RuntimeError("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")  # the driver's own class
        self._captured.append(launch)

    def end_capture(self):
        _capturing.remove(self)
        if self._captured is None:
            raise CUDARuntimeError(_CAPTURE_INVALIDATED)
        graph, self._captured = Graph(self._captured), None
        return graph


class _DefaultStream:
    ptr = 0

    def __enter__(self):
        return self

    def __exit__(self, *args):
        pass

    def wait_event(self, event):
        use_device()
        event._complete()

    def synchronize(self):
        use_device()
        host_waits()


_default_stream = _DefaultStream()


def get_current_stream():
    return current.stream or _default_stream


class Event:
    def __init__(self, *, disable_timing=False):
        self._device = use_device()
        self._stream, self._time = None, 0

    def record(self, stream=None):
        if self._device != (use_device() if stream is None else stream._device):
            raise RuntimeError("an event is recorded only on a stream of its own device")
        self._stream = stream
        with _draining:
            self._time = (
                next(machine.clock) if stream is None else stream._done + len(stream._queue)
            )

    def _complete(self):
        if self._stream is not None:
            self._stream._drain(self._time)

    def synchronize(self):
        self._complete()


class Graph:
    def __init__(self, launches):
        self._device = use_device()
        self._launches = launches

    def launch(self):
        check_device("the graph", self._device)
        machine.counts["graph_launches"] += 1
        for launch in self._launches:
            launch()
