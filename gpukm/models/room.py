"""Refusing a result that there is no memory for, before any of it is computed."""

import math
from typing import Any

import numpy as np

from gpukm.backends import host
from gpukm.backends.protocol import TransferOps

_WORTH_ASKING = 1 << 26  # bytes; asking how much memory is free takes as long as a small call


def check_room(
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    device: TransferOps | None,
    advice: str,
    what: str = "distances",
) -> None:
    """Raises if there is no memory for a table on `device`, or on the host if that is None."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if device is not None:
            device.zeros((size,), np.uint8)
            return
        # The host may overcommit memory, and kill the process when it is used.
        if size < _WORTH_ASKING or size <= host.free_memory():
            np.empty(shape, dtype)
            return
    except MemoryError:
        pass
    raise MemoryError(
        f"the {shape[0]:,} x {shape[1]:,} {what} take {size:,} bytes, which is more than "
        f"{'the host' if device is None else 'the GPU'} has free: {advice}"
    )
