"""The float32 screen that finds the components whose responsibility for a row may be above 0.

docs/algorithms.md derives its bound. Nothing here affects a result.
"""

from collections.abc import Callable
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


def full_panels(
    centred: NDArray[Any], factors: NDArray[Any], scales: NDArray[Any]
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The panels of full covariances, and the Frobenius norm of each scaled factor."""
    scaled = factors / scales[:, None]
    biases = -(centred[:, None] @ scaled)[:, 0]
    columns, rows = np.tril_indices(len(scales))
    steps = np.insert(scaled[:, rows, columns], np.flatnonzero(rows == 0), biases, axis=1)
    return _in_groups(steps), np.linalg.norm(scaled, axis=(1, 2))


def screen_for(
    shape: Shape,
    means: NDArray[Any],
    factors: NDArray[Any],
    log_peaks: NDArray[Any],
    full_panels: Callable[..., Any] = full_panels,
) -> Screen:
    k, d = means.shape
    diagonals = factors if shape == Shape.DIAGONAL else factors.diagonal(0, 1, 2)
    origin, scales, whitening = _typical(means), _typical(diagonals), None
    with np.errstate(all="ignore"):
        centred = (means - origin) * scales
        if shape == Shape.FULL:
            panels, sizes = full_panels(centred, factors, scales)
        elif shape == Shape.TIED:
            scaled = factors[0] / scales[:, None]
            panels = _in_groups(-(centred @ scaled), np.ones((k, d)))
            whitening, sizes = (
                scaled.astype(np.float32, order="C"),
                np.full(k, np.linalg.norm(scaled)),
            )
        else:
            scaled = factors / scales
            biases = -centred * scaled
            panels, sizes = _in_groups(biases, scaled), _norms(scaled)
        if shape == Shape.DIAGONAL:
            slope, slack = np.zeros(k), 16 * _ROUNDOFF * _norms(biases)
        else:
            slope = 2 * (d + 8) * _ROUNDOFF * sizes
            slack = slope * _norms(centred)
        # Add a margin for underflow, and square: the bound needs (1 + 1 / _SPLIT) e².
        slope = (1 + 1 / _SPLIT) * (slope + 2.0**-60) ** 2
        slack = (1 + 1 / _SPLIT) * (slack + 2.0**-50 * (1 + sizes)) ** 2
        slack += 2.0**-20 * np.abs(np.nan_to_num(log_peaks, neginf=0))
        slack[~(sizes < 2.0**100) | (d > _MOST_COLUMNS)] = np.inf
        terms = _in_groups(np.stack([log_peaks, slack, slope], axis=1))
        terms[-1, 0, (k - 1) % GROUP + 1 :] = -np.inf
        tolerance = 2 * _SPLIT + 4 * (d + 16) * _ROUNDOFF
        return Screen(origin, scales, whitening, panels, terms, tolerance)


def _typical(values: NDArray[Any]) -> NDArray[np.float64]:
    """Each column's upper median over a few of the components."""
    few = np.sort(values[:: -(-len(values) // _TYPICAL)], axis=0)
    return np.ascontiguousarray(few[len(few) // 2])


def _norms(rows: NDArray[Any]) -> NDArray[np.float64]:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def zero_groups(k: int, steps: int) -> NDArray[np.float32]:
    """[group, step, component], on whole cache lines."""
    size = -(-k // GROUP) * steps * GROUP
    padded = np.zeros(size + GROUP, np.float32)
    return padded[-padded.ctypes.data % _LINE_BYTES // 4 :][:size].reshape(-1, steps, GROUP)


def _in_groups(*tables: NDArray[Any]) -> NDArray[np.float32]:
    """[component, step] as [group, step, component]. The steps of several tables alternate."""
    (k, steps), whole = tables[0].shape, len(tables[0]) // GROUP
    groups = zero_groups(k, steps * len(tables))
    for first, table in enumerate(tables):
        own = groups[:, first :: len(tables)]
        own[:whole] = table[: whole * GROUP].reshape(whole, GROUP, steps).transpose(0, 2, 1)
        own[whole:, :, : k % GROUP] = table[whole * GROUP :].T
    return groups
