"""Each row's few nearest centres. Dot products are stored a tile of rows at a time, and ranked."""

from collections.abc import Iterable, Mapping
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import ProductTile
from gpukm.backends.cuda.screens.choice import products_for
from gpukm.backends.protocol import Array, Measure, Rows

# The `Terms` struct of kernels/common/ranking.cuh, for a kernel variant that uses no products.
NO_TERMS: Mapping[str, Any] = {
    **dict.fromkeys(("norms", "reaches", "row_steps", "centers", "slacks")),
    **dict.fromkeys(("product_scale", "norm_error"), 0.0),
}


def k_nearest(
    gpu: Gpu,
    rows: Rows,
    centers: Array,
    count: int,
    measure: Measure = Measure.SQUARED,
    prices: Array | None = None,
    weights: Array | None = None,
    dtype: DTypeLike = np.float64,
) -> tuple[Array, Array]:
    n, manhattan = rows.shape[0], measure == Measure.MANHATTAN
    distances, indices = cupy.empty((n, count), np.float64), cupy.empty((n, count), np.int32)
    narrow = None if np.dtype(dtype) == np.float64 else cupy.empty((n, count), dtype)
    targets = Centers(gpu, rows, centers, manhattan)
    for launch in targets.refresh:
        launch()
    screen = None if manhattan else products_for(gpu, rows, len(centers))
    module = reference_module(
        gpu, "common/k_nearest.cu", rows, manhattan, FROM_PRODUCTS=screen is not None, TERMS=2
    )
    tiles: Iterable[ProductTile] = screen.products(centers) if screen else [ProductTile(0, n)]
    for tile in tiles:
        module.run(
            "k_nearest",
            gpu.warps_for(tile.n_rows),
            rows=described(rows),
            centers=targets.described,
            query={
                "prices": prices,
                "weights": weights,
                "distances": distances,
                "narrow": narrow,
                "indices": indices,
                "count": count,
                "measure": measure,
            },
            products={**tile._asdict(), "unit": screen.scale**-2 if screen else 1.0},
            terms=screen.terms if screen else NO_TERMS,
            tolerance=estimate_tolerance(rows),
        )
    return distances if narrow is None else narrow, indices
