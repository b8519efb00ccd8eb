"""A `Source` is X as the user gave it, before any of it is on a backend."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpukm.sources.categories import Tally
from gpukm.sources.integers import FLOAT32_BITS, significand_bits

SCAN_VALUES = 1 << 17  # read at a time before any budget is planned


class FileStamp(NamedTuple):
    """What shows that a file has changed."""

    path: Path
    size: int
    time: int

    @classmethod
    def of(cls, path: Path) -> "FileStamp":
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime_ns)

    def is_current(self) -> bool:
        try:
            return self.of(self.path) == self
        except FileNotFoundError:
            return False


class Source:
    """n x d values that can be read, in order, any number of times."""

    name: str
    shape: tuple[int, int]
    least_dtype: np.dtype[Any]  # the `working_dtype` of the type in which the values are stored
    array: Any = None  # all the rows, where they are one array already
    stored: int | None = None  # for sparse rows, how many values they store
    columns: tuple[str, ...] | None = None
    coded: tuple[int, ...] = ()  # the categorical columns, whose float64 values coded.py explains
    opening_passes = 0  # the reads that it takes to learn the shape and the type
    copied_bytes = 0  # of the host's memory, where opening had to load or convert all the rows
    has_cheap_rows = True  # `row` reads little more than that row, where it gives one
    stamp: FileStamp | None = None  # of the file, as it was opened

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type in which the rows are worked on."""
        return np.dtype(np.float64) if self.integer_bits > FLOAT32_BITS else self.least_dtype

    @cached_property
    def integer_bits(self) -> int:
        """The significand that the `integers` need. Finding it out reads them."""
        return significand_bits(self.integers())

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        """The categories of each `coded` column. Finding them may read it."""
        return {}

    def pieces(self, most_rows: int) -> Iterator[Any]:
        """The rows in order. A piece stays valid while the next one is read, and no longer."""
        raise NotImplementedError

    def row(self, position: int) -> Any:
        """A piece of that one row, or None if it cannot be read without those before it."""
        return None if self.array is None else self.array[position : position + 1]

    def integers(self) -> Iterator[Any]:
        """In pieces, the values whose stored type `may_be_wide`."""
        return iter(())

    @property
    def scan_rows(self) -> int:
        return SCAN_VALUES // max(self.shape[1], 1) + 1

    def locate(self, row: int) -> str:
        """Where a user finds this row."""
        return f"row {row} of {self.name}"

    def locate_value(self, row: int, value: str, column: int) -> str:
        return f"{self.locate(row)} has {value} in column {self.column_name(column)}"

    def column_name(self, column: int) -> str:
        return repr(self.columns[column]) if self.columns else str(column)

    def check_unchanged(self, loaded: bool = False) -> None:
        """`loaded` says that the work was on a copy, so that no pass could see a change."""
        if self.stamp and not self.stamp.is_current():
            raise self.changed()

    def changed(self) -> ValueError:
        return ValueError(f"{self.name} changed between passes: it must stay as it is during a fit")


def working_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    """uint8 and float16 stay narrow, and floats of 64 bits or more become float64.

    Other numbers become float32, unless `Source.dtype` finds integers that it cannot hold.
    """
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")
    if dtype.kind == "f":
        return np.dtype(f"f{min(dtype.itemsize, 8)}")
    return np.dtype(np.uint8 if dtype.kind == "b" or dtype == np.uint8 else np.float32)


def table_shape(shape: tuple[int, ...], name: str) -> tuple[int, int]:
    if len(shape) != 2:
        hint = "; for one column use reshape(-1, 1)" if len(shape) == 1 else ""
        raise ValueError(
            f"{name} must be 2-D, a row for each point, not of shape {tuple(shape)}{hint}"
        )
    return int(shape[0]), int(shape[1])
