"""Rows of one dense array in memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.sources.integers import may_be_wide
from gpukm.sources.source import Source, table_shape, working_dtype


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


def check_array_like(values: Any, name: str) -> None:
    """Refuses a container of arrays, and says how to get one out of it.

    NumPy would index such an object without end where each item is another of its kind.
    """
    if type(values) is np.ndarray:
        return None
    if isinstance(values, list | tuple) and values:
        return check_array_like(values[0], f"{name}[0]")
    protocols = "__array__", "__array_interface__", "__array_struct__", "__dlpack__", "tocsr"
    if isinstance(values, Sequence) or any(hasattr(type(values), each) for each in protocols):
        return None
    kind = type(values)
    if hasattr(kind, "obsm"):
        advice = "pass its .X, or an embedding in its .obsm"
    elif hasattr(kind, "collect"):
        advice = "pass the result of its .collect()"
    elif hasattr(kind, "keys"):
        keys = list(values.keys())[:10] if isinstance(values, Mapping) else []
        advice = "pass one of its arrays" + f", which include {keys}" * bool(keys)
    elif hasattr(kind, "__getitem__") and hasattr(kind, "__len__") and _nests(values):
        advice = "pass the array that it holds"
    else:
        return None
    raise TypeError(f"{name} is of type {kind.__name__}, and not an array: {advice}")


def _nests(values: Any) -> bool:
    try:
        return type(item := values[0]) is type(values) and type(item[0][0]) is type(values)
    except (LookupError, TypeError):
        return False


def host_array(values: Any, name: str) -> HostArray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: fill them in or leave those rows out")
    check_array_like(values, name)
    try:
        array = np.asarray(values)
        if array.dtype == object and array.ndim == 1 and array.size and np.ndim(array[0]):
            array = np.stack(list(array))  # a row in each cell, as a frame's column of lists gives
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
