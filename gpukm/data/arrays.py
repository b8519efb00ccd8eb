"""Rows of one array: dense or sparse, in memory or mapped."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.data.source import Source, table_shape, working_dtype


class ArraySource(Source):
    def __init__(self, array: Any, name: str) -> None:
        self.name = name
        self.shape = table_shape(array.shape, name)
        self.dtype = working_dtype(array.dtype, name)
        self.array = array

    def pieces(self, most_rows: int) -> Iterator[Any]:
        for start in range(0, self.shape[0], most_rows):
            yield self.array[start : start + most_rows]


class SparseSource(ArraySource):
    """A SciPy matrix, or a backend's own."""

    def __init__(self, matrix: Any, name: str) -> None:
        super().__init__(matrix, name)
        if issparse(matrix):
            self.array = _checked_csr(matrix, name)
        self.dtype = center_dtype(self.dtype)
        self.stored = int(self.array.data.size)

    def pieces(self, most_rows: int) -> Iterator[Any]:
        """A piece has fewer rows where they store unusually many values."""
        offsets = self.array.indptr if issparse(self.array) else self.array.offsets
        start, n = 0, self.shape[0]
        most_stored = 2 * most_rows * (int(offsets[-1]) // max(n, 1) + 1)
        while start < n:
            limit = min(int(offsets[start]) + most_stored, int(offsets[-1]))
            fitting = int(offsets.searchsorted(offsets.dtype.type(limit), "right")) - 1
            end = max(start + 1, min(start + most_rows, fitting))
            yield self.array[start:end]
            start = end


def _checked_csr(matrix: Any, name: str) -> csr_array:
    """Checked first, as SciPy's conversions trust the indices; on a view, as its check writes."""
    try:
        if matrix.format in ("csr", "csc", "bsr", "coo"):
            matrix = type(matrix)(matrix)  # it shares the arrays; for COO this is the check
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return csr_array(matrix)
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse matrix: {error}") from error


def plain_tensor(values: Any) -> Any:
    """A tensor without its gradient, and as float32 if it is bfloat16, which NumPy lacks."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if getattr(values, "requires_grad", False):
        values = values.detach()
    if str(getattr(values, "dtype", "")).endswith("bfloat16"):
        return values.float() if hasattr(values, "float") else values.astype("float32")
    return values


def host_array(values: Any, name: str) -> HostArray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: fill them in or leave those rows out")
    try:
        array = np.asarray(values)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
