"""Agglomerative clustering from a table of all pairs (kernels/hierarchy/pair_table.cuh)."""

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.numpy.hierarchy.table import share_of_pairs
from gpukm.backends.protocol import Agglomeration, Array, HostArray, Linkage, Measure, OnProgress
from gpukm.backends.protocol.hierarchy import DROPPED_BITS, MOST_UNROUNDED_COLUMNS
from gpukm.backends.spans import spans

TILE_ROWS = 4


class CudaPairTable:
    def __init__(self, gpu: Gpu, sizes: HostArray, linkage: Linkage) -> None:
        self._gpu, self._m = gpu, len(sizes)
        self._partners = cupy.empty(self._m, np.int32)
        self._table = {
            "totals": cupy.empty(self._m * (self._m - 1) // 2, np.float64),
            "sizes": to_device(gpu, sizes),
            "within": cupy.zeros(self._m, np.float64),
            "count": self._m,
            "linkage": linkage,
        }

    def fill(self, rows: Array, measure: Measure | None, on_progress: OnProgress) -> None:
        gpu, m, reference = self._gpu, self._m, (measure or Measure.SQUARED).reference
        module = reference_module(
            gpu, "hierarchy/fill_table.cu", rows, reference, TILE_ROWS=TILE_ROWS
        )
        row_terms = m * (WARP if measure is None else max(rows.shape[1], WARP))
        is_rounded = reference.adds_squares and rows.shape[1] > MOST_UNROUNDED_COLUMNS
        unit = 1 << DROPPED_BITS * is_rounded
        tiles = 1 + gpu.limits.launch_terms("reference") // (TILE_ROWS * row_terms)
        for span in spans(m - 1, TILE_ROWS * tiles):
            count = span.stop - span.start
            given = {
                "table": self._table,
                "rows": described(rows),
                "first": span.start,
                "end": span.stop,
            }
            if measure is None:
                module.run("fill_given", gpu.warps_for(count), **given)
            else:
                config = gpu.threads_for(count * (m - span.start))
                module.run("fill_distances", config, **given, measure=measure, unit=unit)
            gpu.wait()
            on_progress(share_of_pairs(span.stop, m))

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        gpu, count = self._gpu, len(queries)
        costs, nearest = cupy.empty(count, np.float64), cupy.empty(count, np.int32)
        gpu.module("hierarchy/pair_table.cu").run(
            "nearest_in_table",
            gpu.warps_for(count),
            table=self._table,
            queries=to_device(gpu, queries),
            count=count,
            costs=costs,
            nearest=nearest,
        )
        return costs.get(), nearest.get()

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        gpu, module, count = self._gpu, self._gpu.module("hierarchy/pair_table.cu"), len(kept)
        self._partners.fill(0)
        given = {
            "table": self._table,
            "kept": to_device(gpu, kept),
            "count": count,
            "partners": self._partners,
        }
        module.run(
            "merge_sizes", gpu.threads_for(count, WARP), **given, absorbed=to_device(gpu, absorbed)
        )
        module.run("merge_totals", gpu.threads_for(count * self._m), **given)


def pair_table(
    gpu: Gpu,
    rows: Array,
    sizes: HostArray,
    linkage: Linkage,
    measure: Measure | None,
    on_progress: OnProgress,
) -> Agglomeration:
    table = CudaPairTable(gpu, sizes, linkage)
    table.fill(rows, measure, on_progress)
    if measure is not None:
        spot_checks.merges(gpu, table, rows, np.arange(len(sizes)), sizes, linkage, measure)
    return table
