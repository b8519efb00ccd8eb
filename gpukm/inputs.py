"""Checking the array arguments of `fit`."""

from typing import Any

import numpy as np

from gpukm import checks
from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.methods.seeding import SEEDINGS
from gpukm.methods.survey import LARGEST_VALUE
from gpukm.sources.arrays import host_array, plain_tensor
from gpukm.sources.source import Source, working_dtype

_WEIGHT_RANGE = 1e50


def seed_from(random_state: Any) -> int | None:
    if random_state is None:
        return None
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


def on_host(values: Any, name: str) -> HostArray:
    values = plain_tensor(values)
    if (device := device_of(values)) is not None:
        backend = select_backend("auto", None, device)
        with backend.activate():
            values = backend.to_host(backend.adopt(values))
    array = host_array(values, name)
    working_dtype(array.dtype, name)
    return array
