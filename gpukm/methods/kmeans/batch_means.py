"""What one batch of `partial_fit` brings to each cluster."""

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
    data: Dataset, objective: Objective, centers: HostArray
) -> tuple[HostArray, HostArray, float]:
    """Each cluster's weight and mean (its centre, if empty), and the sum of squared distances.

    A row belongs to its nearest centre.
    """
    task = partial(_sums_and_squares, objective, centers)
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
    objective: Objective, centers: HostArray, local: LocalData
) -> tuple[HostArray, Fraction]:
    backend = local.backend
    sums, squares = objective.zero_sums(backend, local.shape[1]), Fraction(0)
    targets = backend.to_device(centers)
    for block, labels in Labels(local, objective).blocks(targets):
        backend.add_rows(block, labels, sums)
        squares += backend.total(backend.costs(block.rows, targets, labels), block.weights)
    return backend.to_host(sums.limbs), squares
