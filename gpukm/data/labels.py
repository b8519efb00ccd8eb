"""The labels that a user passes beside X, which may be any hashable values."""

from typing import Any

import numpy as np

from gpukm.backends import device_of
from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.sources.arrays import plain_tensor

NOISE = -1


def label_numbers(labels: Any, n: int, ignore_noise: bool) -> HostArray:
    """For each of n rows a number from 0, the same for equal labels; or -1 for ignored noise."""
    values = _one_for_each_row(labels, n)
    if values.dtype.kind in "biuf":
        missing = np.flatnonzero(values != values)[:1].tolist()
        distinct, numbers = np.unique(values, return_inverse=True)
        noise = np.flatnonzero(distinct == NOISE).tolist()
    else:
        known: dict[Any, int] = {}
        try:
            numbers = np.fromiter((known.setdefault(each, len(known)) for each in values), int, n)
        except TypeError as error:
            raise TypeError(
                f"labels must be hashable, as numbers and strings are ({error})"
            ) from None
        missing = [(numbers == known[each]).argmax() for each in known if _is_missing(each)]
        noise = [known[NOISE]] if NOISE in known else []
    if missing:
        raise ValueError(
            f"the label of row {missing[0]} is missing ({values[missing[0]]}): label such rows -1, "
            "and pass ignore_noise=True to leave them out"
        )
    if ignore_noise and noise:
        numbers[numbers == noise[0]] = NOISE
    return numbers


def _one_for_each_row(labels: Any, n: int) -> HostArray:
    if isinstance(labels, list | tuple):  # NumPy would turn 1 beside "1" into a string
        values = np.fromiter(labels, object, len(labels))
    elif device_of(labels := plain_tensor(labels)) is not None:
        values = on_host(labels, "labels")
    else:
        values = np.asarray(labels)
    if not values.ndim:
        hint = ": pass its .labels" * hasattr(labels, "labels")
        raise TypeError(
            f"labels must have a label for each row, but is a {type(labels).__name__}{hint}"
        )
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"labels has shape {values.shape}, but X has {n} rows")
    return values.reshape(n)


def _is_missing(label: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which is neither equal nor unequal to itself."""
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same
