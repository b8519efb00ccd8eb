"""Dense or CSR rows on the device, and the kernel arguments that describe them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cupy
import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import Definition, Module
from gpukm.backends.protocol import Array, HostArray, Rows, center_dtype


@dataclass(frozen=True)
class Csr:
    """A CSR matrix on the device. Its indices are int32, sorted in each row, with no duplicates."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def size(self) -> int:
        """How many values it stores, as in SciPy."""
        return int(self.data.size)

    @cached_property
    def offsets(self) -> HostArray:
        return self.indptr.get()

    def get(self) -> csr_array:
        """A copy on the host, as CuPy's arrays give one."""
        return csr_array((self.data.get(), self.indices.get(), self.offsets), self.shape)

    def __getitem__(self, span: slice) -> "Csr":
        offsets = self.offsets[span.start : span.stop + 1]
        if len(offsets) == len(self.offsets):
            return self
        stored = slice(int(offsets[0]), int(offsets[-1]))
        indptr, shape = cupy.asarray(offsets - offsets[0]), (len(offsets) - 1, self.shape[1])
        return Csr(self.data[stored], self.indices[stored], indptr, shape)


def module_for(gpu: Gpu, file: str, rows: Rows, **definitions: Definition) -> Module:
    """The file, compiled for these rows' type and format."""
    real, sparse = center_dtype(rows.dtype), isinstance(rows, Csr)
    return gpu.module(file, Value=rows.dtype, Real=real, SPARSE=sparse, **definitions)


def row_values(rows: Rows) -> int:
    """How many values a row stores, on average."""
    return int(rows.data.size // rows.shape[0] + 1 if isinstance(rows, Csr) else rows.shape[1])


def described(rows: Rows) -> dict[str, Any]:
    """The `Rows` struct of kernels/common/rows.cuh."""
    sparse = isinstance(rows, Csr)
    return {
        "values": rows.data if sparse else rows,
        "columns": rows.indices if sparse else None,
        "offsets": rows.indptr if sparse else None,
        "count": rows.shape[0],
        "width": rows.shape[1],
    }


def described_queries(queries: Rows, center_norms: Array | None = None) -> dict[str, Any]:
    """The `Queries` struct of kernels/neighbors/queries.cuh."""
    own = {name: described(queries)[name] for name in ("values", "columns", "offsets")}
    return own | {"center_norms": center_norms}
