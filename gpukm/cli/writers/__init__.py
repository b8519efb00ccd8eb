"""Writing a table back with more columns, a batch at a time, in the format of a path's suffix."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from gpukm.cli.writers.added import Added
from gpukm.data.files.contents import AllContents

__all__ = ["Added", "writer_for"]


def writer_for(path: Path) -> Callable[[IO[bytes], AllContents, Added], None]:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        from gpukm.cli.writers.workbook import write_workbook

        return write_workbook
    if suffix in (".parquet", ".pq"):
        from gpukm.cli.writers.parquet import write_parquet

        return write_parquet
    from gpukm.cli.writers.text import write_text

    return partial(write_text, tabs=suffix == ".tsv")
