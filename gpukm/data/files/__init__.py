"""Files of rows, each read by its suffix."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukm.data.files import binary, numpy_formats, parquet, text
from gpukm.data.files.options import ReadOptions
from gpukm.data.source import FileStamp, Source

_READERS = {
    r"\.npy": numpy_formats.open_npy,
    r"\.npz": numpy_formats.open_npz,
    r"\.[fb]vecs": binary.open_vecs,
    r"(\.idx\d?|[-.]idx\d-\w+)(\.gz)?": binary.open_idx,
    r"\.(parquet|pq)": parquet.ParquetSource,
    r"\.(csv|tsv|txt)(\.gz)?": text.open_table,
}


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
        for suffix, reader in _READERS.items():
            if re.search(f"{suffix}$", self.path.name.lower()):
                source = reader(self.path, self.options)
                source.stamp = stamp
                return source
        raise ValueError(
            f"the name of {self.path} does not say what it is: gpukm reads .npy, .npz, .csv, "
            ".tsv, .txt, .parquet, .fvecs, .bvecs and IDX (*-idx3-ubyte, *.idx)"
        )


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
