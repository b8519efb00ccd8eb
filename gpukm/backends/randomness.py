"""Random numbers as a function of (key, row, column). kernels/randomness.cuh is the twin."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    """Each use of one seed has a key of its own."""

    SAMPLE = 1
    SEEDS = 2
    PROJECTION = 3
    SPARSIFICATION = 4
    BATCHES = 5
    BREATHING = 6
    SWAPS = 7


def key_for(seed: int, purpose: Purpose, run: int = 0) -> int:
    return int(random_bits(seed, [purpose], [run])[0])


def random_bits(key: int, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.uint64]:
    return _advance(_advance(np.uint64(key), rows), columns)


def uniform(key: int, rows: ArrayLike, columns: ArrayLike = (0,)) -> NDArray[np.float64]:
    """Numbers strictly between 0 and 1."""
    return ((random_bits(key, rows, columns) >> np.uint64(32)) + 0.5) * 2.0**-32


def _advance(state: np.uint64 | NDArray[np.uint64], steps: ArrayLike) -> NDArray[np.uint64]:
    """SplitMix64's output `steps + 1` places after `state`."""
    bits = state + (np.asarray(steps, np.uint64) + np.uint64(1)) * _STEP
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
