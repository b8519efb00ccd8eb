"""`--output`, `--describe` and `--report`, which need the user's whole table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from gpukm.backends.protocol import HostArray
from gpukm.cli import invocation, options, output
from gpukm.io import WRITERS, FilesOnCluster
from gpukm.metrics import OF_PAIRS
from gpukm.models.model import Model
from gpukm.models.profiling.printing import listed
from gpukm.report.findings import Findings
from gpukm.report.segments import Segments
from gpukm.report.writing import PAGES
from gpukm.sources.shards import Shards

_MOST_NAMED = 3  # files in a report's title


def flags(command: Any) -> Any:
    table = click.option(
        "--output",
        "table",
        type=output.Output(tuple(WRITERS)),
        help="Write the table with each row's cluster and more (.csv, .tsv, .parquet, or .xlsx "
        "with a summary sheet).",
    )
    page = click.option(
        "--report",
        "page",
        type=output.Output(PAGES),
        help="Write a page that explains the clusters in words and charts (.html).",
    )
    describe = click.option(
        "--describe",
        multiple=True,
        help="Columns of text or numbers to describe the clusters by. They are not clustered.",
    )
    return table(page(describe(command)))


class Outputs:
    """Made before the fit, so that no finished fit is lost to a table that cannot be used."""

    def __init__(
        self,
        table: Path | None,
        page: Path | None,
        flags: dict[str, Any],
        known: tuple[str, ...] | None,
    ) -> None:
        """If there is a `page` and no seed, it puts one into the `flags`, to repeat the fit by."""
        self._table_path, self._page, self._described = table, page, flags["describe"]
        self._files, self._patterns = options.files_of(flags, known), flags["files"]
        self._invocation, self._known = invocation.current(), known or ()
        if page:
            self._invocation.fix_seed(flags)

    def prepare(self, X: Any) -> None:
        """Takes the files as `options.opened` gave them."""
        self._X, self._cells, self._columns, self.segments = X, None, None, None
        if not (self._table_path or self._page or self._described):
            return
        from gpukm.io.cells import Cells
        from gpukm.io.contents import contents_of

        if isinstance(X, FilesOnCluster):
            sources = [file.open() for file in self._files]
        else:
            sources = list(X.parts) if isinstance(X, Shards) else [X]
        if self._table_path:
            parts = list(map(contents_of, self._files, sources))
            self.segments = Segments(self._table_path, parts, sources)
        self._cells = Cells.of_files(self._files, sources)
        if self._described:
            if self._cells is None:
                raise ValueError("--describe needs a table's columns, and these rows are sparse")
            self._columns = self._cells.chosen(self._described)
            if fitted := [name for name in self._columns.names if name in self._known]:
                raise ValueError(
                    f"--describe is for columns that were not fitted, and {fitted[0]!r} was: "
                    "--report describes the model's own columns"
                )

    def findings(
        self, model: Model, labels: HostArray, flags: Mapping[str, Any], are_new: bool = False
    ) -> Findings:
        running = {name: flags[name] for name in ("backend", "memory_limit")}
        self._model, weights = model, flags.get("sample_weight")
        is_unnamed = model._given_columns is None and model.metric not in OF_PAIRS
        if is_unnamed and not are_new and self._described and self._cells:
            # Or "column 2" would be the second that was fitted, beside the file's "column_2".
            names, first = self._cells.names, self._files[0]
            fitted = first.options.chosen(names, len(names), str(first.path))
            if len(fitted) == model._n_given_columns:  # reading also leaves out a blank column
                model = model._with_given_columns(tuple(names[place] for place in fitted))
        return Findings(
            model, self._X, labels, weights, running, self._cells, self._columns, are_new
        )

    def write(self, findings: Findings) -> None:
        if self.segments:
            self.segments.write(findings)
        self.write_page(findings)

    def write_page(self, findings: Findings) -> None:
        if not self._page:
            return
        from gpukm.report import page

        names = [Path(pattern).name for pattern in self._patterns]
        notes = list(map(invocation.without_home, findings.profile.notes))
        command, warnings = self._invocation.command(self._model), self._invocation.warnings
        origin = page.Origin(
            listed(names, _MOST_NAMED), command, notes, list(dict.fromkeys(warnings))
        )
        page.write(self._page, findings, origin)
