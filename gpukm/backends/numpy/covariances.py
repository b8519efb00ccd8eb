"""From a mixture's integer moments to floats. It runs on the host, whatever the backend."""

import numpy as np
from numpy.typing import NDArray

from gpukm.backends.mixture.moments import Moments, second_entries
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans

_PART_SUMS = 1 << 14


def covariance_matrices(
    cpu: Cpu, moments: Moments, counts: HostArray, shifts: HostArray
) -> HostArray:
    """Second moments / count - outer(shift, shift), for each triangle of second moments."""
    scale, d = moments.format.scale, shifts.shape[1]
    a, b = second_entries(moments.shape, d)
    seconds = as_floats(cpu, moments.seconds, moments.format.limb_bits)
    entries = seconds / counts[:, None] / scale / scale - shifts[:, a] * shifts[:, b]
    matrices = np.empty((len(entries), d, d))
    matrices[:, a, b] = matrices[:, b, a] = entries
    return matrices


def as_floats(cpu: Cpu, limbs: NDArray[np.int64], limb_bits: int) -> NDArray[np.float64]:
    """The integer sums as float64, converted in parts so that temporaries stay in the cache."""
    flat = limbs.reshape(len(limbs), -1)
    parts = [_carried(flat[:, span], limb_bits) for span in spans(flat.shape[1], _PART_SUMS)]
    return np.concatenate(parts).reshape(limbs.shape[1:])


def _carried(limbs: NDArray[np.int64], limb_bits: int) -> NDArray[np.float64]:
    """Carrying leaves each limb at most half its base, so that none cancels another."""
    digits, carry, half = [], 0, 1 << (limb_bits - 1)
    for limb in limbs:
        whole = limb + carry
        carry = (whole + half) >> limb_bits
        digits.append(whole - (carry << limb_bits))
    total = np.asarray(carry, np.float64)
    for digit in reversed(digits):
        total = total * 2.0**limb_bits + digit
    return total
