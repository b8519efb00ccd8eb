"""Each row's nearest other rows: the neighbour graph, as two arrays."""

import numpy as np

from gpukm.backends.protocol import HostArray, OnProgress
from gpukm.neighbors.space import ORTHOGONAL, Space, reported


def graph_bytes(count: int) -> int:
    """The memory that `nearest_others` needs for each row, beyond the `Space` and its index."""
    return 64 + 40 * (count + 1)


def check_count(name: str, count: int, n: int) -> None:
    if count >= n:
        raise ValueError(
            f"{name} ({count:,}) must be less than the number of rows (n_samples={n}), as a row is "
            "not its own neighbour"
        )


def nearest_others(
    space: Space, count: int, on_progress: OnProgress | None = None
) -> tuple[HostArray, HostArray]:
    """[row, rank] float64 distances in the metric's units, and int32 rows; `count` is below n.

    The nearest comes first, and ties go to the lowest row. Where precomputed distances have too
    few links, the distance is infinite and the row is -1.
    """
    n = len(space)
    distances, rows = space.index(on_progress).nearest(np.arange(n, dtype=np.int32), count + 1)
    distances[space.zero_rows], rows[space.zero_rows] = ORTHOGONAL, np.arange(count + 1)
    is_other = rows != np.arange(n)[:, None]
    is_other[is_other.all(axis=1), -1] = False  # its lower copies have crowded the row itself out
    shape = n, count
    return reported(distances[is_other].reshape(shape), space.metric), rows[is_other].reshape(shape)
