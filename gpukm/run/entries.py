"""One entry of a checkpoint, as its file holds it. docs/formats.md describes that."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.data.stats import LARGEST_VALUE
from gpukm.run.state import FitState, history_from_json, history_to_json


def to_file(index: int, state: FitState) -> tuple[dict[str, Any], dict[str, HostArray]]:
    """The entry's part of the header, and its arrays."""
    entry = {
        "history": history_to_json(state.history),
        "converged": bool(state.converged),
        "finished": bool(state.finished),
        "unfilled": state.n_empty,
        "memory": list(state.arrays),
        "checksum": _checksum(state),
    }
    arrays = {"centers": state.centers, **state.arrays}
    return entry, {f"{index}.{name}": array for name, array in arrays.items()}


def from_file(index: int, entry: Mapping[str, Any], arrays: Mapping[str, HostArray]) -> FitState:
    """The state that the entry holds. Raises ValueError if no fit could have written it."""
    state = FitState(
        np.ascontiguousarray(arrays[f"{index}.centers"]),
        history_from_json(entry["history"]),
        checks.flag("converged", entry["converged"]),
        checks.flag("finished", entry["finished"]),
        checks.whole_number("unfilled", entry["unfilled"], least=0),
        {name: arrays[f"{index}.{name}"] for name in entry["memory"]},
    )
    centers = state.centers
    is_table = centers.ndim == 2 and centers.size and centers.dtype in (np.float32, np.float64)
    if not (is_table and float(np.abs(centers).max()) <= LARGEST_VALUE):
        raise ValueError(f"the centres of entry {index} are not a table of finite numbers")
    if not all(0 <= step.shift < math.inf for step in state.history):
        raise ValueError(f"the history of entry {index} has a shift that is no distance")
    if entry["checksum"] not in (None, _checksum(state)):
        raise ValueError(f"the arrays of entry {index} are not those that the fit wrote")
    return state


def follows(state: FitState, start: FitState) -> bool:
    """Whether a loop from `start` could have reached `state`."""
    return (
        state.centers.dtype == start.centers.dtype
        and len(state.history) > len(start.history)
        and state.arrays.keys() >= start.arrays.keys()
    )


def _checksum(state: FitState) -> int:
    checksum = 0
    for array in (state.centers, *state.arrays.values()):
        checksum = zlib.crc32(f"{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
