"""What this CPU can do on all its threads, and the share of it that a fit amounts to."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import psutil

from bench import measure
from gpukm.backends.compiled import library, planning

THREADS = psutil.cpu_count() or 1
_ROUNDS = 20_000_000


class Ceilings(NamedTuple):
    """In bytes read, and in multiplications, a second."""

    bandwidth: float
    float32: float
    int8: float | None

    def __str__(self) -> str:
        int8 = f", {self.int8 / 1e9:.0f} G in 8 bits" if self.int8 else ""
        return (
            f"Ceilings: {self.bandwidth / 1e9:.0f} GB/s read; {self.float32 / 1e9:.0f} G "
            f"multiplications a second in a float32 product{int8}."
        )

    def shares(self, X: np.ndarray, k: int, passes: int, elapsed: float) -> str:
        """What a loop without pruning would need of each ceiling to be as fast."""
        screen = planning.plan(X.shape[1], X.dtype, k, sparse=False).screen
        coded = screen == planning.Screen.INT8 and self.int8
        values = X.size * passes / elapsed
        rate = values * k / (self.int8 if coded else self.float32)
        bandwidth = values * (1 if coded else X.itemsize) / self.bandwidth
        return f"{rate:.0%} {'int8' if coded else 'float32'}, {bandwidth:.0%} read"


def ceilings() -> Ceilings:
    parts = np.ones((THREADS, 2**28 // THREADS), np.float32)
    square = np.ones((3072, 3072), np.float32)
    return Ceilings(
        parts.nbytes / _on_every_thread(lambda thread: parts[thread].max()),
        len(square) ** 3 / min(measure.seconds(lambda: square @ square) for _ in range(5)),
        _int8_peak(library.chosen_path()),
    )


def _on_every_thread(work: Callable[[int], object]) -> float:
    with ThreadPoolExecutor(THREADS) as pool:
        return min(measure.seconds(lambda: list(pool.map(work, range(THREADS)))) for _ in range(9))


def _int8_peak(path: str) -> float | None:
    if path not in ("avx512", "avxvnni", "avx2"):
        return None
    loop = getattr(measure.c_library("peak.c"), path)
    loop.argtypes, loop.restype = [ctypes.c_long], ctypes.c_long
    return THREADS * loop(_ROUNDS) / _on_every_thread(lambda _: loop(_ROUNDS))
