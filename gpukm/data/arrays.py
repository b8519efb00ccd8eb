"""Rows of one dense array in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.integers import may_be_wide
from gpukm.data.source import Source, table_shape, working_dtype


class ArraySource(Source):
    def __init__(self, array: Any, name: str) -> None:
        self.name = name
        self.shape = table_shape(array.shape, name)
        self.least_dtype = working_dtype(array.dtype, name)
        self._may_be_wide = may_be_wide(array.dtype)
        self.array = array

    def pieces(self, most_rows: int) -> Iterator[Any]:
        for start in range(0, self.shape[0], most_rows):
            yield self.array[start : start + most_rows]

    def integers(self) -> Iterator[Any]:
        return self.pieces(self.scan_rows) if self._may_be_wide else iter(())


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
