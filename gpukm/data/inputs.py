"""Arrays that a user passes beside X, such as weights and centres."""

from typing import Any

import numpy as np

from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import HostArray
from gpukm.sources.arrays import host_array, plain_tensor
from gpukm.sources.source import working_dtype

_WEIGHT_RANGE = 1e50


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


def square_distances(condensed: Any) -> HostArray:
    """n x n, from SciPy's 1-D array of the pairs above the diagonal."""
    from scipy.spatial.distance import is_valid_y, squareform  # slow to import

    if not is_valid_y(distances := on_host(condensed, "X")):
        raise ValueError(
            f"a 1-D X holds condensed distances, n(n - 1)/2 of them for some n, and not "
            f"{len(distances):,}: for one column of values, pass X.reshape(-1, 1)"
        )
    return np.asarray(squareform(distances))


def on_host(values: Any, name: str) -> HostArray:
    """Any library's array of numbers as NumPy's, copied from a GPU if it is on one."""
    values = plain_tensor(values)
    if (device := device_of(values)) is not None:
        backend = select_backend("auto", None, device)
        with backend.activate():
            values = backend.to_host(backend.adopt(values))
    array = host_array(values, name)
    working_dtype(array.dtype, name)
    return array
