"""Centres that a user may have set or edited, as labelling needs them."""

from typing import Any

import numpy as np

from gpukm.backends.error_bound import float64_error
from gpukm.backends.protocol import Backend, HostArray
from gpukm.data import cosine
from gpukm.data.inputs import on_host
from gpukm.data.stats import LARGEST_VALUE


def as_centers(values: Any, name: str) -> HostArray:
    """k x d float32 or float64 values on the host.

    An array that is all that already is not copied, so a backend may keep what it made of it.
    """
    centers = on_host(values, name)
    if centers.ndim != 2 or not centers.size:
        raise ValueError(f"{name} must be k x d, a row for each centre, not {centers.shape}")
    narrow = centers.itemsize <= 4 if centers.dtype.kind == "f" else _fits_float32(centers)
    return np.ascontiguousarray(centers, np.float32 if narrow else np.float64)


def checked_centers(values: Any, name: str) -> HostArray:
    """Like `as_centers`, but the values must be finite."""
    centers = as_centers(values, name)
    if not (usable := np.abs(centers) <= np.float64(LARGEST_VALUE)).all():
        row, column = np.argwhere(~usable)[0].tolist()
        raise ValueError(
            f"row {row} of {name} has {centers[row, column]:g} in column {column}; "
            f"values must be finite, and at most {LARGEST_VALUE:g} in size"
        )
    return centers


def _fits_float32(integers: HostArray) -> bool:
    return bool(integers.min() >= -(2**24) and integers.max() <= 2**24)


def checked_medoids(values: Any, name: str, k: int, n: int | None) -> HostArray:
    """k row numbers, below n if that is known."""
    medoids = on_host(values, name)
    if medoids.shape != (k,) or medoids.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be {k} row numbers, not {medoids.dtype} of shape {medoids.shape}"
        )
    if (outside := (medoids < 0) | (medoids >= (2**63 if n is None else n))).any():
        rows = "a row number" if n is None else f"one of the rows 0 to {n - 1}"
        raise ValueError(f"{name} has {medoids[outside.argmax()]}, which is not {rows}")
    return medoids.astype(np.int64)


def at_unit_length(backend: Backend, centers: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Unit-length centres of type `dtype`. Those that have length 1 already keep their bits."""
    squares = np.einsum("ij,ij->i", centers, centers, dtype=np.float64)
    rounding = 2 * np.finfo(centers.dtype).eps + 2 * float64_error(centers.shape[1])
    edited = np.abs(squares - 1) > rounding
    units = centers.astype(dtype, copy=bool(edited.any()))
    if edited.any():
        units[edited] = unit_directions(backend, units[edited])
    return units


def unit_directions(backend: Backend, centers: HostArray) -> HostArray:
    """Small centres are first scaled up, exactly, or their squares could vanish."""
    exponents = np.frexp(np.abs(centers).max(axis=1, keepdims=True))[1]
    return cosine.unit_centers(backend, np.ldexp(centers, -np.minimum(exponents, 0)))
