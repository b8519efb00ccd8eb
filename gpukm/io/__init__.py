"""Files of rows. Each format has one module, which is imported when such a file is met."""

import glob
import os
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from gpukm.io.options import ReadOptions
from gpukm.sources.coded import CodedSource
from gpukm.sources.source import FileStamp, Source

# By how a name ends, the module whose `read(path, options)` opens such a file.
_READERS = {
    r"\.np[yz]": "npy",
    r"\.[fbi]vecs": "vecs",
    r"(\.idx\d?|[-.]idx\d-\w+)(\.gz)?": "idx",
    r"\.(parquet|pq)": "parquet",
    r"\.(xls[xmb]?|ods)": "workbook",
    r"\.(csv|tsv|txt|tab|dat|data|vec)(\.(gz|bz2|xz|zip))?": "text",
}
_ARRAYS = "npy", "vecs", "idx"  # their readers know nothing of categories
# By suffix, the module whose `write(file, output, suffix)` writes a table back.
WRITERS = {
    ".csv": "text",
    ".tsv": "text",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "workbook",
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
        for ending, module in _READERS.items():
            if re.search(f"{ending}$", self.path.name.lower()):
                read = import_module(f"gpukm.io.{module}").read
                source = read(self.path, self.options)
                if self.options.has_categories and module in _ARRAYS:
                    width = read(self.path, self.options.all_numbers).shape[1]
                    source = coded_array(source, self.options, width)
                source.stamp = stamp
                return source
        raise ValueError(
            f"the name of {self.path} does not say what it is: gpukm reads .npy, .npz, .csv, .tsv, "
            ".txt, .xlsx, .xls, .ods, .parquet, .fvecs, .bvecs, .ivecs and IDX (*-idx3-ubyte)"
        )


@dataclass(frozen=True)
class FilesOnCluster:
    """Files that the workers of the current Dask client are to read."""

    files: list[File]


def coded_array(source: Source, options: ReadOptions, width: int) -> Source:
    """With its categorical columns. It has the chosen ones of `width` columns without names."""
    chosen = options.chosen(None, width, source.name)
    places = options.categorical_places(None, width, source.name, chosen)
    return CodedSource(source, map(chosen.index, places))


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
