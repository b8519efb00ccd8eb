"""Random sparsification into CSR."""

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.numpy.sparsify import joined
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, center_dtype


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
        for array in values, columns:
            array.resize(kept, refcheck=False)  # in place: a copy would touch fresh pages
        return values, columns, counts[span]

    # Larger arrays would get huge pages, which are cleared whole although little of them is used.
    span_rows = cpu.span_rows((real.itemsize + 4) * row_values(rows), 1 << 22)
    return joined(cpu.map_spans(of_span, n, span_rows), d)
