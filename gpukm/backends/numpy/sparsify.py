"""Random sparsification into CSR. kernels/sparsify.cu is the twin."""

from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.numpy.device import CACHE_BYTES, Cpu
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import Backend, Block, HostArray, Measure, Rows, center_dtype
from gpukm.backends.randomness import uniform

_TEMPORARIES = 10  # arrays of a span's size that are alive at once


def magnitudes(backend: Backend, rows: Rows) -> tuple[Fraction, int]:
    zero = np.zeros((1, rows.shape[1]), center_dtype(rows.dtype))
    values = rows.data if issparse(rows) else rows
    row_sums = backend.costs(rows, zero, measure=Measure.MANHATTAN)
    return backend.total(row_sums), int(np.count_nonzero(values != 0))


def sparsify(cpu: Cpu, block: Block, key: int, floor: float, slope: float) -> csr_array:
    n, d = block.rows.shape

    def of_span(span: slice) -> tuple[HostArray, HostArray, HostArray]:
        part = row_span(block.rows, span)
        entries = part.data if issparse(part) else part.reshape(-1)
        stored = np.flatnonzero(entries != 0)
        if issparse(part):
            row, column = np.searchsorted(part.indptr, stored, "right") - 1, part.indices[stored]
        else:
            row, column = np.divmod(stored, d)
        values = entries[stored].astype(np.float64)
        chance = np.minimum(floor + slope * np.abs(values), 1)
        kept = np.flatnonzero(uniform(key, row + (block.start + span.start), column) < chance)
        return (
            (values[kept] / chance[kept]).astype(center_dtype(part.dtype)),
            column[kept].astype(np.int32),
            np.bincount(row[kept], minlength=span.stop - span.start),
        )

    span_rows = cpu.span_rows(8 * _TEMPORARIES * row_values(block.rows), _TEMPORARIES * CACHE_BYTES)
    parts = cpu.map_spans(of_span, n, span_rows)
    return joined(parts, d)


def joined(parts: list[tuple[HostArray, HostArray, HostArray]], d: int) -> csr_array:
    """One matrix from spans' values, their columns, and each row's count of them."""
    data, indices, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return csr_array((data, indices, indptr), (len(counts), d))
