"""`gpukm.write_report` and `gpukm.write_segments`."""

import os
from pathlib import Path
from typing import Any

from gpukm.data.inputs import on_host
from gpukm.io import WRITERS
from gpukm.models.model import Model
from gpukm.models.profiling import described, tables
from gpukm.report.findings import Findings
from gpukm.report.segments import Segments
from gpukm.sources.frames import is_frame, with_index
from gpukm.sources.source import Source

PAGES = ".html", ".htm"


def write_report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    *,
    describe: Any = None,
    names: Any = None,
    sample_weight: Any = None,
    new_rows: bool = False,
    title: str | None = None,
    backend: str | None = None,
    memory_limit: int | str | None = None,
) -> None:
    """Write one HTML file that describes a fit's clusters to someone who did not run it.

    Args:
        model: What `fit` returned, or a fitted estimator.
        X: The fit's rows. The other columns of a frame or a file are shown in the typical rows.
        path: Its name must end in .html.
        describe: Columns that were not fitted, as `Model.profile` takes them; and so `names`.
        sample_weight: As given to `fit`.
        new_rows: X has other rows than the fit's, and they are labelled by `predict`.
        title: The page's heading; by default the number of segments, and the file's name.
    """
    from gpukm.report import page  # Jinja is imported only for this

    if Path(path).suffix.lower() not in PAGES:
        raise ValueError(f"a report is a web page, so {os.fspath(path)} must end in .html")
    subject = Path(X).name if isinstance(X, str | os.PathLike) else None
    running = {"backend": backend, "memory_limit": memory_limit}
    findings = _findings(model, X, describe, names, sample_weight, new_rows, running)
    command = None if findings.are_new else python_call(findings.model)
    page.write(
        Path(path), findings, page.Origin(subject, command, findings.profile.notes, title=title)
    )


def write_segments(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    *,
    describe: Any = None,
    names: Any = None,
    sample_weight: Any = None,
    new_rows: bool = False,
    backend: str | None = None,
    memory_limit: int | str | None = None,
) -> None:
    """Write all of X's columns with each row's cluster, as the command line's `--output` does.

    X is a frame or files, and `path` ends in .csv, .tsv, .parquet or .xlsx. A pandas index comes
    first, unless it is of integers and has no name. A workbook also gets a sheet with a summary of
    the clusters. The other arguments are those of `write_report`.
    """
    if Path(path).suffix.lower() not in WRITERS:
        raise ValueError(f"{os.fspath(path)} must end in {', '.join(WRITERS)}")
    running = {"backend": backend, "memory_limit": memory_limit}
    findings = _findings(model, X, describe, names, sample_weight, new_rows, running)
    if findings.table is None:
        raise TypeError(
            "X must be a frame or files of dense rows, whose columns can be written back"
        )
    from gpukm.io.cells import Cells

    table = Cells.of_frame(with_index(X), "X") if is_frame(X) else findings.table
    parts = [part for part, _ in table.parts]
    if any(Path(path).resolve() == Path(part.name).resolve() for part in parts):
        raise ValueError(f"{os.fspath(path)} would overwrite X")
    sources = [findings.X] if isinstance(findings.X, Source) else []
    Segments(Path(path), parts, sources).write(findings)


def _findings(
    given: Any,
    X: Any,
    describe: Any,
    names: Any,
    weights: Any,
    new_rows: bool,
    running: dict[str, Any],
) -> Findings:
    if not isinstance(model := getattr(given, "result_", given), Model):
        raise TypeError(f"pass a model or a fitted estimator first, and not {type(given).__name__}")
    X, table = tables.opened(X, model)
    are_new = new_rows or model.labels is None
    labels = on_host(model.predict(X, **running) if are_new else model.labels, "labels")
    with model._session(X, **running) as session:
        if (n := session.source.shape[0]) != len(labels):
            raise ValueError(
                f"X must be the fit's {len(labels):,} rows, but it has {n:,}: for other rows, "
                "pass new_rows=True"
            )
    columns = None if describe is None else described.opened(describe, names, table, n)
    return Findings(model, X, labels, weights, running, table, columns, are_new)


def python_call(model: Model) -> str | None:
    """The call that fitted it, if that is known."""
    if model._call is None:
        return None
    arguments = "".join(f"    {name}={text},\n" for name, text in model._call.items())
    return f"model = gpukm.fit(\n    X,\n{arguments})"
