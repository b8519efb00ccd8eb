"""How well a clustering fits: the silhouette of a sample, and the Calinski-Harabasz index."""

from fractions import Fraction
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.fixed_point import LIMB_BITS
from gpukm.backends.protocol import Backend, Block, HostArray, Measure
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.data.sample import host_weights
from gpukm.methods.centroid.labels import Labels, Objective
from gpukm.methods.centroid.scaled_distances import ScaledDistances

_STRIP_VALUES = 1 << 21  # distances held at once


def cluster_means(
    data: Dataset, objective: Objective, centers: HostArray
) -> tuple[HostArray, HostArray, float]:
    """Each cluster's weight and mean (its centre, if empty), and the sum of squared distances."""
    limbs, squares = data.parts.reduce(partial(_sums_and_squares, objective, centers), add_pairs)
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


def calinski_harabasz(data: Dataset, objective: Objective, centers: HostArray) -> float:
    """The spread between clusters over that within them; NaN for one cluster."""
    weights, means, squares = cluster_means(data, objective, centers)
    within = squares - weights @ np.square(means - centers).sum(axis=1)
    between = weights @ np.square(means - weights @ means / weights.sum()).sum(axis=1)
    n = data.shape[0] if data.weights is None else np.count_nonzero(data.weights)
    k = np.count_nonzero(weights)
    if k < 2:
        return np.nan
    return float(between * (n - k) / (within * (k - 1))) if within > 0 else np.inf


def silhouettes(
    backend: Backend, sample: Block, measure: Measure, labelings: list[HostArray]
) -> list[float]:
    """The mean silhouette under each labelling. The distances are worked out once for them all."""
    rows, n, weights = sample.rows, len(sample), host_weights(backend, sample)
    measure = Measure.EUCLIDEAN if measure == Measure.SQUARED else measure
    scaled = ScaledDistances(backend, rows, measure, backend.extent(rows))
    totals = np.zeros(len(labelings))
    memberships = [_membership(labels, weights) for labels in labelings]
    for span in spans(n, min(_STRIP_VALUES, backend.budget // 256) // max(n, rows.shape[1])):
        chosen = np.arange(span.start, span.stop)
        distances = scaled.table(rows, backend.take(rows, chosen)).astype(np.float64, copy=False)
        distances[chosen, np.arange(len(chosen))] = 0
        for index, (labels, members) in enumerate(memberships):
            widths = _widths(
                members @ distances, members.sum(axis=1), labels[chosen], weights[chosen]
            )
            totals[index] += widths @ weights[chosen]
    return list(totals / weights.sum())


def _membership(labels: HostArray, weights: HostArray) -> tuple[HostArray, csr_array]:
    labels = np.unique(labels, return_inverse=True)[1]
    return labels, csr_array((weights, (labels, np.arange(len(labels)))))


def _widths(
    totals: HostArray, masses: HostArray, labels: HostArray, weights: HostArray
) -> HostArray:
    """Rows' silhouettes, from totals[cluster, row] of weighted distances. A lone row scores 0."""
    each, rest_of_cluster = np.arange(len(labels)), masses[labels] - weights
    with np.errstate(divide="ignore", invalid="ignore"):
        own, others = totals[labels, each] / rest_of_cluster, totals / masses[:, None]
        others[labels, each] = np.inf
        nearest = others.min(axis=0)
        widths = (nearest - own) / np.maximum(nearest, own)
    return np.where((rest_of_cluster > 0) & (np.maximum(nearest, own) > 0), widths, 0)
