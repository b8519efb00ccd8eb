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
from gpukm.backends.cuda.screens.axes import AxesScreen
from gpukm.backends.cuda.screens.operands import Centering, choose_centering
from gpukm.backends.cuda.screens.planning import FLOAT16, GROUP, INT8, Tile
from gpukm.backends.cuda.screens.simt import SimtScreen
from gpukm.backends.cuda.screens.task import Reducer, Screen, Task, described_candidates
from gpukm.backends.cuda.screens.tensor import TensorScreen
from gpukm.backends.protocol import Array, Block, Measure, Rows, center_dtype

_TRIAL_COLUMNS = 272
_verdicts: dict[tuple[Any, ...], bool] = {}


def labelling_screens(
    gpu: Gpu, rows: Rows, k: int, measure: Measure = Measure.SQUARED, axes: Array | None = None
) -> tuple[list[Screen], Centering]:
    # In a batch, only mma.sync launches can be merged. A small fit gains more from merging than
    # from wgmma.
    n = rows.shape[0]
    shares = gpu.run_with_others is not None and not planning.fills_device(gpu.limits, n)

    def tile_for(like: Array, factor: np.dtype[Any], wgmma: bool) -> Tile | None:
        wgmma, d = wgmma and not shares, like.shape[1]
        copies = (
            factor == INT8
            or like.data.ptr % 16 != 0
            or planning.copies_rows(d, like.dtype, k, wgmma)
        )
        tile = planning.choose_tile(
            gpu.limits, (n, d), k, factor, factor if copies else like.dtype, wgmma
        )
        tile = tile._replace(copies=copies)
        trial = partial(_labels_rightly, gpu, like, k, tile)
        return tile if _is_trusted(gpu, (like.dtype, tile), trial) else None

    factors = _factors(gpu, rows, k, measure)
    centering = (
        choose_centering(gpu, rows)
        if factors or isinstance(rows, Csr)
        else Centering(None, gpu.one)
    )
    factors = factors if axes is None else factors[-1:]  # there is room for one coarse screen
    screens = list(_tensor_screens(gpu, rows, k, factors, tile_for, centering, axes))
    screens *= any(each.next_cost == planning.DIRECT_COST for each in screens)  # it needs float16
    last = SimtScreen(gpu, rows, k, planning.tile_centers(k, GROUP), centering, measure)
    return [*screens, last], centering


def search_screens(
    gpu: Gpu,
    queries: Rows,
    k: int,
    measure: Measure,
    typical: Rows,
    penalized: bool = False,
    coarse: bool = True,
    axes: Array | None = None,
    keeper: Reducer = Reducer.KEEP,
) -> Iterator[Screen]:
    """For up to k targets at a time. Each is made when it is needed, and centred on `typical`."""

    def tile_for(like: Array, factor: np.dtype[Any], wgmma: bool) -> Tile | None:
        tile = planning.search_tile(gpu.limits, like.shape[1], factor, wgmma)
        trial = partial(_keeps_rightly, gpu, like, tile, penalized, keeper)
        return tile if _is_trusted(gpu, (penalized, keeper, tile), trial) else None

    centering, factors = choose_centering(gpu, typical), _factors(gpu, queries, k, measure)
    yield from _tensor_screens(
        gpu, queries, k, factors if coarse else factors[-1:], tile_for, centering, axes
    )
    yield SimtScreen(gpu, queries, k, GROUP, centering, measure)


def _factors(gpu: Gpu, rows: Rows, k: int, measure: Measure) -> tuple[np.dtype[Any], ...]:
    suits = measure.adds_squares and not isinstance(rows, Csr)
    return planning.tensor_factors(gpu.limits, rows.shape[1], k) if suits else ()


def _tensor_screens(
    gpu: Gpu,
    rows: Rows,
    k: int,
    factors: tuple[np.dtype[Any], ...],
    tile_for: Callable[[Array, Any, bool], Tile | None],
    centering: Centering,
    axes: Array | None,
) -> Iterator[Screen]:
    """On the axes and in each of these types, with the fastest tile that passes its trial."""

    def fastest(like: Array, factor: np.dtype[Any]) -> Tile | None:
        has_wgmma = planning.has_wgmma(gpu.limits)
        return (tile_for(like, factor, True) if has_wgmma else None) or tile_for(
            like, factor, False
        )

    if axes is not None and factors and (tile := fastest(axes, FLOAT16)):  # which are as narrow
        yield AxesScreen(gpu, rows, k, tile, centering, axes)
    for factor in factors:
        if tile := fastest(rows, factor):
            yield TensorScreen(gpu, rows, k, tile, centering)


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


def _keeps_rightly(gpu: Gpu, like: Array, tile: Tile, penalized: bool, keeper: Reducer) -> bool:
    """Whether it keeps every pair within the limit, and none far beyond it."""
    rows, centers, table, screen, _ = _trial(gpu, like, tile.centers + 3, tile)
    limits = np.median(table, axis=1).astype(np.float64)
    candidates = described_candidates(len(rows), len(centers)) | {
        "listed": cupy.asarray(np.arange(len(rows), dtype=np.int32)[::-1].copy()),
        "limits": cupy.asarray(limits),
    }
    target_limits = np.zeros(candidates["penalties"].shape, np.float32)
    if keeper == Reducer.KEEP_MUTUAL:
        target_limits[: len(centers)] = np.median(table, axis=0) + 1
        candidates["penalties"] = cupy.asarray(target_limits)
    gpu.run(screen.launches(Task(keeper, candidates, len(rows), penalized), centers))
    bits = candidates["bits"].get().view(np.uint8)
    kept = np.unpackbits(bits, axis=1, count=len(centers), bitorder="little")
    shares = table / np.maximum(limits[:, None], target_limits[: len(centers)])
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
