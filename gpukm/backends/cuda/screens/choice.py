"""Chooses the screen for a block of rows.

A tensor-core kernel is used only after it passes a *trial* on this GPU: a small self-test whose
answer is known.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.assignment import CudaAssignment
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr
from gpukm.backends.cuda.screens import Screen, planning
from gpukm.backends.cuda.screens.direct import DirectScreen
from gpukm.backends.cuda.screens.planning import FLOAT16, INT8, Tile
from gpukm.backends.cuda.screens.product import ProductScreen
from gpukm.backends.cuda.screens.sparse import SparseScreen
from gpukm.backends.cuda.screens.tensor import TensorScreen
from gpukm.backends.protocol import Array, Block, Rows

TRIAL_COLUMNS = 272
_verdicts: dict[tuple[Any, ...], bool] = {}


def screen_for(gpu: Gpu, rows: Rows, k: int) -> Screen:
    if isinstance(rows, Csr):
        return (ProductScreen if planning.uses_cusparse(k) else SparseScreen)(gpu, rows, k)
    if planning.choose_screen(gpu.limits, rows.shape[1], rows.dtype) == "direct":
        return DirectScreen(gpu, rows)
    plan = _trusted_plan(gpu, rows, k)
    return TensorScreen(gpu, rows, k, *plan) if plan else ProductScreen(gpu, rows, k)


def products_for(gpu: Gpu, rows: Rows, k: int) -> TensorScreen | ProductScreen | None:
    """A screen that can store its dot products, or None if direct differences are cheaper."""
    if not isinstance(rows, Csr):
        if planning.choose_screen(gpu.limits, rows.shape[1], rows.dtype) == "direct":
            return None
        if plan := _trusted_plan(gpu, rows, k):
            tiles, copies = plan
            return TensorScreen(gpu, rows, k, tiles[-1:], copies)
    return ProductScreen(gpu, rows, k)


def _trusted_plan(gpu: Gpu, rows: Array, k: int) -> tuple[tuple[Tile, ...], bool] | None:
    """The fastest `_plan` that passes its trial, or None if tensor cores cannot be used."""
    if planning.choose_screen(gpu.limits, rows.shape[1], rows.dtype) != "tensor":
        return None
    # In a batch, only mma.sync launches can be merged. A small fit gains more from merging than
    # from wgmma.
    shares = gpu.run_with_others is not None and not planning.fills_device(gpu.limits, len(rows))
    for wgmma in (True, False) if planning.has_wgmma(gpu.limits) and not shares else (False,):
        plan = _plan(gpu, rows, k, wgmma)
        if is_trusted(gpu, (rows.dtype, *plan), partial(_labels_rightly, gpu, rows, k, *plan)):
            return plan
    return None


def _plan(gpu: Gpu, rows: Array, k: int, wgmma: bool) -> tuple[tuple[Tile, ...], bool]:
    """The tile of each screen, 8 bits first, and whether the float16 screen must copy the rows."""
    d = rows.shape[1]
    copies = rows.data.ptr % 16 != 0 or planning.copies_rows(d, rows.dtype, k, wgmma)
    types = [(INT8, INT8)] * planning.uses_coarse_screen(d, k)
    types.append((FLOAT16, FLOAT16 if copies else rows.dtype))
    tiles = (planning.choose_tile(gpu.limits, rows.shape, k, *pair, wgmma) for pair in types)
    return tuple(tiles), copies


def _labels_rightly(gpu: Gpu, like: Array, k: int, tiles: tuple[Tile, ...], copies: bool) -> bool:
    """The trial: whether these tiles label a small case, of the same type as `like`, correctly."""
    random, d = np.random.default_rng(0), min(like.shape[1], TRIAL_COLUMNS)
    count = tiles[-1].centers + 3 * (k > tiles[-1].centers)
    # With small integers, float32 computes `expected` exactly, ties included.
    X, C = (random.integers(0, 16, (n, d)).astype(np.float32) for n in (tiles[-1].rows + 3, count))
    expected = (np.square(C).sum(axis=1) - 2 * X @ C.T).argmin(axis=1)
    rows, centers = cupy.asarray(X.astype(like.dtype)), cupy.asarray(C)

    def agrees(steps: tuple[Tile, ...]) -> bool:
        screen = TensorScreen(gpu, rows, count, steps, copies)
        screen.most_blocks = 1  # so that one block loops over two tiles of rows
        assignment = CudaAssignment(gpu, Block(rows), count, screen)
        assignment.relabel(centers)
        return np.array_equal(assignment.labels.get(), expected)

    # The 8-bit screen may pass no row on to the float16 screen, so test that one alone too.
    return all(agrees(tiles[first:]) for first in range(len(tiles)))


def is_trusted(gpu: Gpu, variant: tuple[Any, ...], trial: Callable[[], bool]) -> bool:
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
