"""Random numbers as a function of (key, row, column). kernels/common/randomness.cuh is the twin."""

import zlib
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

_STEP = 0x9E3779B97F4A7C15
_WORD = 2**64 - 1

Bits = TypeVar("Bits", int, NDArray[np.uint64])


# Changing a number here changes seeded results. Any other stream is numbered by its name's CRC-32.
_STREAMS = {
    "sample": 1,
    "seeds": 2,
    "projection": 3,
    "sparsification": 4,
    "batches": 5,
    "breathing": 6,
    "swaps": 7,
}


def key_for(seed: int, name: str, index: int = 0) -> int:
    """The key of an independent stream of random numbers, one for each name and index."""
    stream = _STREAMS.get(name) or zlib.crc32(name.encode())
    return _advance(_advance(seed, stream), index)


def random_bits(key: int, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.uint64]:
    by_row = _advance(key, np.asarray(rows, np.uint64))
    return _advance(by_row, np.asarray(columns, np.uint64))


def uniform(key: int, rows: ArrayLike, columns: ArrayLike = (0,)) -> NDArray[np.float64]:
    """Numbers strictly between 0 and 1."""
    return ((random_bits(key, rows, columns) >> np.uint64(32)) + 0.5) * 2.0**-32


def _advance(state: int | Bits, steps: Bits) -> Bits:
    """SplitMix64's output `steps + 1` places after `state`."""
    bits = _wrapped(state + (steps + 1) * _STEP)
    bits = _wrapped((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9)
    bits = _wrapped((bits ^ bits >> 27) * 0x94D049BB133111EB)
    return bits ^ bits >> 31


def _wrapped(bits: Any) -> Any:
    """Reduces a Python int to 64 bits. A uint64 array has wrapped already."""
    return bits & _WORD if isinstance(bits, int) else bits
