"""Operations on the reference distance, the exact float64 sum that decides every label."""

from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import Definition, Launch, Module
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.protocol import Array, Measure, Rows, center_dtype


def reference_module(
    gpu: Gpu, file: str, rows: Rows, manhattan: bool, **definitions: Definition
) -> Module:
    return module_for(gpu, file, rows, MANHATTAN=manhattan, **definitions)


class Centers:
    """The `Centers` struct of kernels/common/reference.cuh, as `described`.

    Run the launches in `refresh` whenever the values change: they compute the norms that CSR rows
    need.
    """

    def __init__(self, gpu: Gpu, rows: Rows, values: Array, manhattan: bool) -> None:
        k, d = values.shape
        norms = cupy.empty(k, np.float64) if isinstance(rows, Csr) else None
        self.described = {"values": values, "norms": norms, "count": k}
        self.refresh: list[Launch] = []
        if norms is not None:
            launch = reference_module(gpu, "common/reference.cu", rows, manhattan).bind(
                "center_norms", gpu.warps_for(k), centers=values, count=k, width=d, norms=norms
            )
            self.refresh.append(launch)


def estimate_tolerance(rows: Rows, terms: int | None = None) -> float:
    """A factor just above 1 that covers the rounding of a direct sum in the centres' type.

    If one such estimate exceeds another times this factor, the reference distances are in the same
    order. `terms` is the length of the sums, by default the number of columns.
    """
    d = rows.shape[1] if terms is None else terms
    rounding = error_bound.rounding_error(2 * d + 64, center_dtype(rows.dtype))
    return 1 + rounding + 2 * error_bound.float64_error(d)


def _run(
    gpu: Gpu,
    kernel: str,
    pairs: int,
    rows: Rows,
    centers: Array,
    measure: Measure,
    **arguments: Any,
) -> None:
    manhattan = measure == Measure.MANHATTAN
    targets = Centers(gpu, rows, centers, manhattan)
    for launch in targets.refresh:
        launch()
    reference_module(gpu, "common/reference.cu", rows, manhattan).run(
        kernel,
        gpu.warps_for(pairs),
        rows=described(rows),
        centers=targets.described,
        measure=measure,
        **arguments,
    )


def costs(
    gpu: Gpu,
    rows: Rows,
    centers: Array,
    labels: Array | None = None,
    measure: Measure = Measure.SQUARED,
) -> Array:
    result = cupy.empty(rows.shape[0], np.float64)
    _run(gpu, "own_distances", result.size, rows, centers, measure, labels=labels, costs=result)
    return result


def distances(
    gpu: Gpu, rows: Rows, centers: Array, measure: Measure, dtype: DTypeLike, scale: float = 1.0
) -> Array:
    result = cupy.empty((rows.shape[0], len(centers)), dtype)
    wide, narrow = (result, None) if result.dtype == np.float64 else (None, result)
    _run(
        gpu,
        "all_distances",
        result.size,
        rows,
        centers,
        measure,
        scale=scale,
        wide=wide,
        narrow=narrow,
    )
    return result


def unit_rows(gpu: Gpu, rows: Rows) -> Rows:
    units = cupy.empty(described(rows)["values"].shape, center_dtype(rows.dtype))
    reference_module(gpu, "common/reference.cu", rows, manhattan=False).run(
        "unit_rows", gpu.warps_for(rows.shape[0]), rows=described(rows), units=units
    )
    return replace(rows, data=units) if isinstance(rows, Csr) else units
