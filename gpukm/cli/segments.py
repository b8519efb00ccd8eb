"""`--output`: the user's own table, with each row's cluster and what else the model says of it."""

import ctypes
import platform
import warnings
from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.cli import options, output
from gpukm.io import WRITERS, FilesOnCluster
from gpukm.io.archive import replacing
from gpukm.models.model import Model
from gpukm.sources.coded import coded_piece
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.shards import Shards
from gpukm.sources.source import Source

Columns = dict[str, Any]  # by name, for a block of rows

option = click.option(
    "--output",
    "table",
    type=output.Output(tuple(WRITERS)),
    help="Write the table with each row's cluster and more (.csv, .tsv, .parquet, .xlsx).",
)


class Segments:
    """Made before the fit, so that no finished fit is lost to a table that cannot be written."""

    def __init__(self, path: Path, flags: Mapping[str, Any], known: tuple[str, ...] | None) -> None:
        self._path, self._files = path, options.files_of(flags, known)
        self._format = import_module(f"gpukm.io.{WRITERS[path.suffix.lower()]}")

    def prepare(self, X: Any) -> None:
        """Takes the files as `options.opened` gave them, and refuses what cannot be written."""
        from gpukm.io.contents import Output

        if isinstance(X, FilesOnCluster):
            self._sources = [file.open() for file in self._files]
        else:
            self._sources = list(X.parts) if isinstance(X, Shards) else [X]
        self._output = Output(self._files, self._sources)
        if check_room := getattr(self._format, "check_room", None):
            check_room(self._output.n, len(self._output.names) + 2)

    def write(self, model: Model, X: Any, labels: Any, **running: Any) -> None:
        labels = np.asarray(labels)
        blocks = _blocks(model, X, labels, running)
        self._write(model._dropped_among(X, labels, **running), blocks)

    def write_fit(self, model: Model, X: Any, labels: HostArray) -> None:
        """For the fit's own rows, of which the model may know more than it does of new ones."""
        if own := model._fit_columns():
            columns = {"cluster": labels} | own
            self._write(model._dropped_among(X, labels), iter([columns]))
        else:
            self.write(model, X, labels)

    def write_nearest(self, labels: HostArray, distances: HostArray) -> None:
        """Both are n x count."""
        columns = {
            f"{name}_{rank + 1}": column
            for name, table in [("cluster", labels), ("distance", distances)]
            for rank, column in enumerate(table.T)
        }
        dropped = DroppedRows(len(labels), np.flatnonzero(labels[:, 0] < 0))
        self._write(dropped, iter([columns]))

    def _write(self, dropped: DroppedRows, blocks: Iterator[Columns]) -> None:
        import pyarrow

        # glibc keeps the memory that the fit has freed, and Arrow's allocator cannot reuse it.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        first = next(blocks)
        arrays = (list(map(np.asarray, block.values())) for block in chain([first], blocks))
        self._output.add(self._free_names(list(first)), arrays, dropped)
        with replacing(self._path) as file:
            self._format.write(file, self._output, self._path.suffix.lower())
            for source in self._sources:
                source.check_unchanged()
        pyarrow.default_memory_pool().release_unused()  # for the profile, which comes next

    def _free_names(self, wanted: list[str]) -> list[str]:
        taken, names = {name.strip().lower() for name in self._output.names}, wanted
        while taken.intersection(names):
            names = [f"new_{name}" for name in names]
        if names != wanted:
            clash = ", ".join(repr(name) for name in wanted if name in taken)
            warnings.warn(
                f"the table has {clash} already, so the columns added are {', '.join(names)}",
                UserWarning,
                stacklevel=2,
            )
        return names


def _blocks(model: Model, X: Any, labels: HostArray, running: dict[str, Any]) -> Iterator[Columns]:
    """A block at a time, so that the added columns of all the rows are never in memory."""
    if not isinstance(X, Source):  # the rows are on a cluster
        yield {"cluster": labels} | model._output_columns(X, labels, **running)
        return
    start = 0
    for piece in X.pieces(X.scan_rows):
        own, rows = labels[start : start + len(piece)], coded_piece(X, piece)
        yield {"cluster": own} | model._output_columns(rows, own, **running)
        start += len(piece)
