"""The arrays that a model keeps for itself, dense or CSR, as members of its file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.protocol import HostArray

_CSR_PARTS = "data", "indices", "indptr", "shape"


def to_members(name: str, array: Any) -> dict[str, HostArray]:
    if issparse(array):
        return {f"{name}.{part}": np.asarray(getattr(array, part)) for part in _CSR_PARTS}
    return {} if array is None else {name: array}


def from_members(name: str, members: Mapping[str, HostArray]) -> Any:
    """None if the file lacks it. A CSR matrix is checked in full, as kernels trust its indices."""
    if f"{name}.data" not in members:
        return _numbers(name, members[name], "biuf") if name in members else None
    data, indices, indptr, shape = (
        _numbers(name, members[f"{name}.{part}"], "f" if part == "data" else "i")
        for part in _CSR_PARTS
    )
    if shape.shape != (2,):
        raise ValueError(f"its {name} do not have two axes")
    matrix = csr_array((data, indices, indptr), tuple(shape.tolist()))
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        raise ValueError(f"its {name} have columns that are repeated or out of order")
    return matrix


def _numbers(name: str, array: HostArray, kinds: str) -> HostArray:
    if array.dtype.kind not in kinds or not array.dtype.isnative:
        raise ValueError(f"its {name} cannot be of type {array.dtype}")
    return array
