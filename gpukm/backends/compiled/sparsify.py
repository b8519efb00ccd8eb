"""Random sparsification into CSR."""

from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.compiled.reference import costs
from gpukm.backends.compiled.survey import total
from gpukm.backends.numpy.sparsify import joined
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, Measure, Rows, center_dtype


def magnitudes(cpu: CompiledCpu, rows: Rows) -> tuple[Fraction, int]:
    zero = np.zeros((1, rows.shape[1]), center_dtype(rows.dtype))
    values = rows if isinstance(rows, np.ndarray) else rows.data
    row_sums = costs(cpu, rows, zero, measure=Measure.MANHATTAN)
    return total(cpu, row_sums), int(np.count_nonzero(values != 0))


def sparsify(cpu: CompiledCpu, block: Block, key: int, floor: float, slope: float) -> csr_array:
    rows, (n, d), real = block.rows, block.rows.shape, center_dtype(block.rows.dtype)
    kernel, view, counts = cpu.kernels_for(real).sparsify, view_of(rows), np.empty(n, np.int32)

    def of_span(span: slice) -> tuple[HostArray, HostArray, HostArray]:
        if isinstance(rows, np.ndarray):
            entries = (span.stop - span.start) * d
        else:
            entries = int(rows.indptr[span.stop] - rows.indptr[span.start])
        values, columns = np.empty(entries, real), np.empty(entries, np.int32)
        kept = kernel(view, span, key, block.start, floor, slope, values, columns, counts)
        return values[:kept].copy(), columns[:kept].copy(), counts[span]

    span_rows = cpu.span_rows((real.itemsize + 4) * row_values(rows), 1 << 23)
    return joined(cpu.map_spans(of_span, n, span_rows), d)
