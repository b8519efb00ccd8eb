"""Random sparsification into CSR. kernels/sparsify.cu is the twin."""

from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.numpy.survey import total
from gpukm.backends.protocol import Block, HostArray, center_dtype
from gpukm.backends.randomness import uniform


def magnitudes(cpu: Cpu, rows: HostArray) -> tuple[Fraction, int]:
    def of_span(span: slice) -> HostArray:
        return ordered_sum(np.abs(rows[span].astype(np.float64)))

    row_sums = cpu.map_spans(of_span, len(rows), cpu.span_rows(8 * rows.shape[1]))
    return total(cpu, np.concatenate(row_sums)), int(np.count_nonzero(rows))


def sparsify(cpu: Cpu, block: Block, key: int, floor: float, slope: float) -> csr_array:
    n, d = block.rows.shape

    def of_span(span: slice) -> tuple[HostArray, HostArray, HostArray]:
        part = block.rows[span].reshape(-1)
        stored = np.flatnonzero(part != 0)
        row, column = np.divmod(stored, d)
        values = part[stored].astype(np.float64)
        chance = np.minimum(floor + slope * np.abs(values), 1)
        kept = np.flatnonzero(uniform(key, row + (block.start + span.start), column) < chance)
        return (
            (values[kept] / chance[kept]).astype(center_dtype(part.dtype)),
            column[kept].astype(np.int32),
            np.bincount(row[kept], minlength=span.stop - span.start),
        )

    parts = cpu.map_spans(of_span, n, cpu.span_rows(8 * d))
    data, indices, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return csr_array((data, indices, indptr), (n, d))
