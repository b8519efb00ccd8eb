"""Leading principal axes for a screen, and whether they pay. docs/design.md has the bound.

Any axes give the right result, so they may come from the host's BLAS, whose rounding varies.
"""

import numpy as np
from scipy.linalg import hadamard

from gpukm.backends.protocol import HostArray

AXES = 64  # kAxisCount in kernels/cpu/common/axes.h

_COLUMNS = range(3 * AXES, (1 << 14) + 1)
_FITTED, _TRIAL_QUERIES, _TRIAL_TARGETS = 1024, 64, 256
_SAMPLE_BYTES = 16  # per value, with its temporaries
_POWER_STEPS = 2
_MOST_LEFT = 0.15  # of the trial's pairs. A real search has nearer targets, and leaves far fewer
# Work is counted in pairs, as bounded by the 8-bit product of all their columns.
_PROJECTION_COST = 320  # of projecting one row
_LEAST_SAVING = 1.5e7  # a few times the cost of choosing the axes


def may_project(d: int) -> bool:
    return d in _COLUMNS


def sample_rows(n: int, d: int, targets: float, budget: int) -> HostArray | None:
    """Which rows `leading_axes` needs, if each of n will meet so many `targets` in all.

    Returns None if that work is too little to repay the axes, or the budget too small.
    """
    size = _FITTED + _TRIAL_QUERIES + _TRIAL_TARGETS
    pays = may_project(d) and n >= size and n * (targets - _PROJECTION_COST) >= _LEAST_SAVING
    if not pays or _SAMPLE_BYTES * size * d > budget // 4:
        return None
    return np.random.default_rng(0).choice(n, size, replace=False)


@np.errstate(all="ignore")  # a row that overflows only makes the axes look worse
def leading_axes(sample: HostArray) -> HostArray | None:
    """Orthonormal float32 axes, as [column, axis], or None if they would rule out too little."""
    rows = sample.astype(np.result_type(sample, np.float32), copy=False)
    first = rows[:64]
    sizes = np.abs(first - np.partition(first, 32, axis=0)[32]).max(axis=1)
    usual = np.sort(sizes)[32]
    rows = rows - first[sizes <= 16 * usual].mean(axis=0)  # a far row must not move the origin
    rows /= usual or 1
    rows = rows.astype(np.float32, copy=False)
    axes = _dominant_subspace(rows[:_FITTED])
    if axes is None or _share_left(rows[_FITTED:], axes) > _MOST_LEFT:
        return None
    # A rotation within the subspace evens out the coordinates, so that 8 bits lose less of them.
    return (axes @ (hadamard(AXES, np.float32) / np.sqrt(AXES))).astype(np.float32)


def _dominant_subspace(rows: HostArray) -> HostArray | None:
    """By subspace iteration. Each row counts as if of length 1, so a far row takes no axis."""
    weights = 1 / np.maximum(np.vecdot(rows, rows), 1e-30)[:, None]
    noise = np.random.default_rng(0).random((rows.shape[1], AXES), np.float32) - 0.5
    axes = noise
    for _ in range(_POWER_STEPS):
        spread = rows.T @ (rows @ axes * weights)
        if not 0 < (size := np.abs(spread).max()) < np.inf:
            return None
        # The noise keeps the columns independent if the rows span fewer than 64 directions.
        spread = (spread / size + 1e-4 * noise).astype(np.float64)
        factor = np.linalg.cholesky(spread.T @ spread)
        axes = (spread @ np.linalg.inv(factor).T).astype(np.float32)
    return axes


def _share_left(rows: HostArray, axes: HostArray) -> float:
    """The share of trial pairs whose bound is not clearly above the query's nearest distance."""
    squares, heads = np.vecdot(rows, rows), rows @ axes
    tails = np.sqrt(np.maximum(squares - np.vecdot(heads, heads), 0))
    bounded = np.column_stack([heads, tails])
    queries, targets = slice(_TRIAL_QUERIES), slice(_TRIAL_QUERIES, None)
    lengths = squares[queries, None] + squares[targets]
    distances = lengths - 2 * rows[queries] @ rows[targets].T
    bounds = 0.98 * lengths - 2 * bounded[queries] @ bounded[targets].T  # 8 bits lose about 2%
    return float(1 - (bounds > distances.min(axis=1, keepdims=True)).mean())
