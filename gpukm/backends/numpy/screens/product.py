"""Every row's distance to every centre from a float64 product, with a bound on its error."""

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.error_bound import float64_error
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import HostArray, Measure, Rows
from gpukm.backends.spans import spans

_CACHED_VALUES = 1 << 15
_UNDERFLOW = 1e-300


class ProductScreen:
    """Only squares come from a product. Under the Chebyshev distance, the rows must be dense."""

    def __init__(self, rows: Rows, centers: HostArray, measure: Measure) -> None:
        self._rows = rows
        self._measure, self._squared = measure, measure.adds_squares
        self._error = 4 * float64_error(rows.shape[1])
        self._centers = centers.astype(np.float64)
        self._origin: HostArray | float = 0.0
        if self._squared and not issparse(rows):
            self._origin = np.nan_to_num(self._centers.mean(axis=0), posinf=0, neginf=0)
        self._centers -= self._origin
        self._norms = (np.square if self._squared else np.abs)(self._centers).sum(axis=1)
        if issparse(rows):
            self._centers = self._centers.T.copy()

    def of_span(self, span: slice) -> tuple[HostArray, HostArray]:
        return self.of_rows(row_span(self._rows, span))

    def of_rows(self, rows: Rows) -> tuple[HostArray, HostArray]:
        """The estimated distances [row, centre], and bounds on their errors."""
        part = rows.astype(np.float64)
        if issparse(part):
            sizes = (part.power(2) if self._squared else abs(part)).sum(axis=1)
            sizes = sizes[:, None] + self._norms
            value = (
                sizes - 2 * (part @ self._centers)
                if self._squared
                else self._sparse_manhattan(part)
            )
        elif not self._squared:
            sizes = value = self._by_differences(part)
        else:
            part -= self._origin
            sizes = np.vecdot(part, part)[:, None] + self._norms
            value = sizes - 2 * (part @ self._centers.T)
        return value, sizes * self._error + _UNDERFLOW

    def _by_differences(self, part: HostArray) -> HostArray:
        from scipy.spatial.distance import cdist  # slow to import, and few fits need it

        chunks = spans(len(self._centers), max(1, _CACHED_VALUES // part.shape[1]))
        metric = "cityblock" if self._measure == Measure.MANHATTAN else "chebyshev"
        return np.hstack([cdist(part, self._centers[chunk], metric) for chunk in chunks])

    def _sparse_manhattan(self, part: csr_array) -> HostArray:
        owners = csr_array(
            (np.ones(part.nnz), np.arange(part.nnz), part.indptr), (part.shape[0], part.nnz)
        )
        value = np.empty((part.shape[0], len(self._norms)))
        for chunk in spans(len(self._norms), max(1, 4 * _CACHED_VALUES // (part.nnz + 1))):
            centers = self._centers[part.indices, chunk]
            value[:, chunk] = owners @ (np.abs(part.data[:, None] - centers) - np.abs(centers))
        return value + self._norms


def screen_rows(cpu: Cpu, rows: Rows, k: int) -> int:
    """How many rows a thread should estimate at a time."""
    row_bytes = 8 * (row_values(rows) + 4 * k)
    return min(cpu.span_rows(row_bytes, 1 << 21), -(-rows.shape[0] // cpu.threads))
