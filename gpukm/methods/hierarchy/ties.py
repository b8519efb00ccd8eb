"""Ward's linkage of wide rows whose distances tie, as those of one-hot columns do.

No screen can rule out a tie, so a search of the means computes each tied cost in full, again and
again. A table of the pairs computes each distance once. For small integers both are exact up to
the last division, which is the same, so the choice changes no bit and may follow the budget.
"""

import numpy as np

from gpukm.backends.protocol import Measure
from gpukm.backends.protocol.hierarchy import DROPPED_BITS
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.sample import dense_rows
from gpukm.methods.hierarchy.memory import table_bytes
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import Space

_LEAST_COLUMNS = 32
_PROBES = 8  # rows whose ties are counted
_LEAST_TIED = 1 / 64  # of all the rows, at a probe's least distance
_BLOCK_VALUES = 1 << 16


def prefers_table(data: Dataset, space: Space, distinct: Distinct) -> bool:
    backend, rows, m = space.backend, space.rows, len(distinct.rows)
    # No term of a cost passes (size a x size b)² x the greatest squared distance.
    most_distance = min(2**53 / (len(space) ** 2 / 4) ** 2, 2 ** (53 - DROPPED_BITS))
    if space.metric != "euclidean" or rows.shape[1] < _LEAST_COLUMNS or most_distance < 1:
        return False
    probes = dense_rows(backend, rows, distinct.rows[:: -(-m // _PROBES)])
    if table_bytes(m) > data.spare_bytes or (probes % 1).any():
        return False
    squares = backend.distances(rows, backend.to_device(probes), Measure.SQUARED, np.float64)
    squares = backend.to_host(squares)[distinct.rows]
    least = squares.min(axis=0, where=squares > 0, initial=np.inf)
    # By the triangle inequality, no two rows are more than twice as far apart as any from a probe.
    if (squares == least).mean() < _LEAST_TIED or 4 * squares.max(axis=0).min() > most_distance:
        return False
    blocks = spans(m, _BLOCK_VALUES // rows.shape[1] + 1)
    parts = (dense_rows(backend, rows, distinct.rows[span]) for span in blocks)
    return all(np.array_equal(part, np.rint(part)) for part in parts)
