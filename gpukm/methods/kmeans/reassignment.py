"""Moving the mini-batch centres that have been given too little weight."""

from functools import partial

import numpy as np

from gpukm.backends.protocol import Array, Block, HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import TopRows, host_weights

# scikit-learn's default `reassignment_ratio`. Up to this ratio, a light centre that still gets rows
# is not moved, as it may be the centre of a real, small cluster.
USUAL_RATIO = 0.01


def light_centers(masses: HostArray, ratio: float) -> HostArray:
    """The centres with less than `ratio` times the heaviest one's weight, the lightest first."""
    order = np.argsort(masses, kind="stable")
    return order[masses[order] < min(ratio, 1) * masses.max()]


def drawn_rows(data: Dataset, centers: HostArray, count: int, key: int) -> HostArray:
    """At most `count` rows, drawn in proportion to weight x squared distance from the centres."""
    return data.reduce_blocks(partial(_draw, count, key), TopRows.merge, centers).rows


def _draw(count: int, key: int, local: LocalData, block: Block, centers: Array) -> TopRows:
    backend = local.backend
    labels = backend.nearest(block.rows, centers)
    costs = backend.to_host(backend.costs(block.rows, centers, labels))
    chances = uniform(key, block.start + np.arange(len(block)))
    priorities = costs * host_weights(backend, block) / chances
    return TopRows.none(local, count).with_block(backend, block, priorities)
