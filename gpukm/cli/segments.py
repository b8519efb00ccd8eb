"""`--output`: the user's own table, with each row's cluster and what else the model says of it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.cli import options, output
from gpukm.data.archive import replacing
from gpukm.data.preprocessing.dropped import DroppedRows
from gpukm.data.source import Source
from gpukm.models.model import Model

Columns = dict[str, Any]  # by name, for a block of rows

option = click.option(
    "--output",
    "table",
    type=output.Output((".csv", ".tsv", ".parquet", ".pq", ".xlsx")),
    help="Write the table with each row's cluster and more (.csv, .tsv, .parquet, .xlsx).",
)


class Segments:
    """Made before the fit, so that no finished fit is lost to a table that cannot be written."""

    def __init__(self, path: Path, flags: Mapping[str, Any], known: tuple[str, ...] | None) -> None:
        from gpukm.data.files.contents import AllContents

        self._path = path
        self._contents = AllContents(options.files_of(flags, known))

    def check_room(self, X: Any) -> None:
        if self._path.suffix.lower() == ".xlsx" and isinstance(X, Source):
            from gpukm.cli.writers.workbook import check_room

            check_room(X.shape[0], len(self._contents.names) + 2)

    def write(self, model: Model, X: Any, labels: Any, **running: Any) -> None:
        labels = np.asarray(labels)
        blocks = partial(_blocks, model, X, labels, running)
        self._write(model._dropped_among(X, labels, **running), blocks)

    def write_fit(self, model: Model, X: Any, labels: HostArray) -> None:
        """For the fit's own rows, of which the model may know more than it does of new ones."""
        if own := model._fit_columns():
            columns = {"cluster": labels} | own
            self._write(model._dropped_among(X, labels), lambda: iter([columns]))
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
        self._write(dropped, lambda: iter([columns]))

    def _write(self, dropped: DroppedRows, blocks: Callable[[], Iterator[Columns]]) -> None:
        import pyarrow

        from gpukm.cli import writers

        added = writers.Added(
            self._free_names(list(next(blocks()))),
            dropped,
            lambda: (list(map(np.asarray, block.values())) for block in blocks()),
        )
        with replacing(self._path) as file:
            writers.writer_for(self._path)(file, self._contents, added)
            self._contents.check_unchanged()
        pyarrow.default_memory_pool().release_unused()  # for the profile, which comes next

    def _free_names(self, wanted: list[str]) -> list[str]:
        taken, names = {name.strip().lower() for name in self._contents.names}, wanted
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
        own, rows = labels[start : start + len(piece)], piece.astype(X.dtype, copy=False)
        yield {"cluster": own} | model._output_columns(rows, own, **running)
        start += len(piece)
