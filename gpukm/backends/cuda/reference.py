"""Operations on the reference distance, the exact float64 sum that decides every label."""

from dataclasses import replace
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import Definition, Launch, Module
from gpukm.backends.cuda.launch.rows import Csr, described, module_for, row_values
from gpukm.backends.protocol import Array, Measure, Rows, center_dtype


def measure_definitions(measure: Measure) -> dict[str, Definition]:
    """The parameters of kernels/common/reference.cuh."""
    return {"MANHATTAN": measure == Measure.MANHATTAN, "CHEBYSHEV": measure == Measure.CHEBYSHEV}


def reference_module(
    gpu: Gpu, file: str, rows: Rows, measure: Measure, **definitions: Definition
) -> Module:
    return module_for(gpu, file, rows, **measure_definitions(measure), **definitions)


class Centers:
    """The `Centers` struct of kernels/common/reference.cuh, as `described`.

    Run the launches in `refresh` whenever the values change: they compute the norms that CSR rows
    need.
    """

    def __init__(self, gpu: Gpu, rows: Rows, values: Array, measure: Measure) -> None:
        k, d = values.shape
        norms = cupy.empty(k, np.float64) if isinstance(rows, Csr) else None
        self.described = {"values": values, "norms": norms, "count": k}
        self.refresh: list[Launch] = []
        if norms is not None:
            launch = reference_module(gpu, "common/reference.cu", rows, measure).bind(
                "center_norms", gpu.warps_for(k), centers=values, count=k, width=d, norms=norms
            )
            self.refresh.append(launch)

    def fresh(self) -> dict[str, Any]:
        for launch in self.refresh:
            launch()
        return self.described


def estimate_tolerance(rows: Rows, terms: int | None = None) -> float:
    """A factor just above 1 that covers the rounding of a direct sum in the centres' type.

    If one such estimate exceeds another times this factor, the reference distances are in the same
    order. `terms` is the length of the sums, by default the number of columns.
    """
    d = rows.shape[1] if terms is None else terms
    rounding = error_bound.rounding_error(2 * d + 64, center_dtype(rows.dtype))
    return 1 + rounding + 2 * error_bound.float64_error(d)


def costs(
    gpu: Gpu,
    rows: Rows,
    centers: Array,
    labels: Array | None = None,
    measure: Measure = Measure.SQUARED,
) -> Array:
    result = cupy.empty(rows.shape[0], np.float64)
    reference_module(gpu, "common/reference.cu", rows, measure).run(
        "own_distances",
        gpu.warps_for(result.size),
        rows=described(rows),
        centers=Centers(gpu, rows, centers, measure).fresh(),
        measure=measure,
        labels=labels,
        costs=result,
    )
    return result


def distances(
    gpu: Gpu, rows: Rows, centers: Array, measure: Measure, dtype: DTypeLike, scale: float = 1.0
) -> Array:
    result = cupy.empty((rows.shape[0], len(centers)), dtype)
    wide, narrow = (result, None) if result.dtype == np.float64 else (None, result)
    given = {"rows": described(rows), "centers": Centers(gpu, rows, centers, measure).fresh()}
    values = rows.shape[1] if measure == Measure.CHEBYSHEV else row_values(rows)  # zeros too
    terms = round_up(values, 2 * WARP)  # a warp's final sum takes as long as 32 terms
    for window in gpu.paced(gpu.limits.windows(result.size, terms, "reference")):
        reference_module(gpu, "common/reference.cu", rows, measure).run(
            "all_distances",
            gpu.warps_for(window["size"]),
            **given,
            first=window["start"],
            end=window["start"] + window["size"],
            measure=measure,
            scale=scale,
            wide=wide,
            narrow=narrow,
        )
    return result


def unit_rows(gpu: Gpu, rows: Rows) -> Rows:
    units = cupy.empty(described(rows)["values"].shape, center_dtype(rows.dtype))
    reference_module(gpu, "common/reference.cu", rows, Measure.SQUARED).run(
        "unit_rows", gpu.warps_for(rows.shape[0]), rows=described(rows), units=units
    )
    return replace(rows, data=units) if isinstance(rows, Csr) else units
