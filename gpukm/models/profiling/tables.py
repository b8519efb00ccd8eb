"""X as a table, whose other columns can be described."""

import os
from typing import TYPE_CHECKING, Any

from gpukm.backends.numpy import NumpyBackend
from gpukm.data.opening import is_list_of_blocks, open_source
from gpukm.io import File, find_files
from gpukm.io.options import ReadOptions
from gpukm.models.columns import with_columns
from gpukm.sources.frames import is_frame
from gpukm.sources.shards import Shards

if TYPE_CHECKING:
    from gpukm.io.cells import Cells
    from gpukm.models.model import Model


def opened(X: Any, model: "Model") -> tuple[Any, "Cells | None"]:
    """X, and all its columns if it is a frame or files. Files are opened once, for every pass."""
    given = X if is_list_of_blocks(X) else [X]
    if not (is_frame(X) or all(isinstance(each, str | os.PathLike) for each in given)):
        return X, None
    from gpukm.io.cells import Cells

    if is_frame(X):
        return X, Cells.of_frame(X, "X")
    files = [
        file
        for each in with_columns(given, model._given_columns)
        for file in ([each] if isinstance(each, File) else find_files(each, ReadOptions()))
    ]
    source = open_source(files, NumpyBackend(), "X", model._reading)
    return source, Cells.of_files(files, source.parts if isinstance(source, Shards) else [source])
