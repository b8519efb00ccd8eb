"""CuPy's arrays, as far as the backend uses them. They never mix with NumPy's."""

import math
import weakref
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.emulator.machine import host_waits, machine, not_while_capturing, use_device

POISON = 0xFB
_ALIGNMENT = 512
_addressed = defaultdict(weakref.WeakSet)  # the live arrays whose address has been asked for
_pinned = weakref.WeakValueDictionary()


class OutOfMemoryError(MemoryError):
    pass


class Allocation:
    def __init__(self, nbytes):
        not_while_capturing("allocating")
        size = nbytes + -nbytes % _ALIGNMENT
        if machine.used + size > machine.memory:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        padded = np.full(size + _ALIGNMENT, POISON, np.uint8)
        self.bytes = padded[-padded.ctypes.data % _ALIGNMENT :][:nbytes]
        self.device = use_device()
        self.last_use = next(machine.clock)  # the pool may hand out what queued work still uses
        self._size = size
        machine.counts["allocations"] += 1
        machine.used += size
        machine.peak = max(machine.peak, machine.used)

    def __del__(self):
        machine.used -= getattr(self, "_size", 0)


def at_address(address):
    return list(_addressed.get(address, ()))


def contents(array):
    """The values, for work on the default stream."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    if array._allocation.device != use_device():
        raise ValueError("the array is not on the current device")
    not_while_capturing("an array operation")
    array._allocation.last_use = next(machine.clock)
    return array._values


def _operand(value):
    return value if isinstance(value, int | float) else contents(value)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, allocation):
        self._values = values
        self._allocation = allocation

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)
    flags = property(lambda self: self._values.flags)
    device = property(lambda self: SimpleNamespace(id=self._allocation.device))
    T = property(lambda self: self._view(self._values.T))

    @property
    def data(self):
        address = self._values.ctypes.data if self.size else 0
        _addressed[address].add(self)
        return SimpleNamespace(ptr=address)

    def _view(self, values):
        assert not values.size or np.may_share_memory(values, self._values), "a hidden copy"
        return ndarray(values, self._allocation)

    def __len__(self):
        return len(self._values)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __bool__(self):
        raise TypeError("the truth of a device array would make the host wait")

    def __dlpack_device__(self):
        return 2, self._allocation.device

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        assert all(isinstance(part, int | slice) or part is ... for part in parts), index
        return self._view(self._values[index])

    def __setitem__(self, index, value):
        contents(self[index])[...] = _operand(value)

    def __add__(self, other):
        return _filled(contents(self) + _operand(other))

    def __sub__(self, other):
        return _filled(contents(self) - _operand(other))

    def reshape(self, *shape):
        return self._view(self._values.reshape(*shape))

    def view(self, dtype=None):
        return self._view(self._values.view(dtype))

    def copy(self):
        return _filled(contents(self))

    def fill(self, value):
        contents(self).fill(value)

    def all(self):
        return _filled(np.asarray(contents(self).all()))

    def min(self):
        return _filled(np.asarray(contents(self).min()))

    def max(self):
        return _filled(np.asarray(contents(self).max()))

    def get(self, out=None):
        host_waits()
        machine.counts["bytes_down"] += self.nbytes
        if out is None:
            return self._values.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        np.copyto(out, self._values)
        return out

    def set(self, arr, stream=None):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype) or not self.flags.c_contiguous:
            raise ValueError("set needs a contiguous array of the same shape and dtype")
        if stream is None:
            machine.counts["bytes_up"] += self.nbytes
            return np.copyto(contents(self), arr)
        if not stream._device == self._allocation.device == use_device():
            raise ValueError("the stream and the array must be on the current device")
        if id(arr.base) not in _pinned:
            raise ValueError("a copy from pageable memory would not overlap with anything")
        if stream._follows < self._allocation.last_use:
            raise RuntimeError("stream race: the default stream may still be using this memory")
        machine.counts["bytes_up"] += self.nbytes
        # Spoilt at once, and read from the host only when something waits for it.
        self._values.view(np.uint8).fill(POISON)
        stream._queue.append(lambda: np.copyto(self._values, arr))


def _filled(values):
    array = empty(values.shape, values.dtype)
    array._values[...] = values
    return array


def empty(shape, dtype=float):
    shape, dtype = (shape if isinstance(shape, tuple) else (shape,)), np.dtype(dtype)
    if not dtype.isnative or dtype.kind not in "biuf":
        raise ValueError(f"Unsupported dtype {dtype}")
    allocation = Allocation(math.prod(shape) * dtype.itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape), allocation)


def full(shape, fill_value, dtype=None):
    array = empty(shape, dtype)
    array.fill(fill_value)
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def asarray(a):
    if isinstance(a, ndarray):
        return a
    if not a.flags.c_contiguous:
        raise ValueError("CuPy would keep this array's order, which the kernels do not expect")
    assert a.nbytes <= 1 << 25, "CuPy would pin this much host memory, and keep it"
    machine.counts["bytes_up"] += a.nbytes
    return _filled(a)


def array(obj):
    return obj.copy() if isinstance(obj, ndarray) else asarray(obj)


def ascontiguousarray(a, dtype=None):
    values = contents(a)
    converted = np.ascontiguousarray(values, dtype)
    assert (values.dtype, converted.dtype) != ("f4", "f8"), "CuPy's cast flushes subnormal values"
    return a if converted is values else _filled(converted)


def concatenate(tup):
    return _filled(np.concatenate([contents(array) for array in tup]))


def cumsum(a, axis=None, dtype=None):
    return _filled(np.cumsum(contents(a), axis, dtype))


def argsort(a):
    """CuPy sorts a copy of the values, and Thrust takes as much again for both arrays."""
    result = _filled(np.argsort(contents(a), kind="stable"))
    Allocation(2 * a.nbytes + result.nbytes)
    return result


class Capsule(NamedTuple):
    array: ndarray


def from_dlpack(array):
    assert isinstance(array, Capsule), "CuPy would name a stream that the producer may refuse"
    return array.array


def empty_pinned(shape, dtype=float):
    use_device()
    array = np.empty(shape, dtype)
    _pinned[id(array)] = array
    machine.counts["pinned_allocations"] += 1
    return array
