"""The container of models and checkpoints: a ZIP of .npy arrays with a JSON header.

It is written atomically, and read without pickle.
"""

import errno
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.io.npy import checked_headers
from gpukm.io.records import PARSE_ERRORS, reading

_PATIENCE = 2.0  # seconds
_SHARING_VIOLATION = 32  # Windows's number for it


def is_held_open(path: Path) -> bool:
    """Whether Windows would refuse to replace the file, because a program has it open."""
    try:
        os.rename(path, path)
    except OSError as error:
        return getattr(error, "winerror", None) == _SHARING_VIOLATION
    return False


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole, and on the disk."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, target: Path) -> None:
    """On Windows, a virus scanner or an indexer holds each new file open for a moment."""
    deadline = time.monotonic() + _PATIENCE
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(_PATIENCE / 40)
    if is_held_open(target):
        raise PermissionError(errno.EACCES, "it is open in another program")
    os.replace(partial, target)


def write(
    path: Path, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"format": f"gpukm {kind}", "version": version, **header})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextmanager
def read(
    path: Path, kind: str, version: int
) -> Iterator[tuple[dict[str, Any], dict[str, HostArray]]]:
    """The header and the arrays. What the caller then finds missing is reported as damage."""
    with path.open("rb") as file, reading(path, *PARSE_ERRORS):
        with ZipFile(file) as archive:
            checked_headers(archive, path)
        file.seek(0)
        with np.load(file) as members:
            arrays = dict(members)
        header = dict(json.loads(arrays.pop("header").tobytes())) if "header" in arrays else {}
        newer = header.get("version", 0) > version
    if header.get("format") != f"gpukm {kind}":
        raise ValueError(f"{path} is not a gpukm {kind}")
    if newer:
        raise ValueError(
            f"{path} is a {kind} of format version {header['version']}, and this gpukm reads up to "
            f"{version}: upgrade gpukm"
        )
    with reading(path, *PARSE_ERRORS):
        yield header, arrays
