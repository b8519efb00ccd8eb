"""The headers of earlier model files. docs/formats.md describes the versions."""

from typing import Any


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    if header["version"] == 1:  # which had only one kind
        return header | {"version": 2, "kind": "clustering"}
    return header
