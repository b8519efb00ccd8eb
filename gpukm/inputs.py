"""Checking the array arguments of `fit`, and planning its memory."""

import secrets
import warnings
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import Backend, HostArray, center_dtype
from gpukm.methods.sample import sample_rows
from gpukm.methods.seeding import SEEDINGS
from gpukm.methods.survey import LARGEST_VALUE
from gpukm.sources import host_array
from gpukm.sources.protocol import Source, working_dtype

_WEIGHT_RANGE = 1e50
_BYTES_PER_CENTER_VALUE = 64  # the centres, their sums and the screen's copies


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    return checks.whole_number("random_state", random_state, least=0) % 2**64


def checked_weights(sample_weight: Any, n: int) -> HostArray | None:
    if sample_weight is None:
        return None
    weights = on_host(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows")
    usable = (weights == 0) | ((weights >= 1 / _WEIGHT_RANGE) & (weights <= _WEIGHT_RANGE))
    if not usable.all():
        row = int(usable.argmin())
        raise ValueError(
            f"sample_weight is {weights[row]:g} at row {row}; a weight cannot be negative, and "
            f"must be 0 or between {1 / _WEIGHT_RANGE:g} and {_WEIGHT_RANGE:g}"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def checked_init(init: Any, k: int, source: Source) -> str | HostArray:
    if isinstance(init, str):
        checks.one_of("init", init, SEEDINGS)
        return init
    with np.errstate(over="ignore"):
        centers = on_host(init, "init").astype(center_dtype(source.dtype), order="C")
    if centers.shape != (k, source.shape[1]):
        raise ValueError(f"init has shape {centers.shape}, but k x d is {(k, source.shape[1])}")
    if len(bad := np.argwhere(~(np.abs(centers) <= np.float64(LARGEST_VALUE)))):
        row, column = bad[0].tolist()
        raise ValueError(f"row {row} of init has {centers[row, column]:g} in column {column}")
    return centers


def row_budget(backend: Backend, source: Source, k: int, seeded: bool) -> int:
    """What the budget leaves for rows, after the parts of a fit that cannot be streamed."""
    n, d = source.shape
    fixed = k * (d + 1) * _BYTES_PER_CENTER_VALUE
    if seeded:
        fixed += sample_rows(n, d, k) * (d * source.dtype.itemsize + 64)
    if fixed > backend.budget:
        warnings.warn(
            f"the centres and the seeding sample alone need about {fixed:,} bytes, "
            f"more than the memory limit of {backend.budget:,}",
            RuntimeWarning,
            stacklevel=3,
        )
    return max(backend.budget - fixed, backend.budget // 4)


def on_host(values: Any, name: str) -> HostArray:
    if (device := device_of(values)) is not None:
        backend = select_backend("auto", None, device)
        with backend.activate():
            values = backend.to_host(backend.adopt(values))
    array = host_array(values, name)
    working_dtype(array.dtype, name)
    return array
