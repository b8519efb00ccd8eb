"""The arrays that operations take."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

HostArray: TypeAlias = NDArray[Any]
Array: TypeAlias = Any  # a NumPy or CuPy array, as the backend in use holds it
Rows: TypeAlias = Any  # a C-ordered Array of rows, or the backend's own CSR matrix


def center_dtype(row_dtype: DTypeLike) -> np.dtype[Any]:
    """The type of centres, and of arithmetic, for rows of this type."""
    return np.dtype(np.float64 if np.dtype(row_dtype) == np.float64 else np.float32)


@dataclass(frozen=True)
class Block:
    """Consecutive rows on the backend; `start` is the first one's position in the data."""

    rows: Rows
    weights: Array | None = None
    start: int = 0

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self))
