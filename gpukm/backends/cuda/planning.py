"""Which screen, and which tile: pure functions of the shape and the device's limits."""

from typing import Any, Literal, NamedTuple

import numpy as np

CHUNK = 64  # columns of a tile that are in shared memory together
MOST_TILE_CENTERS = 128
MOST_DIRECT_COLUMNS = 8
_FIRST_TENSOR_CAPABILITY = 80
_MOST_TENSOR_COLUMNS = 1 << 14  # past this, the bound on accumulation leaves little certain

ScreenKind = Literal["tensor", "product", "direct"]


class Limits(NamedTuple):
    capability: int  # 90 for sm_90
    processors: int
    shared_bytes: int  # the most that one block can ask for


class Tile(NamedTuple):
    warps: int
    warp_rows: int
    centers: int
    stages: int

    @property
    def rows(self) -> int:
        return self.warps * self.warp_rows

    @property
    def definitions(self) -> dict[str, int]:
        return {
            "WARPS": self.warps,
            "WARP_ROWS": self.warp_rows,
            "TILE_CENTERS": self.centers,
            "CHUNK": CHUNK,
            "STAGES": self.stages,
        }

    def shared_bytes(self, d: int, itemsize: int) -> int:
        row_buffers = min(ceil_div(d, CHUNK), self.stages)
        buffers = CHUNK * (2 * self.stages * self.centers + itemsize * row_buffers * self.rows)
        return 4 * self.rows + buffers


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def choose_screen(limits: Limits, d: int, dtype: np.dtype[Any], sparse: bool) -> ScreenKind:
    if sparse:
        return "product"
    if d <= MOST_DIRECT_COLUMNS:
        return "direct"
    has_tensor_cores = limits.capability >= _FIRST_TENSOR_CAPABILITY
    suits = dtype != np.float64 and d <= _MOST_TENSOR_COLUMNS
    return "tensor" if has_tensor_cores and suits else "product"


def copies_rows(kind: ScreenKind, d: int, dtype: np.dtype[Any]) -> bool:
    """Whether the screen needs a copy of the rows, or can multiply them as they are."""
    if kind == "tensor":
        return dtype.itemsize > 2 or d * dtype.itemsize % 16 != 0
    return kind == "product" and dtype.itemsize < 4


def choose_tile(limits: Limits, n: int, d: int, k: int, itemsize: int) -> Tile:
    """`itemsize` is that of the rows as they are multiplied."""
    centers = round_up(ceil_div(k, ceil_div(k, MOST_TILE_CENTERS)), 16)
    if n < 8 * 128 * limits.processors:
        # Pruning leaves few rows, and short tiles spread those over the processors.
        tile = Tile(4, 16, centers, 4)
    elif k > MOST_TILE_CENTERS and d <= 2 * CHUNK:
        # The rows stay in shared memory, whose traffic a squarer share for each warp lessens.
        tile = Tile(4, 48, 64, 3)
    else:
        tile = Tile(4, 32, centers, 3)
    while tile.shared_bytes(d, itemsize) > limits.shared_bytes:
        tile = tile._replace(stages=tile.stages - 1)
    return tile
