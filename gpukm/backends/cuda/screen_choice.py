"""The screen for a block of rows. A tensor-core kernel is trusted only after a trial on the GPU."""

import warnings
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda import planning
from gpukm.backends.cuda.assignment import CudaAssignment
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.reference import distances
from gpukm.backends.cuda.rows import Csr
from gpukm.backends.cuda.screen import DirectScreen, ProductScreen, Screen, TensorScreen
from gpukm.backends.protocol import Block, Measure, Rows

_verdicts: dict[tuple[Any, ...], bool] = {}


def screen_for(gpu: Gpu, rows: Rows, k: int) -> Screen:
    n, d = rows.shape
    kind = planning.choose_screen(gpu.limits, d, rows.dtype, isinstance(rows, Csr))
    if kind == "direct":
        return DirectScreen(gpu, rows)
    if kind == "tensor":
        copies = planning.copies_rows(kind, d, rows.dtype) or rows.data.ptr % 16 != 0
        tile = planning.choose_tile(gpu.limits, n, d, k, 2 if copies else rows.dtype.itemsize)
        variant = gpu.id, rows.dtype, tile, copies
        if variant not in _verdicts:
            _verdicts[variant] = _passes_trial(gpu, rows.dtype, min(d, 272), tile, copies)
        if _verdicts[variant]:
            return TensorScreen(gpu, rows, k, tile, copies)
    return ProductScreen(gpu, rows, k, planning.copies_rows("product", d, rows.dtype))


def _passes_trial(
    gpu: Gpu, dtype: np.dtype[Any], d: int, tile: planning.Tile, copies: bool
) -> bool:
    # Small integers: different distances stay different, and equal ones equal, in float32.
    random = np.random.default_rng(0)
    rows = cupy.asarray(random.integers(0, 16, (61, d)).astype(dtype))
    centers = cupy.asarray(random.integers(0, 16, (tile.centers + 3, d)).astype(np.float32))
    screen = TensorScreen(gpu, rows, len(centers), tile, copies)
    assignment = CudaAssignment(gpu, Block(rows), screen)
    assignment.relabel(centers)
    plain = distances(gpu, rows, centers, Measure.SQUARED, np.float64).get()
    if np.array_equal(assignment.labels.get(), plain.argmin(axis=1)):
        return True
    warnings.warn(
        f"the tensor-core kernel gave wrong labels in its trial on {gpu.name}, so the slower "
        "cuBLAS screen is used instead; results are not affected",
        RuntimeWarning,
        stacklevel=2,
    )
    return False
