"""The rows as a metric compares them, and the distance between those that is added up."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpukm.backends.protocol import Block, PairMetric
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.stats import checked_extent
from gpukm.metrics import SPHERES
from gpukm.neighbors.space import compared_rows

# A silhouette is a ratio, so the sphere's radius does not matter.
PAIR_METRICS = {
    "euclidean": PairMetric.EUCLIDEAN,
    "manhattan": PairMetric.MANHATTAN,
    "chebyshev": PairMetric.CHEBYSHEV,
}
PAIR_METRICS |= dict.fromkeys(SPHERES, PairMetric.ARC)

_FLOAT64 = np.dtype(np.float64)
_PLACE_BYTES = 112  # of a unit vector, while it is made


def unit_vectors(data: Dataset, metric: str) -> Dataset:
    """In float64: the rows at length 1 under an angular metric, or the places on a sphere."""
    wide = replace(data, dtype=_FLOAT64, parts=data.parts.map(partial(replace, dtype=_FLOAT64)))
    d, row_bytes, sparse = data.shape[1], data.row_bytes * 8 // data.dtype.itemsize, None
    if metric in SPHERES:
        d, row_bytes, sparse = 3, _PLACE_BYTES, False
    elif metric == "correlation":
        row_bytes, sparse = 8 * d, False
    return wide.derived(lambda local: partial(_units, local, metric), d, row_bytes, 0, True, sparse)


def _units(local: LocalData, metric: str, block: Block) -> Block:
    checked_extent(local, block)
    rows = local.backend.to_device(block.rows, np.float64)
    return replace(block, rows=compared_rows(local.backend, rows, metric))
