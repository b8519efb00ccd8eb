"""The screens of kernels/common/screen_simt.cu: direct differences, and sums over CSR rows."""

import math

import cupy

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described, row_values
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.operands import NO_TERMS, Arithmetic, Centering, Operands
from gpukm.backends.cuda.screens.planning import GROUP, SIMT_THREADS
from gpukm.backends.cuda.screens.task import Reducer, Task
from gpukm.backends.protocol import Array, Measure, Rows, center_dtype


class SimtScreen:
    """For up to k centres, `tile` at a time. Direct differences use only the centring's scale."""

    next_cost = math.inf

    def __init__(
        self, gpu: Gpu, rows: Rows, k: int, tile: int, centering: Centering, measure: Measure
    ) -> None:
        self._gpu, self._rows, self._tile, self._measure = gpu, rows, tile, measure
        shape, self._operands = (round_up(k, tile), rows.shape[1]), None
        if isinstance(rows, Csr):
            arithmetic = Arithmetic.of_csr(rows, measure == Measure.MANHATTAN)
            self._operands = Operands(gpu, rows, centering, arithmetic, None, shape, tile)
            self._vectors, self._terms = self._operands.vectors, self._operands.terms
        else:
            self._vectors = cupy.empty(shape, center_dtype(rows.dtype))
            tolerance = estimate_tolerance(rows)
            self._terms = {**NO_TERMS, "scale": centering.scale, "tolerance": tolerance}

    def launches(self, task: Task, centers: Array) -> list[Launch]:
        gpu, rows, (k, d) = self._gpu, self._rows, centers.shape
        module = reference_module(
            gpu,
            "common/screen_simt.cu",
            rows,
            self._measure,
            Score=centers.dtype,
            TILE_CENTERS=self._tile,
            THREADS=SIMT_THREADS,
            **task.definitions,
        )
        if self._operands is None:
            size, pipeline = round_up(k, self._tile) * d, centers.dtype.name
            given = {"centers": centers, "count": k, "width": d, "vectors": self._vectors}
            config = gpu.threads_for(size // 8)  # a small grid, as it usually has nothing to do
            launches = [
                module.bind("lay_out_centers", config, task=task.members, size=size, **given)
            ]
        else:
            launches, pipeline = [self._operands.prepare_centers(task, centers)], "memory"
        groups = ceil_div(k, GROUP)
        run = groups if task.reducer == Reducer.LABEL else task.members["run"]
        warp_rows = planning.simt_rows(centers.dtype, isinstance(rows, Csr))
        for window in gpu.limits.windows(task.n_rows, k * row_values(rows), pipeline):
            warps = ceil_div(window["size"], warp_rows) * ceil_div(groups, run)
            screen = module.bind(
                "screen_simt",
                gpu.threads_for(warps * WARP, SIMT_THREADS),
                task=task.members,
                window=window,
                terms=self._terms,
                rows=described(rows),
                vectors=self._vectors,
                groups=groups,
                run=run,
            )
            launches.append(screen)
        return launches
