"""The reference distance, which defines every label."""

from collections.abc import Callable

import cupy
import numpy as np

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.rows import Csr, described, module_for
from gpukm.backends.protocol import Array, Rows, center_dtype

Launch = Callable[[], None]


class Centers:
    """Centres as kernels/reference.cuh sees them. `refresh` follows each change of their values."""

    def __init__(self, gpu: Gpu, rows: Rows, values: Array) -> None:
        k, d = values.shape
        norms = cupy.empty(k, np.float64) if isinstance(rows, Csr) else None
        self.described = {"values": values, "norms": norms, "count": k}
        self.refresh: list[Launch] = []
        if norms is not None:
            launch = module_for(gpu, "reference.cu", rows).bind(
                "center_norms", gpu.warps_for(k), centers=values, count=k, width=d, norms=norms
            )
            self.refresh.append(launch)


def estimate_tolerance(rows: Rows) -> float:
    """Two direct estimates in the centres' type rank as the reference does, past this ratio."""
    d = rows.shape[1]
    rounding = error_bound.rounding_error(2 * d + 64, center_dtype(rows.dtype))
    return 1 + rounding + 2 * error_bound.float64_error(d)


def costs(gpu: Gpu, rows: Rows, centers: Array, labels: Array | None = None) -> Array:
    result = cupy.empty(rows.shape[0], np.float64)
    targets = Centers(gpu, rows, centers)
    for launch in targets.refresh:
        launch()
    module_for(gpu, "reference.cu", rows).run(
        "own_distances",
        gpu.warps_for(len(result)),
        rows=described(rows),
        centers=targets.described,
        labels=labels,
        costs=result,
    )
    return result


def distances(gpu: Gpu, rows: Array, centers: Array) -> Array:
    result = cupy.empty((len(rows), len(centers)), centers.dtype)
    module_for(gpu, "reference.cu", rows).run(
        "all_distances",
        gpu.warps_for(result.size),
        rows=described(rows),
        centers=Centers(gpu, rows, centers).described,
        distances=result,
    )
    return result
