"""The checkpoints of earlier releases. docs/formats.md describes the versions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray

# In version 1 (releases up to 0.2.0) these options had fixed defaults. Today None lets the
# method choose from the data.
_FIXED_DEFAULTS: dict[str, dict[str, Any]] = {
    "sparsify": {"keep": 0.3, "refine": 0},
    "mixture": {"reg_covar": 1e-6},
    "project": {"projection": "sign", "refine": 0},
}
_MOST_LIMBS = 10  # release 0.1.0 kept this many limbs of an exact sum, and dropped the lower ones


def upgraded(header: Mapping[str, Any]) -> dict[str, Any]:
    """The header with every item that this release writes.

    Release 0.1.0 wrote neither `given` nor the entries' checksums. None turns those checks off.
    """
    return {
        "given": None,
        **header,
        "defaults": _former_defaults(header),
        "entries": [{"checksum": None, **entry} for entry in header["entries"]],
    }


def _former_defaults(header: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the call which made this checkpoint may have left out.

    The same call must resume it, so it gets these values, and not today's defaults.
    """
    settings = dict(header["settings"])
    defaults = dict(header.get("defaults", _FIXED_DEFAULTS.get(settings.get("method", ""), {})))
    return {name: value for name, value in defaults.items() if settings.get(name) == value}


def with_all_limbs(sums: HostArray, shape: tuple[int, ...]) -> HostArray:
    """Mini-batch's sums, padded to `shape` with zeros if release 0.1.0 dropped their lowest limbs.

    Any other array is returned as it is. `shape` follows from the data, so this cannot be done
    when the file is read.
    """
    if sums.shape != (_MOST_LIMBS, *shape[1:]) or shape[0] <= _MOST_LIMBS:
        return sums
    return np.pad(sums, [(0, shape[0] - _MOST_LIMBS), (0, 0), (0, 0)])
