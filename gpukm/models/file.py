"""The model file, which docs/formats.md describes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpukm.backends.protocol import HostArray
from gpukm.data import archive

VERSION = 3
_WITHOUT_PREPROCESSING = 2  # a model that needs no more keeps the version that older readers know


def write(
    path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, HostArray]
) -> None:
    version = VERSION if "missing" in header else _WITHOUT_PREPROCESSING
    archive.write(path, "model", version, {"kind": kind, **header, "arrays": list(arrays)}, arrays)


@contextmanager
def read(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, HostArray]]]:
    """The header, as of the current version, and the arrays. Errors within are called damage."""
    with archive.read(path, "model", VERSION) as (header, arrays):
        if header["version"] not in range(1, VERSION + 1):
            raise ValueError(f"its version cannot be {header['version']!r}")
        if header["version"] == 1:  # which had only one kind
            header["kind"] = "clustering"
        if (header["version"] > _WITHOUT_PREPROCESSING) != ("missing" in header):
            raise ValueError("scale and missing belong to version 3, and to no earlier one")
        yield header, {name: arrays[name] for name in header["arrays"]}
