"""Rows of a sparse matrix. CSR and CSC are read where they lie; other formats are converted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.spans import spans
from gpukm.sources.arrays import ArraySource
from gpukm.sources.source import SCAN_VALUES

_COUNTED_VALUES = 1 << 14  # NumPy widens the indices that it counts


class SparseSource(ArraySource):
    """A SciPy matrix, or a backend's own CSR."""

    def __init__(self, matrix: Any, name: str) -> None:
        super().__init__(matrix, name)
        if issparse(matrix):
            self.array = _checked(matrix, name)
            if self.array.format != matrix.format:
                # Formats without arrays of their own go through COO, or through Python's lists.
                steps = 1 if matrix.format in ("coo", "csc") else 4
                self.copied_bytes = steps * sparse_bytes(self.array, matrix.nnz)
        self.least_dtype = center_dtype(self.least_dtype)
        self.stored = int(self.array.data.size)

    def pieces(self, most_rows: int) -> Iterator[Any]:
        if getattr(self.array, "format", None) == "csc":
            return _rows_of_columns(self.array, most_rows)
        offsets = self.array.indptr if issparse(self.array) else self.array.offsets
        return (self.array[span] for span in _even_spans(offsets, most_rows))

    def integers(self) -> Iterator[Any]:
        values = self.array.data
        if self._may_be_wide:
            yield from (values[span] for span in spans(values.size, SCAN_VALUES))


def sparse_bytes(matrix: Any, stored: int) -> int:
    """Of a compressed matrix like this one, with so many values."""
    return int(stored * (matrix.data.itemsize + matrix.indices.itemsize) + matrix.indptr.nbytes)


def _checked(matrix: Any, name: str) -> csr_array | csc_array:
    """Checked first, as SciPy's conversions trust the indices; on a view, as its check writes."""
    try:
        if matrix.format in ("csr", "csc", "bsr", "coo"):
            matrix = type(matrix)(matrix)  # it shares the arrays; for COO this is the check
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        by_columns = matrix.format == "csc" and matrix.has_sorted_indices
        return csc_array(matrix) if by_columns else csr_array(matrix)
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}") from error


def _even_spans(offsets: HostArray, most_rows: int) -> Iterator[slice]:
    """A span has fewer rows where they store unusually many values."""
    start, n = 0, len(offsets) - 1
    most_stored = 2 * most_rows * (int(offsets[-1]) // max(n, 1) + 1)
    while start < n:
        limit = min(int(offsets[start]) + most_stored, int(offsets[-1]))
        fitting = int(offsets.searchsorted(offsets.dtype.type(limit), "right")) - 1
        end = max(start + 1, min(start + most_rows, fitting))
        yield slice(start, end)
        start = end


def _rows_of_columns(matrix: csc_array, most_rows: int) -> Iterator[csr_array]:
    """SciPy's own slices would each read the whole matrix. This keeps a place in every column."""
    n, d = matrix.shape
    offsets = np.zeros(n + 1, matrix.indptr.dtype)
    for span in spans(matrix.nnz, _COUNTED_VALUES):
        np.add.at(offsets[1:], matrix.indices[span], offsets.dtype.type(1))
    firsts = matrix.indptr[:-1]
    for span in _even_spans(offsets.cumsum(out=offsets), most_rows):
        ends = _first_at_or_past(span.stop, matrix.indices, firsts, matrix.indptr[1:])
        starts = np.append(0, np.cumsum(ends - firsts)).astype(offsets.dtype)
        places = np.repeat(firsts - starts[:-1], ends - firsts)
        places += np.arange(len(places), dtype=places.dtype)
        arrays = matrix.data[places], matrix.indices[places] - span.start, starts
        piece, firsts = csc_array(arrays, (span.stop - span.start, d)).tocsr(), ends
        del places, arrays
        yield piece


def _first_at_or_past(row: int, indices: HostArray, low: HostArray, high: HostArray) -> HostArray:
    """A binary search in each of the ascending runs `indices[low[i]:high[i]]` at once."""
    low, high = low.copy(), high.copy()
    runs = np.flatnonzero(low < high)
    while len(runs):
        middle = low[runs] + (high[runs] - low[runs]) // 2
        before = indices[middle] < row
        low[runs[before]], high[runs[~before]] = middle[before] + 1, middle[~before]
        runs = runs[low[runs] < high[runs]]
    return low
