"""Rows, dense or CSR, as kernels/rows.cuh sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.loader import Definition, Module
from gpukm.backends.protocol import Array, Rows, center_dtype


@dataclass(frozen=True)
class Csr:
    """int32 indices, sorted within each row and without repeats."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype


def module_for(gpu: Gpu, file: str, rows: Rows, **definitions: Definition) -> Module:
    real, sparse = center_dtype(rows.dtype), isinstance(rows, Csr)
    return gpu.module(file, Value=rows.dtype, Real=real, SPARSE=sparse, **definitions)


def described(rows: Rows) -> dict[str, Any]:
    sparse = isinstance(rows, Csr)
    return {
        "values": rows.data if sparse else rows,
        "columns": rows.indices if sparse else None,
        "offsets": rows.indptr if sparse else None,
        "count": rows.shape[0],
        "width": rows.shape[1],
    }
