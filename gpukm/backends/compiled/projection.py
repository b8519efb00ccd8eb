"""Projection of dense rows by the fast Hadamard transform."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.fixed_point import LOWEST_EXPONENT
from gpukm.backends.numpy import projection as plain
from gpukm.backends.protocol import Hadamard, HostArray, Rows, center_dtype

_MOST_ROW_BITS = 50  # the kernel rounds by adding 1.5 * 2**52, which needs values below 2**51


def project(
    cpu: CompiledCpu,
    rows: Rows,
    matrix: HostArray,
    row_bits: int,
    scale: float,
    hadamard: Hadamard | None = None,
) -> HostArray:
    if hadamard is None or not isinstance(rows, np.ndarray) or row_bits > _MOST_ROW_BITS:
        return plain.project(cpu, rows, matrix, row_bits, scale)
    (n, d), kernel = rows.shape, cpu.kernels_for(rows.dtype).project_hadamard
    view, result = view_of(rows), np.empty((n, matrix.shape[1]), center_dtype(rows.dtype))
    given = *hadamard, row_bits, LOWEST_EXPONENT, scale
    cpu.map_tasks(lambda span: kernel(view, span, *given, result), n, 50 + d)
    return result
