"""The float32 screen that finds the components whose responsibility for a row may be above 0.

docs/algorithms.md derives its bound. Nothing here affects a result.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GROUP = 16  # components are interleaved in groups of this many, which fill a cache line
_LINE_BYTES = 64
_TYPICAL = 32  # the medians over this many components centre and scale the rows
_ROUNDOFF = 2.0**-24
_SPLIT = 2.0**-10  # (a + e)² <= (1 + _SPLIT) a² + (1 + 1 / _SPLIT) e²
_MOST_COLUMNS = 1 << 18  # with more, a float32 sum has too few digits to bound anything


class Shape(IntEnum):
    """The shape of the precision factors. The kernels have the same numbers."""

    DIAGONAL = 0
    TIED = 1
    FULL = 2


class Screen(NamedTuple):
    """A row becomes x = (row - origin) * scales, in float32, and under a tied factor then
    x @ whitening. Its whitened difference from a mean has the entries z[a], from `panels`:

        diagonal, tied:  step 2a is a bias, and z[a] = bias + (step 2a + 1) * x[a]
        full:            step a(a + 3) / 2 is a bias, and the next a + 1 multiply x[0] to x[a]

    With q = |z|² and N = |x|² before any whitening, the log of the component's weighted density
    is within slack + slope * N + tolerance * q / 2 of peak - q / 2.
    """

    origin: NDArray[np.float64]
    scales: NDArray[np.float64]
    whitening: NDArray[np.float32] | None
    panels: NDArray[np.float32]  # [group, step, component]
    terms: NDArray[np.float32]  # [group, peak or slack or slope, component]
    tolerance: float


def screen_for(
    shape: Shape, means: NDArray[Any], factors: NDArray[Any], log_peaks: NDArray[Any]
) -> Screen:
    k, d = means.shape
    typical = slice(None, None, -(-k // _TYPICAL))
    diagonals = factors if shape == Shape.DIAGONAL else factors.diagonal(0, 1, 2)
    origin, scales = np.median(means[typical], axis=0), np.median(diagonals[typical], axis=0)
    whitening = None
    with np.errstate(all="ignore"):
        centred = (means - origin) * scales
        if shape == Shape.DIAGONAL:
            scaled = factors / scales
            biases = -centred * scaled
            sizes = np.linalg.norm(scaled, axis=1)
            slope, slack = np.zeros(k), 16 * _ROUNDOFF * np.linalg.norm(biases, axis=1)
        else:
            scaled = factors / scales[:, None]
            biases = -(centred[:, None] @ scaled)[:, 0]
            sizes = np.broadcast_to(np.linalg.norm(scaled, axis=(1, 2)), k)
            slope = 2 * (d + 8) * _ROUNDOFF * sizes
            slack = slope * np.linalg.norm(centred, axis=1)
        if shape == Shape.FULL:
            columns, rows = np.tril_indices(d)
            steps = np.insert(scaled[:, rows, columns], np.flatnonzero(rows == 0), biases, axis=1)
        else:
            if shape == Shape.TIED:
                whitening, scaled = np.ascontiguousarray(scaled[0], np.float32), np.ones((k, d))
            steps = np.stack([biases, scaled], axis=2).reshape(k, 2 * d)
        # Add a margin for underflow, and square: the bound needs (1 + 1 / _SPLIT) e².
        slope = (1 + 1 / _SPLIT) * (slope + 2.0**-60) ** 2
        slack = (1 + 1 / _SPLIT) * (slack + 2.0**-50 * (1 + sizes)) ** 2
        slack += 2.0**-20 * np.abs(np.nan_to_num(log_peaks, neginf=0))
        slack[~(sizes < 2.0**100) | (d > _MOST_COLUMNS)] = np.inf
        terms = _in_groups(np.stack([log_peaks, slack, slope], axis=1))
        terms[-1, 0, (k - 1) % GROUP + 1 :] = -np.inf
        tolerance = 2 * _SPLIT + 4 * (d + 16) * _ROUNDOFF
        return Screen(origin, scales, whitening, _in_groups(steps), terms, tolerance)


def _in_groups(values: NDArray[Any]) -> NDArray[np.float32]:
    """[component, step] as [group, step, component], filled with zeros, on whole cache lines."""
    (k, steps), whole = values.shape, len(values) // GROUP
    size = -(-k // GROUP) * steps * GROUP
    padded = np.zeros(size + GROUP, np.float32)
    groups = padded[-padded.ctypes.data % _LINE_BYTES // 4 :][:size].reshape(-1, steps, GROUP)
    groups[:whole] = values[: whole * GROUP].reshape(whole, GROUP, steps).transpose(0, 2, 1)
    groups[whole:, :, : k % GROUP] = values[whole * GROUP :].T
    return groups
