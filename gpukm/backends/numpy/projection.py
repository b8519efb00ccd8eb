"""Random signs, and a projection whose product is exact. kernels/projection.cu is the twin."""

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.fixed_point import LOWEST_EXPONENT
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import Hadamard, HostArray, Rows, center_dtype
from gpukm.backends.randomness import random_bits


def signs(cpu: Cpu, d: int, dim: int, key: int) -> HostArray:
    matrix = np.empty((d, dim))

    def of_span(span: slice) -> None:
        bits = random_bits(key, np.arange(span.start, span.stop)[:, None], np.arange(dim))
        matrix[span] = np.where(bits >> np.uint64(63), -1.0, 1.0)

    cpu.map_spans(of_span, d, cpu.span_rows(24 * dim))
    return matrix


def project(
    cpu: Cpu,
    rows: Rows,
    matrix: HostArray,
    row_bits: int,
    scale: float,
    hadamard: Hadamard | None = None,
) -> HostArray:
    result = np.empty((rows.shape[0], matrix.shape[1]), center_dtype(rows.dtype))

    def of_span(span: slice) -> None:
        part = row_span(rows, span)
        largest = abs(part).max(axis=1)
        largest = (largest.toarray() if issparse(part) else largest).astype(np.float64)
        exponent = np.maximum(np.frexp(largest.reshape(-1, 1))[1], LOWEST_EXPONENT)
        integers, factors = part.astype(np.float64), np.ldexp(1.0, row_bits - exponent)
        values = integers.data if issparse(part) else integers
        values *= np.repeat(factors, np.diff(part.indptr)) if issparse(part) else factors
        np.rint(values, out=values)
        product = integers @ matrix
        product += 0.0  # the sign of a zero is all that the order of additions could change
        result[span] = product * np.ldexp(1.0, exponent - row_bits) * scale

    row_bytes = 8 * (row_values(rows) + matrix.shape[1])
    cpu.map_spans(of_span, len(result), cpu.span_rows(row_bytes, 1 << 21))
    return result
