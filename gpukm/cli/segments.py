"""`--output`: the user's own table, with each row's cluster and its distance from the centre."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.backends.protocol import HostArray
from gpukm.cli import options, output
from gpukm.data.archive import replacing
from gpukm.data.source import Source

option = click.option(
    "--output",
    "table",
    type=output.Output((".csv", ".tsv", ".parquet", ".pq", ".xlsx")),
    help="Write the table with each row's cluster and distance (.csv, .tsv, .parquet, .xlsx).",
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

    def write(self, model: Any, X: Any, labels: Any, **running: Any) -> None:
        labels = np.asarray(labels)
        if not isinstance(model, gpukm.Clustering):
            self._write(["cluster"], len(labels), lambda: iter([[labels]]))
        elif isinstance(X, Source):
            blocks = partial(_with_distances, model, X, labels, running)
            self._write(["cluster", "distance"], len(labels), blocks)
        else:  # the rows are on a cluster
            distances = np.asarray(model.distance_to_center(X, labels, **running))
            self._write(["cluster", "distance"], len(labels), lambda: iter([[labels, distances]]))

    def write_nearest(self, labels: HostArray, distances: HostArray) -> None:
        """Both are n x count."""
        ranks = range(1, labels.shape[1] + 1)
        names = [f"{name}_{rank}" for name in ("cluster", "distance") for rank in ranks]
        self._write(names, len(labels), lambda: iter([[*labels.T, *distances.T]]))

    def _write(self, names: list[str], n: int, blocks: Callable[[], Iterator[Any]]) -> None:
        import pyarrow

        from gpukm.cli import writers

        added = writers.Added(self._free_names(names), n, blocks)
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


def _with_distances(
    model: gpukm.Clustering, X: Source, labels: HostArray, running: dict[str, Any]
) -> Iterator[list[HostArray]]:
    """A block at a time, so that the distances of all the rows are never in memory."""
    start = 0
    for piece in X.pieces(X.scan_rows):
        own = labels[start : start + len(piece)]
        rows = piece.astype(X.dtype, copy=False)
        yield [own, np.asarray(model.distance_to_center(rows, own, **running))]
        start += len(piece)
