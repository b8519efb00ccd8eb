"""A temporary file that several passes can read at once."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


class TemporaryFile:
    """It is removed by `remove`, with this object, or when Python exits."""

    def __init__(self, suffix: str) -> None:
        handle, name = tempfile.mkstemp(suffix, "gpukm-")
        os.close(handle)
        self.path, self._open_files = Path(name), set[IO[bytes]]()
        self.remove = weakref.finalize(self, _remove, self.path, self._open_files)

    @contextmanager
    def open(self, mode: str = "rb") -> Iterator[Any]:
        with self.path.open(mode) as file:
            self._open_files.add(file)
            try:
                yield file
            finally:
                self._open_files.discard(file)


def _remove(path: Path, open_files: set[IO[bytes]]) -> None:
    # Windows removes no open file, and a traceback keeps the pass that it interrupted open.
    for file in list(open_files):
        file.close()
    path.unlink(missing_ok=True)
