"""The user's own table, with each row's cluster and what else the model says of it."""

import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.io import WRITERS
from gpukm.io.archive import replacing
from gpukm.models.model import Model
from gpukm.report.findings import Findings
from gpukm.report.memory import release_unused
from gpukm.sources.coded import coded_piece
from gpukm.sources.source import Source

if TYPE_CHECKING:
    from gpukm.io.contents import Contents

Columns = dict[str, Any]  # by name, for a block of rows


class Segments:
    """Made before the fit, so that no finished fit is lost to a table that cannot be written."""

    def __init__(self, path: Path, parts: "Sequence[Contents]", sources: Sequence[Source]) -> None:
        """`sources` are the files that must not change while they are copied."""
        from gpukm.io.contents import Output

        self._path, self._sources, self._output = path, sources, Output(parts)
        self._format = import_module(f"gpukm.io.{WRITERS[path.suffix.lower()]}")
        if check_room := getattr(self._format, "check_room", None):
            check_room(self._output.n, len(self._output.names) + 2)

    def write(self, findings: Findings) -> None:
        """Of the fit's own rows, the model may know more than it does of new ones."""
        model, labels = findings.model, findings.labels
        if not findings.are_new and (own := model._fit_columns()):
            self._write(findings, iter([{"cluster": labels} | own]))
        else:
            self._write(findings, _blocks(model, findings.X, labels, findings.running))

    def write_nearest(self, findings: Findings, labels: HostArray, distances: HostArray) -> None:
        """Both are n x count."""
        columns = {
            f"{name}_{rank + 1}": column
            for name, table in [("cluster", labels), ("distance", distances)]
            for rank, column in enumerate(table.T)
        }
        self._write(findings, iter([columns]))

    def _write(self, findings: Findings, blocks: Iterator[Columns]) -> None:
        dropped = findings.members.dropped
        if self._path.suffix.lower() == ".xlsx":
            from gpukm.report.sheet import summary_sheet

            self._output.summary = summary_sheet(findings)
        release_unused()
        first = next(blocks)
        arrays = (list(map(np.asarray, block.values())) for block in chain([first], blocks))
        self._output.add(self._free_names(list(first)), arrays, dropped)
        with replacing(self._path) as file:
            self._format.write(file, self._output, self._path.suffix.lower())
            for source in self._sources:
                source.check_unchanged()
        release_unused()  # for the profile, which comes next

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
