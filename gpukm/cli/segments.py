"""`--output`: the user's own table, with each row's cluster and its distance from the centre."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.backends.protocol import HostArray
from gpukm.cli import options, output
from gpukm.data.archive import replacing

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
        if self._path.suffix.lower() == ".xlsx" and hasattr(X, "shape"):
            from gpukm.cli.writers.workbook import check_room

            check_room(X.shape[0], len(self._contents.names) + 2)

    def write_fit(self, model: Any, X: Any, labels: Any) -> None:
        labels, has_centers = np.asarray(labels), isinstance(model, gpukm.Clustering)
        self.write(labels, np.asarray(model.distance_to_center(X, labels)) if has_centers else None)

    def write(self, labels: HostArray, distances: HostArray | None) -> None:
        """Each has a value for each row, or one for each of its nearest centres."""
        from gpukm.cli import writers

        columns = {}
        for name, values in [("cluster", labels), ("distance", distances)]:
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                columns |= {f"{name}_{rank + 1}": each for rank, each in enumerate(values.T)}
        added = writers.Added(self._free_names(list(columns)), list(columns.values()))
        with replacing(self._path) as file:
            writers.writer_for(self._path)(file, self._contents, added)
            self._contents.check_unchanged()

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
