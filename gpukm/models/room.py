"""Refusing a result that there is no memory for, before any of it is computed."""

import math
from typing import Any

import numpy as np

from gpukm.backends import host
from gpukm.backends.protocol import TransferOps

_WORTH_ASKING = 1 << 26  # bytes; to ask what is free takes as long as a small call


def check_room(
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    device: TransferOps | None,
    advice: str,
    what: str = "distances",
) -> None:
    """For a table on the `device`, or without one on the host."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if device is not None:
            device.zeros((size,), np.uint8)
            return
        # The host may grant more than it has, and kill the process that then uses it.
        if size < _WORTH_ASKING or size <= host.free_memory():
            np.empty(shape, dtype)
            return
    except MemoryError:
        pass
    raise MemoryError(
        f"the {shape[0]:,} x {shape[1]:,} {what} take {size:,} bytes, which is more than "
        f"{'the host' if device is None else 'the GPU'} has free: {advice}"
    )
