"""Where rows come from."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np


class Source(Protocol):
    """n x d values that can be read, in order, any number of times."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which the rows are worked on."""

    @property
    def array(self) -> Any | None:
        """All the rows, where they are one array already."""

    def pieces(self, most_rows: int) -> Iterator[Any]: ...

    def locate(self, row: int) -> str:
        """Where a user finds this row."""


def working_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    """uint8 and float16 stay narrow and float64 wide; other numbers become float32."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")
    native = dtype.newbyteorder("=")
    if native in (np.uint8, np.float16, np.float64):
        return native
    return np.dtype(np.uint8 if dtype.kind == "b" else np.float32)


def check_table(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        hint = "; for one column use reshape(-1, 1)" if len(shape) == 1 else ""
        raise ValueError(f"{name} must be 2-D, a row for each point, not of shape {shape}{hint}")
