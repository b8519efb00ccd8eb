"""Random signs, and a projection whose product is exact."""

from importlib import import_module

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr, described, module_for, row_values
from gpukm.backends.fixed_point import LOWEST_EXPONENT
from gpukm.backends.protocol import Array, Hadamard, Rows, center_dtype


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


def project(
    gpu: Gpu,
    rows: Rows,
    matrix: Array,
    row_bits: int,
    scale: float,
    hadamard: Hadamard | None = None,
) -> Array:
    n, dim = rows.shape[0], matrix.shape[1]
    result = cupy.empty((n, dim), center_dtype(rows.dtype))
    module = module_for(gpu, "projection.cu", rows)
    step = gpu.scratch_rows(8 * (row_values(rows) + dim + 1))
    step = min(step, gpu.limits.windows(n, row_values(rows) * dim, "reference")[0]["size"])
    for first in range(0, n, step):
        part = rows[first : first + step]
        count = part.shape[0]
        shapes = described(part)["values"].shape, (count, dim), (count,)
        integers, products, units = (cupy.empty(shape, np.float64) for shape in shapes)
        module.run(
            "round_rows",
            gpu.warps_for(count),
            rows=described(part),
            row_bits=row_bits,
            lowest_exponent=LOWEST_EXPONENT,
            integers=integers,
            units=units,
        )
        if isinstance(part, Csr):
            module.run(
                "multiply_sparse",
                gpu.threads_for(products.size),
                rows=described(part),
                integers=integers,
                matrix=matrix,
                dim=dim,
                products=products,
            )
        else:  # cuBLAS loads slowly, and most fits do not need it
            import_module("cupy.cublas").gemm("N", "N", integers, matrix, out=products)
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
