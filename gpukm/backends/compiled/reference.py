"""Reference distances, and what is made of them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.numpy import reference as plain
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import HostArray, Measure, Rows, center_dtype

# For rows wider than this, a float64 product gives float32 distances faster than direct sums.
_DIRECT_VALUES = 64


def _pair_nanoseconds(rows: Rows) -> float:
    return 4 + row_values(rows) * (0.15 if isinstance(rows, np.ndarray) else 1)


def _with_norms(
    cpu: CompiledCpu, rows: Rows, centers: HostArray, measure: Measure
) -> tuple[HostArray, Any]:
    """The centres as a kernel takes them, and for sparse rows their distances from zero."""
    centers = packed(centers.astype(center_dtype(rows.dtype), casting="safe", copy=False))
    if isinstance(rows, np.ndarray):
        return centers, None
    norms = np.empty(len(centers))
    cpu.kernels_for(rows.dtype).norms(centers, measure == Measure.MANHATTAN, norms)
    return centers, norms


def costs(
    cpu: CompiledCpu,
    rows: Rows,
    centers: HostArray,
    labels: HostArray | None = None,
    measure: Measure = Measure.SQUARED,
) -> HostArray:
    kernel, view, result = cpu.kernels_for(rows.dtype).costs, view_of(rows), np.empty(rows.shape[0])
    given = *_with_norms(cpu, rows, centers, measure), packed(labels, np.int32), int(measure)
    cpu.map_tasks(
        lambda span: kernel(view, span, *given, result), len(result), _pair_nanoseconds(rows)
    )
    return result


def distances(
    cpu: CompiledCpu,
    rows: Rows,
    centers: HostArray,
    measure: Measure,
    dtype: DTypeLike,
    scale: float = 1.0,
) -> HostArray:
    is_wide = not isinstance(rows, np.ndarray) or rows.shape[1] > _DIRECT_VALUES
    if is_wide and measure != Measure.MANHATTAN and np.dtype(dtype) == np.float32:
        return plain.distances(cpu, rows, centers, measure, dtype, scale)
    kernel, view = cpu.kernels_for(rows.dtype).distances, view_of(rows)
    given = *_with_norms(cpu, rows, centers, measure), int(measure), scale
    result = np.empty((rows.shape[0], len(centers)), dtype)
    row_nanoseconds = len(centers) * _pair_nanoseconds(rows)
    cpu.map_tasks(lambda span: kernel(view, span, *given, result), len(result), row_nanoseconds)
    if measure == Measure.COSINE:
        result[costs(cpu, rows, np.zeros((1, rows.shape[1]), np.float32)) == 0] = scale
    return result


def unit_rows(cpu: CompiledCpu, rows: Rows) -> Rows:
    dense = isinstance(rows, np.ndarray)
    kernel, view = cpu.kernels_for(rows.dtype).unit_rows, view_of(rows)
    values = np.empty(rows.shape if dense else rows.nnz, center_dtype(rows.dtype))
    cpu.map_tasks(lambda span: kernel(view, span, values), rows.shape[0], 5 + row_values(rows))
    return (
        values if dense else csr_array((values, rows.indices[: rows.nnz], rows.indptr), rows.shape)
    )
