"""The means of some clusters at a time, where the sums of all of them would take much memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Stopping, Sums
from gpukm.backends.spans import spans
from gpukm.methods.centroid.labels import Objective

_LEAST_BATCH_BYTES = 1 << 22
_MOST_BATCHES = 16  # each reads all the labels


def batches(objective: Objective, d: int) -> Iterator[slice]:
    """The spans of clusters whose sums are made together."""
    fitting = _LEAST_BATCH_BYTES // (8 * objective.sum_format.limbs * (d + 1))
    return spans(objective.k, max(fitting, -(-objective.k // _MOST_BATCHES)))


def add_rows_of(
    backend: Backend, block: Block, labels: HostArray, clusters: HostArray, sums: Sums
) -> None:
    """Adds the rows of the ascending `clusters` to the sums, which are for those alone."""
    places = np.full(max(int(labels.max()), int(clusters[-1])) + 1, -1, np.int32)
    places[clusters] = np.arange(len(clusters))
    backend.add_rows(block, backend.to_device(places[labels]), sums)


def sums_of(
    backend: Backend,
    objective: Objective,
    blocks: Iterable[tuple[Block, HostArray]],
    clusters: HostArray,
    d: int,
) -> Array:
    """The limbs of the sums of the ascending `clusters`, from blocks with their labels."""
    sum_format = objective.sum_format
    sums = Sums(backend.zeros(sum_format.shape(len(clusters), d), np.int64), sum_format)
    for block, labels in blocks:
        add_rows_of(backend, block, labels, clusters, sums)
    return sums.limbs


def means(backend: Backend, objective: Objective, limbs: Array, centers: HostArray) -> HostArray:
    """The centres of these sums. A cluster without weight keeps the one in `centers`."""
    spherical = objective.measure == Measure.COSINE
    clusters = backend.clusters(centers, objective.sum_format, Stopping(1, 0.0), spherical)
    clusters.sums.limbs[...] = backend.to_device(limbs)
    clusters.recenter()
    return backend.to_host(clusters.centers)
