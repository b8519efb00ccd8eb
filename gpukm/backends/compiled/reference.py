"""Reference distances, and what is made of them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.error_bound import float64_error
from gpukm.backends.numpy import reference as plain
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import HostArray, Measure, Rows, center_dtype
from gpukm.backends.spans import spans

# For rows wider than this, a float64 product gives float32 distances faster than direct sums.
_DIRECT_VALUES = 64
_MOST_SPARSENESS = 64  # columns per stored value, for rows that may be made dense
_DENSE_BYTES = 1 << 24
_SAMPLED_CENTERS = 8
_MOST_DOUBTFUL = 1 / 8  # of the pairs; NumPy's recheck of one takes about 8 direct sums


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
    if _is_as_if_dense(cpu, rows, centers, measure):
        result = np.empty((rows.shape[0], len(centers)), dtype)
        for span in spans(len(result), cpu.span_rows(8 * rows.shape[1], _DENSE_BYTES)):
            dense = row_span(rows, span).toarray()
            result[span] = distances(cpu, dense, centers, measure, dtype, scale)
        return result
    is_wide = not isinstance(rows, np.ndarray) or rows.shape[1] > _DIRECT_VALUES
    by_product = is_wide and measure.adds_squares and np.dtype(dtype) == np.float32
    if by_product and not _product_cancels(cpu, rows, centers):
        return plain.distances(cpu, rows, centers, measure, dtype, scale)
    kernel, view = cpu.kernels_for(rows.dtype).distances, view_of(rows)
    given = *_with_norms(cpu, rows, centers, measure), int(measure), scale
    result = np.empty((rows.shape[0], len(centers)), dtype)
    row_nanoseconds = len(centers) * _pair_nanoseconds(rows)
    cpu.map_tasks(lambda span: kernel(view, span, *given, result), len(result), row_nanoseconds)
    if measure == Measure.COSINE:
        result[costs(cpu, rows, np.zeros((1, rows.shape[1]), np.float32)) == 0] = scale
    return result


def _is_as_if_dense(cpu: CompiledCpu, rows: Rows, centers: HostArray, measure: Measure) -> bool:
    """Whether the rows are sparse but narrow, and every pair's sparse sum is sure to cancel.

    Each distance is then the dense one, by definition.
    """
    if isinstance(rows, np.ndarray) or not rows.shape[0] or len(centers) < _SAMPLED_CENTERS:
        return False
    if rows.shape[1] > _MOST_SPARSENESS * row_values(rows):
        return False
    if (measure := measure.reference) == Measure.CHEBYSHEV:  # which has only the dense form
        return True
    centers, norms = _with_norms(cpu, rows, centers, measure)
    # By the triangle inequality, no pair's sum is over 4 times the greatest to the first centre.
    limit = plain.CANCELLED * norms.min() / 8
    return all(
        costs(cpu, each, centers[:1], None, measure).max() < limit for each in (centers, rows)
    )


def _product_cancels(cpu: CompiledCpu, rows: Rows, centers: HostArray) -> bool:
    """Whether a product would leave many float32 distances in doubt, by one pair for each row.

    Sparse rows are not centred, so that happens where they share large values with the centres.
    """
    if isinstance(rows, np.ndarray) or not (n := rows.shape[0]):
        return False
    sample = centers[:: len(centers) // _SAMPLED_CENTERS + 1]
    labels = (np.arange(n) % len(sample)).astype(np.int32)
    norms = _with_norms(cpu, rows, sample, Measure.SQUARED)[1][labels]
    errors = 16 * float64_error(rows.shape[1]) * norms  # the width of `ProductScreen`'s interval
    steps = 2.0**-24 * costs(cpu, rows, sample, labels)  # between float32 values
    return bool(np.mean(errors > _MOST_DOUBTFUL * steps) > _MOST_DOUBTFUL)


def unit_rows(cpu: CompiledCpu, rows: Rows) -> Rows:
    dense = isinstance(rows, np.ndarray)
    kernel, view = cpu.kernels_for(rows.dtype).unit_rows, view_of(rows)
    values = np.empty(rows.shape if dense else rows.nnz, center_dtype(rows.dtype))
    cpu.map_tasks(lambda span: kernel(view, span, values), rows.shape[0], 5 + row_values(rows))
    return (
        values if dense else csr_array((values, rows.indices[: rows.nnz], rows.indptr), rows.shape)
    )
