"""How well a clustering fits: its clusters' means, and the Calinski-Harabasz index."""

from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS
from gpukm.backends.protocol import HostArray
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.methods.centroid.labels import Labels, Objective


def cluster_means(
    data: Dataset, objective: Objective, centers: HostArray, labels: HostArray | None = None
) -> tuple[HostArray, HostArray, float]:
    """Each cluster's weight and mean (its centre, if empty), and the sum of squared distances.

    Without `labels`, a row belongs to its nearest centre.
    """
    task = partial(_sums_and_squares, objective, centers, labels)
    limbs, squares = data.parts.reduce(task, add_pairs)
    sums = np.tensordot(2.0 ** (-LIMB_BITS * np.arange(len(limbs))), limbs, 1)
    weights = sums[:, -1] / objective.sum_format.weight_scale
    means = centers.astype(np.float64)
    np.divide(
        sums[:, :-1] / objective.sum_format.value_scale,
        weights[:, None],
        out=means,
        where=weights[:, None] > 0,
    )
    return weights, means, float(squares)


def _sums_and_squares(
    objective: Objective, centers: HostArray, given: HostArray | None, local: LocalData
) -> tuple[HostArray, Fraction]:
    backend = local.backend
    sums, squares = objective.zero_sums(backend, local.shape[1]), Fraction(0)
    targets = backend.to_device(centers)
    if given is None:
        labelled = Labels(local, objective).blocks(targets)
    else:
        labelled = ((block, backend.to_device(given[block.span])) for block in local.blocks())
    for block, labels in labelled:
        backend.add_rows(block, labels, sums)
        squares += backend.total(backend.costs(block.rows, targets, labels), block.weights)
    return backend.to_host(sums.limbs), squares


def calinski_harabasz(
    data: Dataset, objective: Objective, centers: HostArray, labels: HostArray | None
) -> float:
    """The spread between clusters over that within them; NaN for one cluster."""
    weights, means, squares = cluster_means(data, objective, centers, labels)
    within = squares - weights @ np.square(means - centers).sum(axis=1)
    between = weights @ np.square(means - weights @ means / weights.sum()).sum(axis=1)
    n = data.shape[0] if data.weights is None else np.count_nonzero(data.weights)
    k = np.count_nonzero(weights)
    if k < 2:
        return np.nan
    return float(between * (n - k) / (within * (k - 1))) if within > 0 else np.inf
