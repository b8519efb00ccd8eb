"""Random signs, and a projection whose product, made by cuBLAS, is exact."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.rows import described, module_for
from gpukm.backends.fixed_point import LOWEST_EXPONENT
from gpukm.backends.protocol import Array, center_dtype


def signs(gpu: Gpu, d: int, dim: int, key: int) -> Array:
    matrix = cupy.empty((d, dim), np.float64)
    module_for(gpu, "projection.cu", matrix).run(
        "fill_signs",
        gpu.threads_for(matrix.size),
        key=key,
        count=matrix.size,
        dim=dim,
        signs=matrix,
    )
    return matrix


def project(gpu: Gpu, rows: Array, matrix: Array, row_bits: int, scale: float) -> Array:
    (n, d), dim = rows.shape, matrix.shape[1]
    result = cupy.empty((n, dim), center_dtype(rows.dtype))
    module = module_for(gpu, "projection.cu", rows)
    step = min(n, gpu.scratch_rows(8 * (d + dim + 1)))
    scratch = [cupy.empty((step, width), np.float64) for width in (d, dim, 1)]
    for first in range(0, n, step):
        part = rows[first : first + step]
        integers, products, units = (array[: len(part)] for array in scratch)
        module.run(
            "round_rows",
            gpu.warps_for(len(part)),
            rows=described(part),
            row_bits=row_bits,
            lowest_exponent=LOWEST_EXPONENT,
            integers=integers,
            units=units,
        )
        gpu.library("cupy.cublas").gemm("N", "N", integers, matrix, out=products)
        module.run(
            "scale_products",
            gpu.threads_for(products.size),
            products=products,
            units=units,
            count=products.size,
            dim=dim,
            scale=scale,
            result=result[first : first + step],
        )
    return result
