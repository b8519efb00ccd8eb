"""Sums of distances by cluster (kernels/scores/distance_sums.cu)."""

import math

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.hierarchy.table import TILE_ROWS
from gpukm.backends.cuda.launch.rows import Csr, described, row_values
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.numpy.scores import is_mutual
from gpukm.backends.protocol import Array, DistanceSums, PairMetric, Rows, Tile

THREADS = 128  # for CSR rows, each has 32 partial sums in shared memory
_FINISH_TERMS = 8 * WARP  # folding the lanes, and a root or an angle, take as long as so many terms
_MERGE_TERMS = 8  # and so does one step through two CSR rows


class CudaDistanceSums:
    def __init__(self, gpu: Gpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> None:
        self._gpu, self._metric, self._dropped_bits = gpu, metric, dropped_bits
        self._module = reference_module(
            gpu,
            "scores/distance_sums.cu",
            rows,
            metric.reference,
            TILE_ROWS=TILE_ROWS,
            THREADS=THREADS,
        )
        terms = _FINISH_TERMS + row_values(rows) * (_MERGE_TERMS if isinstance(rows, Csr) else 1)
        pairs = min(gpu.scratch_rows(8), gpu.limits.launch_terms("reference") // terms)
        self.tile_rows = max(math.isqrt(pairs), 1)

    def add(self, tile: Tile, points: Tile) -> None:
        gpu, height, width = self._gpu, tile.rows.shape[0], points.rows.shape[0]
        table = cupy.empty((height, width), np.float64)
        self._module.run(
            "pair_distances",
            gpu.threads_for(table.size, THREADS),
            rows=described(tile.rows),
            points=described(points.rows),
            metric=self._metric,
            unit=1 << self._dropped_bits,
            table=table,
        )
        self._add(table, tile, points, transposed=False)
        if is_mutual(tile, points):
            self._add(table, points, tile, transposed=True)
        gpu.wait()

    def _add(self, table: Array, tile: Tile, points: Tile, transposed: bool) -> None:
        gpu, members, count = self._gpu, tile.members, points.rows.shape[0]
        assert members is not None
        what = f"{'mirrored ' * transposed}sums of {self._metric.name.lower()} distances"
        with spot_checks.distance_sums(gpu, what, tile, points, self._metric, self._dropped_bits):
            self._module.run(
                "add_distances",
                gpu.threads_for(len(members.clusters) * count, THREADS),
                table=table,
                member_step=1 if transposed else table.shape[1],
                point_step=table.shape[1] if transposed else 1,
                members=members._asdict() | {"count": len(members.clusters)},
                points=count,
                totals=points.totals,
            )


def distance_sums(gpu: Gpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> DistanceSums:
    return CudaDistanceSums(gpu, rows, metric, dropped_bits)
