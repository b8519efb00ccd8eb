"""Random signs, and a projection whose product is exact. kernels/projection.cu is the twin."""

import numpy as np

from gpukm.backends.fixed_point import LOWEST_EXPONENT
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.randomness import random_bits


def signs(_: Cpu, d: int, dim: int, key: int) -> HostArray:
    bits = random_bits(key, np.arange(d)[:, None], np.arange(dim))
    return np.where(bits >> np.uint64(63), -1.0, 1.0)


def project(cpu: Cpu, rows: HostArray, matrix: HostArray, row_bits: int, scale: float) -> HostArray:
    result = np.empty((len(rows), matrix.shape[1]), center_dtype(rows.dtype))

    def of_span(span: slice) -> None:
        largest = np.abs(rows[span]).max(axis=1, keepdims=True).astype(np.float64)
        exponent = np.maximum(np.frexp(largest)[1], LOWEST_EXPONENT)
        integers = rows[span].astype(np.float64)
        integers *= np.ldexp(1.0, row_bits - exponent)
        product = np.rint(integers, out=integers) @ matrix
        product += 0.0  # the sign of a zero is all that the order of additions could change
        result[span] = product * np.ldexp(1.0, exponent - row_bits) * scale

    cpu.map_spans(of_span, len(rows), cpu.span_rows(8 * sum(matrix.shape), 1 << 21))
    return result
