"""Chooses the screens for some rows, from the coarsest to the finest.

A tensor-core kernel is used only after it passes a *trial* on this GPU: a small self-test whose
answer is known.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.assignment import CudaAssignment
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.operands import Centering, choose_centering
from gpukm.backends.cuda.screens.planning import FLOAT16, GROUP, INT8, Tile
from gpukm.backends.cuda.screens.simt import SimtScreen
from gpukm.backends.cuda.screens.task import Reducer, Screen, Task, described_candidates
from gpukm.backends.cuda.screens.tensor import TensorScreen
from gpukm.backends.protocol import Array, Block, Rows, center_dtype

_TRIAL_COLUMNS = 272
_verdicts: dict[tuple[Any, ...], bool] = {}


def labelling_screens(
    gpu: Gpu, rows: Rows, k: int, manhattan: bool = False
) -> tuple[list[Screen], Centering]:
    # In a batch, only mma.sync launches can be merged. A small fit gains more from merging than
    # from wgmma.
    n = rows.shape[0]
    shares = gpu.run_with_others is not None and not planning.fills_device(gpu.limits, n)

    def tile_for(factor: np.dtype[Any], wgmma: bool) -> Tile | None:
        wgmma, d = wgmma and not shares, rows.shape[1]
        copies = rows.data.ptr % 16 != 0 or planning.copies_rows(d, rows.dtype, k, wgmma)
        copies = copies or factor == INT8
        stored = factor if copies else rows.dtype
        tile = planning.choose_tile(gpu.limits, (n, d), k, factor, stored, wgmma)
        tile = tile._replace(copies=copies)
        trial = partial(_labels_rightly, gpu, rows, k, tile)
        return tile if _is_trusted(gpu, (rows.dtype, tile), trial) else None

    tiles = list(_tiles(gpu, rows, k, manhattan, tile_for))
    tiles *= any(tile.factor == FLOAT16 for tile in tiles)  # 8 bits pass their rows on to those
    is_direct = not tiles and not isinstance(rows, Csr)
    centering = Centering(None, gpu.one) if is_direct else choose_centering(gpu, rows)
    last = SimtScreen(gpu, rows, k, planning.tile_centers(k, GROUP), centering, manhattan)
    return [*(TensorScreen(gpu, rows, k, tile, centering) for tile in tiles), last], centering


def search_screens(
    gpu: Gpu,
    queries: Rows,
    k: int,
    manhattan: bool,
    typical: Rows,
    penalized: bool = False,
    coarse: bool = True,
) -> Iterator[Screen]:
    """For up to k targets at a time. Each is made when it is needed, and centred on `typical`."""

    def tile_for(factor: np.dtype[Any], wgmma: bool) -> Tile | None:
        tile = planning.search_tile(gpu.limits, queries.shape[1], factor, wgmma)
        trial = partial(_keeps_rightly, gpu, queries, tile, penalized)
        return tile if _is_trusted(gpu, (penalized, tile), trial) else None

    centering = choose_centering(gpu, typical)
    for tile in _tiles(gpu, queries, k * coarse, manhattan, tile_for):
        yield TensorScreen(gpu, queries, k, tile, centering)
    yield SimtScreen(gpu, queries, k, GROUP, centering, manhattan)


def _tiles(
    gpu: Gpu, rows: Rows, k: int, manhattan: bool, tile_for: Callable[[Any, bool], Tile | None]
) -> Iterator[Tile]:
    """For each precision, 8 bits first, the fastest tile that passes its trial."""
    if isinstance(rows, Csr) or manhattan:
        return
    for factor in planning.tensor_factors(gpu.limits, rows.shape[1], k):
        for wgmma in (True, False) if planning.has_wgmma(gpu.limits) else (False,):
            if tile := tile_for(factor, wgmma):
                yield tile
                break


def _trial(gpu: Gpu, like: Array, k: int, tile: Tile) -> tuple[Any, ...]:
    """Rows of the type of `like`, k centres, the exact distances, their screen and its centring."""
    random, d = np.random.default_rng(0), min(like.shape[1], _TRIAL_COLUMNS)
    X, C = (random.integers(0, 16, (n, d)).astype(np.float32) for n in (tile.rows + 3, k))
    table = np.square(X).sum(axis=1)[:, None] + np.square(C).sum(axis=1) - 2 * X @ C.T
    rows = cupy.asarray(X.astype(like.dtype))
    screen = TensorScreen(gpu, rows, k, tile, centering := choose_centering(gpu, rows))
    screen.most_blocks = 1  # so that one block loops over two tiles of rows
    return rows, cupy.asarray(C.astype(center_dtype(like.dtype))), table, screen, centering


def _labels_rightly(gpu: Gpu, like: Array, k: int, tile: Tile) -> bool:
    count = tile.centers + 3 * (k > tile.centers)
    rows, centers, table, screen, centering = _trial(gpu, like, count, tile)
    assignment = CudaAssignment(gpu, Block(rows), count, [screen], centering)
    assignment.bounds.work["fine_cost"] = 2 * GROUP * count  # so that 8 bits pass no row on
    assignment.is_new = False  # a fault here has a cure, which a spot check's has not
    assignment.relabel(centers)
    return np.array_equal(assignment.labels.get(), table.argmin(axis=1))


def _keeps_rightly(gpu: Gpu, like: Array, tile: Tile, penalized: bool) -> bool:
    """Whether it keeps every pair within the limit, and none far beyond it."""
    rows, centers, table, screen, _ = _trial(gpu, like, tile.centers + 3, tile)
    limits = np.median(table, axis=1).astype(np.float64)
    candidates = described_candidates(len(rows), len(centers)) | {
        "listed": cupy.asarray(np.arange(len(rows), dtype=np.int32)[::-1].copy()),
        "limits": cupy.asarray(limits),
    }
    gpu.run(screen.launches(Task(Reducer.KEEP, candidates, len(rows), penalized), centers))
    bits = candidates["bits"].get().view(np.uint8)
    kept = np.unpackbits(bits, axis=1, count=len(centers), bitorder="little")
    shares = table / limits[:, None]
    return bool(kept[shares <= 1].all() and not kept[shares > 1.125].any())


def _is_trusted(gpu: Gpu, variant: tuple[Any, ...], trial: Callable[[], bool]) -> bool:
    """Whether a tensor-core kernel passes its trial. The result is cached for each GPU."""
    if (gpu.id, *variant) not in _verdicts:
        _verdicts[gpu.id, *variant] = _passes(gpu, trial)
    return _verdicts[gpu.id, *variant]


def _passes(gpu: Gpu, trial: Callable[[], bool]) -> bool:
    fault = "gave wrong labels in its trial"
    try:
        if trial():
            return True
    except cupy.cuda.compiler.CompileException as error:  # CuPy can't target sm_90a on old NVRTC
        fault = f"did not compile ({error})"
    warnings.warn(
        f"the tensor-core kernel {fault} on {gpu.name}, so a slower screen is used instead; "
        "results are not affected",
        RuntimeWarning,
        stacklevel=2,
    )
    return False
