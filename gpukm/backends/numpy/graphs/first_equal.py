"""Finding equal keys."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray


def first_equal(_: Cpu, keys: HostArray) -> HostArray:
    """For each 64-bit key, the lowest index that has the same bits, as int32."""
    bits = keys.view(np.uint64)
    firsts, inverse = np.unique(bits, return_index=True, return_inverse=True)[1:]
    return firsts.astype(np.int32)[inverse]
