"""Screens that sum the differences x - c directly. These do not cancel, so need no centring."""

from collections.abc import Mapping
from typing import Any

from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.protocol import Array, Rows

_THREAD_ROWS = 4
MANHATTAN_TILE_ROWS = 128


class DirectScreen:
    fused = True
    manhattan = False
    shortlists = coarse = False
    scale = 1.0

    def __init__(self, gpu: Gpu, rows: Array) -> None:
        self._gpu = gpu
        self._rows = rows

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        n, d = self._rows.shape
        module = reference_module(
            self._gpu,
            "common/screen_direct.cu",
            self._rows,
            self.manhattan,
            WIDTH=d,
            THREAD_ROWS=_THREAD_ROWS,
        )
        screen = module.bind(
            "screen_direct",
            LaunchConfig(ceil_div(n, THREADS * _THREAD_ROWS), THREADS, more_will_do=True),
            halted=halted,
            work=work,
            rows=described(self._rows),
            centers={"values": centers, "norms": None, "count": len(centers)},
            tolerance=estimate_tolerance(self._rows),
        )
        return [screen]


class ManhattanScreen:
    fused = True
    manhattan = True
    shortlists = coarse = False
    scale = 1.0

    def __init__(self, gpu: Gpu, rows: Rows) -> None:
        self._gpu = gpu
        self._rows = rows

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        module = reference_module(
            self._gpu,
            "common/screen_manhattan.cu",
            self._rows,
            self.manhattan,
            TILE_ROWS=MANHATTAN_TILE_ROWS,
        )
        screen = module.bind(
            "screen_manhattan",
            LaunchConfig(ceil_div(self._rows.shape[0], MANHATTAN_TILE_ROWS), MANHATTAN_TILE_ROWS),
            work=work,
            rows=described(self._rows),
            centers={"values": centers, "norms": None, "count": len(centers)},
            tolerance=estimate_tolerance(self._rows),
        )
        return [screen]
