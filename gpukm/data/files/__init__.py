"""Files of rows, each read by its suffix."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukm.data.files import binary, numpy_formats
from gpukm.data.files.options import ReadOptions
from gpukm.data.source import FileStamp, Source

if TYPE_CHECKING:
    from gpukm.data.files.table import Table

# PyArrow and openpyxl take long to import, so their readers are imported when they are needed.
_ARRAY_READERS = {
    r"\.npy": numpy_formats.open_npy,
    r"\.npz": numpy_formats.open_npz,
    r"\.[fbi]vecs": binary.open_vecs,
    r"(\.idx\d?|[-.]idx\d-\w+)(\.gz)?": binary.open_idx,
}
_PARQUET = r"\.(parquet|pq)"
_WORKBOOK = r"\.xls[xm]"
_TEXT = r"\.(csv|tsv|txt|tab|dat|data|vec)(\.(gz|bz2|xz|zip))?"


@dataclass(frozen=True)
class File:
    """A file that is not open yet, and so can be sent to another machine."""

    path: Path
    options: ReadOptions

    def open(self) -> Source:
        if self.path.is_dir():
            raise ValueError(
                f"{self.path} is a folder: name its files, as in '{self.path / '*.npy'}'"
            )
        stamp = FileStamp.of(self.path)
        if not stamp.size:
            raise ValueError(f"{self.path} is empty")
        source = self._source()
        source.stamp = stamp
        return source

    def table(self) -> "Table | None":
        """Its cells, if it is text or a workbook."""
        if self._ends_in(_TEXT):
            from gpukm.data.files.text import TextTable

            return TextTable(self.path, self.options)
        if self._ends_in(_WORKBOOK):
            from gpukm.data.files.workbook import Worksheet

            return Worksheet(self.path, self.options)
        return None

    @property
    def is_parquet(self) -> bool:
        return self._ends_in(_PARQUET)

    def _source(self) -> Source:
        for suffix, reader in _ARRAY_READERS.items():
            if self._ends_in(suffix):
                return reader(self.path, self.options)
        if self.is_parquet:
            from gpukm.data.files.parquet import ParquetSource

            return ParquetSource(self.path, self.options)
        if table := self.table():
            from gpukm.data.files.spool import SpooledTable

            return SpooledTable(table)
        if self._ends_in(r"\.(xls|xlsb|ods|numbers)"):
            raise ValueError(f"gpukm does not read the format of {self.path}: save it as .xlsx")
        raise ValueError(
            f"the name of {self.path} does not say what it is: gpukm reads .npy, .npz, .csv, "
            ".tsv, .txt, .xlsx, .parquet, .fvecs, .bvecs, .ivecs and IDX (*-idx3-ubyte, *.idx)"
        )

    def _ends_in(self, pattern: str) -> bool:
        return bool(re.search(f"{pattern}$", self.path.name.lower()))


@dataclass(frozen=True)
class FilesOnCluster:
    """Files that the workers of the current Dask client are to read."""

    files: list[File]


def find_files(pattern: str | os.PathLike[str], options: ReadOptions) -> list[File]:
    """The file of this name, or those that match it, with part-2 before part-10."""
    name = os.path.expanduser(pattern)
    if os.path.exists(name) or not glob.has_magic(name):
        return [File(Path(name), options)]
    if not (matches := glob.glob(name, recursive=True)):
        raise FileNotFoundError(f"no file matches {name}")
    return [File(Path(match), options) for match in sorted(matches, key=_by_numbers)]


def _by_numbers(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
