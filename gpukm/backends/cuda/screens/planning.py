"""Chooses a screen and its tile sizes, as pure functions of the shape and the device's limits."""

from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.cuda.launch.limits import Limits, ceil_div, round_up

CHUNK_BYTES = 128  # of each centre, in one stage of the tile product's pipeline
MOST_DIRECT_COLUMNS = 8
QUAD, GROUP = 4, 64  # lanes per row and centres per group; see kernels/common/shortlist.cuh
SIMT_THREADS = 128
TARGET_UNIT = 256  # a multiple of every tile of centres
INT8: np.dtype[Any] = np.dtype(np.int8)
FLOAT16: np.dtype[Any] = np.dtype(np.float16)
_FIRST_TENSOR_CAPABILITY = 80
_WGMMA_CAPABILITY = 90  # later GPUs do not have the instruction
_MOST_TENSOR_COLUMNS = 1 << 14  # with more, the accumulation error leaves few labels certain
_MOST_STAGES = 8
# The time of a screen per pair, in units of the recheck's. They come from the peak rates.
INT8_COST, FLOAT16_COST, DIRECT_COST = 1 / 1000, 1 / 400, 1 / 16
_REDO_TERMS = 1 << 21  # what an SM rechecks in the time that the host takes to start another screen


class Tile(NamedTuple):
    """The parameters of kernels/common/tile_product.cuh, which describes them."""

    factor: np.dtype[Any]
    stored: np.dtype[Any]
    wgmma: bool
    strips: int  # of 64 rows each, per consumer warpgroup
    centers: int
    stages: int = 0
    row_buffers: int = 0
    copies: bool = True  # if not, it multiplies the original rows
    projected: bool = False

    @property
    def rows(self) -> int:
        return 128 * self.strips

    @property
    def terms(self) -> int:
        return 4 if self.factor == INT8 else 2

    @property
    def definitions(self) -> dict[str, Any]:
        return {
            "Score": np.dtype(np.float32),
            "Factor": self.factor,
            "Stored": self.stored,
            "PROJECTED": self.projected,
            "WGMMA": self.wgmma,
            "STRIPS": self.strips,
            "TILE_CENTERS": self.centers,
            "STAGES": self.stages,
            "TERMS": self.terms,
        }

    @property
    def shared_bytes(self) -> int:
        stage = CHUNK_BYTES * self.centers + 4 * self.terms * self.centers + 16
        fixed = round_up((self.stages + 1) * stage - CHUNK_BYTES * self.centers, 1024)
        row_chunk = CHUNK_BYTES * self.stored.itemsize // self.factor.itemsize
        return fixed + self.row_buffers * self.rows * row_chunk

    @property
    def for_guesses(self) -> "Tile":
        """A guess needs too many registers for two strips."""
        return self._replace(strips=1)

    def chunks(self, d: int) -> int:
        return ceil_div(d * self.factor.itemsize, CHUNK_BYTES)

    def fitted(self, limits: Limits, d: int, k: int) -> "Tile":
        """This tile with as many pipeline stages as fit in shared memory.

        If there are several tiles of centres, it prefers to keep the rows in shared memory between
        them, as long as that leaves room for three stages.
        """
        chunks = self.chunks(d)
        staying = [(stages, max(stages, chunks)) for stages in range(_MOST_STAGES, 2, -1)]
        passing = [(stages, stages) for stages in range(_MOST_STAGES, 1, -1)]
        tiles = (
            self._replace(stages=stages, row_buffers=buffers)
            for stages, buffers in (staying if k > self.centers else []) + passing
        )
        return next(tile for tile in tiles if tile.shared_bytes <= limits.shared_bytes)


def tensor_factors(limits: Limits, d: int, k: int) -> tuple[np.dtype[Any], ...]:
    """The types in which tensor cores screen dense rows against k centres, the coarsest first."""
    if limits.capability < _FIRST_TENSOR_CAPABILITY:
        return ()
    if not MOST_DIRECT_COLUMNS < d <= _MOST_TENSOR_COLUMNS:
        return ()
    return (INT8, FLOAT16) if uses_coarse_screen(d, k) else (FLOAT16,)


def steps_down(limits: Limits, survivors: float, pairs: int, d: int, next_cost: float) -> bool:
    """Whether rechecking a search's survivors would cost more than screening its pairs again."""
    return survivors > pairs * next_cost + limits.processors * _REDO_TERMS / d


def direct_cost(k: int, real: np.dtype[Any]) -> int:
    """The same rule in labelling: the time of direct differences per row, in rechecked candidates.

    In float64 both are limited by the arithmetic.
    """
    return max(int(k * (DIRECT_COST if real == np.float32 else 1 / 2)), 1)


def simt_rows(real: np.dtype[Any], sparse: bool) -> int:
    """WARP_ROWS in kernels/common/simt_tile.cuh."""
    return 8 if sparse else 128 // real.itemsize


def has_wgmma(limits: Limits) -> bool:
    return limits.capability == _WGMMA_CAPABILITY


def fills_device(limits: Limits, n: int) -> bool:
    """Whether n rows give every SM at least two tiles of 128."""
    return n >= 256 * limits.processors


def uses_coarse_screen(d: int, k: int) -> bool:
    """Whether to screen in 8 bits first.

    That halves the product's time, but lengthens the epilogue and the recheck, so it pays only for
    a large product.
    """
    return k >= 2048 and d >= 256


def tries_axes(limits: Limits, n: int, d: int, targets: int) -> bool:
    """Whether the leading axes could repay their choice on the host, and their longer shortlists.

    A recheck costs as much as 400 pairs in float16, so they need far more targets than on a CPU.
    """
    is_long = n * targets * d >= limits.launch_terms("tensor") // 16
    return is_long and may_use_axes(d, targets) and bool(tensor_factors(limits, d, targets))


def may_use_axes(d: int, targets: int) -> bool:
    return d >= 256 and targets >= 8192


def fine_cost(k: int) -> int:
    """The float16 screen's time per row, in units of the recheck's time per candidate."""
    return max(int(k * FLOAT16_COST), 4)


def copies_rows(d: int, dtype: np.dtype[Any], k: int, wgmma: bool) -> bool:
    """Whether the float16 screen needs a copy of the rows. Only mma.sync can convert uint8."""
    readable = dtype == FLOAT16 or (dtype == np.uint8 and not (wgmma and k > 64))
    return not readable or d * dtype.itemsize % 16 != 0


def tile_centers(k: int, most: int) -> int:
    return min(max(1 << (k - 1).bit_length(), 16), most)


def choose_tile(
    limits: Limits,
    shape: tuple[int, int],
    k: int,
    factor: np.dtype[Any],
    stored: np.dtype[Any],
    wgmma: bool,
) -> Tile:
    n, d = shape
    # Without wgmma a thread has fewer registers, and the 8-bit epilogue needs more of them.
    centers = tile_centers(k, 256 if wgmma else 64 if factor == INT8 else 128)
    tile = Tile(factor, stored, wgmma and centers >= 128, 1, centers)
    # Doubling a tile's rows halves the loads of centres. That needs enough tiles to keep every SM
    # busy and, with wgmma, rows that stay in shared memory.
    if centers == 256 and tile.chunks(d) <= 4 and n >= 2048 * limits.processors:
        tile = tile._replace(strips=2, centers=128)
    elif not wgmma and k > 64 and _is_bound_by_loads(limits) and n >= 512 * limits.processors:
        tile = tile._replace(strips=2, centers=64)
    return tile.fitted(limits, d, k)


def search_tile(limits: Limits, d: int, factor: np.dtype[Any], wgmma: bool) -> Tile:
    strips, centers = (1, 256) if wgmma else (2, 64) if _is_bound_by_loads(limits) else (1, 128)
    return Tile(factor, factor, wgmma, strips, centers).fitted(limits, d, 2 * centers)


def _is_bound_by_loads(limits: Limits) -> bool:
    """Whether mma.sync outruns the shared memory that feeds it, as on the GPUs that have most."""
    return limits.shared_bytes >= 160 << 10
