"""A model's header and arrays, in its file and in its pickle. docs/formats.md describes them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpukm.backends.protocol import HostArray
from gpukm.io import archive
from gpukm.migrations.models import upgraded

VERSION = 4


def _complete(kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, "kind": kind, **header, "arrays": list(arrays)}


def write(
    path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, HostArray]
) -> None:
    archive.write(path, "model", VERSION, _complete(kind, header, arrays), arrays)


@contextmanager
def read(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, HostArray]]]:
    """The header, migrated to the current version, and the arrays.

    An error inside the `with` block is reported as a damaged file.
    """
    with archive.read(path, "model", VERSION) as (header, arrays):
        header = upgraded(header)
        if header["version"] != VERSION:
            raise ValueError(f"its version cannot be {header['version']!r}")
        yield header, {name: arrays[name] for name in header["arrays"]}


def header_text(kind: str, header: Mapping[str, Any], arrays: Mapping[str, HostArray]) -> str:
    """The header as text, for a pickle."""
    return json.dumps(_complete(kind, header, arrays))


def header_from_text(text: str) -> dict[str, Any]:
    """A pickle's header, migrated to the current version."""
    header = json.loads(text)
    if header["version"] > VERSION:
        raise ValueError(
            f"the pickled model is of format version {header['version']}, and this gpukm reads up "
            f"to {VERSION}: upgrade gpukm"
        )
    return upgraded(header)
