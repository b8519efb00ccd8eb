"""The headers of earlier model files. docs/formats.md describes the versions."""

from typing import Any


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """As version 4 has it. One of any other version is returned as it is."""
    if header["version"] == 1:  # which had only one kind
        header = header | {"version": 2, "kind": "clustering"}
    if header["version"] not in (2, 3):
        return header
    if (header["version"] == 3) != ("missing" in header) or "longitude_first" in header:
        raise ValueError(f"its header is not that of version {header['version']!r}")
    added = {"keep": None, "dim": None, "exact_labels": True}
    return header | (added if header["kind"] == "clustering" else {}) | {"version": 4}
