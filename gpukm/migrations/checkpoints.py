"""Checkpoints of releases whose defaults were not today's."""

from collections.abc import Mapping
from typing import Any

# In version 1 (releases up to 0.2.0) these options had fixed defaults. Today None lets the
# method choose from the data.
_FIXED_DEFAULTS: dict[str, dict[str, Any]] = {
    "sparsify": {"keep": 0.3, "refine": 0},
    "mixture": {"reg_covar": 1e-6},
    "project": {"projection": "sign", "refine": 0},
}


def former_defaults(header: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the call which made this checkpoint may have left out.

    The same call must resume it, so it gets these values, and not today's defaults.
    """
    settings = header["settings"]
    defaults = dict(header.get("defaults", _FIXED_DEFAULTS.get(settings.get("method"), {})))
    return {name: value for name, value in defaults.items() if settings.get(name) == value}
