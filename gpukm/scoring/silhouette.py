"""Each row's silhouette, (b − a) / max(a, b).

Here a is the row's mean distance to the rest of its cluster, and b the least of its mean distances
to the other clusters. There are three ways to those means: from all the pairs, from the clusters'
spreads, and from given distances.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import Backend, Block, HostArray, OnProgress, Rows
from gpukm.data.cosine import is_nonzero
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import Parts
from gpukm.data.stats import checked_extent
from gpukm.neighbors.precomputed import check_distances
from gpukm.scoring.labelling import LabelRows, pieces_of, positions_of
from gpukm.scoring.pair_totals import PairTotals
from gpukm.scoring.spreads import Spreads

WIDTHS = np.zeros(0)  # `like`, for a silhouette for each row
_SAME_DIRECTION = 2.0**-90  # the rounding of unit vectors leaves a smaller squared distance
_DIAGONAL = 1e-4  # times a row's largest distance: what rounding may leave between it and itself


def from_pairs(
    data: Dataset, totals: PairTotals, positions: HostArray, on_progress: OnProgress
) -> HostArray:
    """[row, fit], for the rows at these ascending positions, against the whole clusters."""
    starts = totals.fits.starts
    found = np.empty((len(positions), len(starts) - 1))
    for span, points, sums, masses in totals.in_chunks(data, positions, on_progress):
        for fit, (first, end) in enumerate(pairwise(starts)):
            labels = points.clusters[:, fit] - first
            found[span, fit] = _of_totals(
                sums[first:end], masses[first:end], labels, points.weights
            )
    return found


def from_spreads(
    backend: Backend,
    rows: Rows,
    labels: HostArray,
    weights: HostArray,
    spreads: Spreads,
    are_units: bool,
) -> HostArray:
    """By the squared distance, in linear time. For rows of length 1 that is the cosine distance.

    The mean squared distance from x to a cluster is ‖x − its mean‖² + its variance. So the nearest
    cluster is the nearest mean, with the variances as prices.
    """
    present = np.flatnonzero(spreads.weights)
    if len(present) < 2:
        return np.full(len(labels), np.nan)
    rows, means = backend.to_device(rows, np.float64), backend.to_device(spreads.means[present])
    own = np.minimum(present.searchsorted(labels), len(present) - 1).astype(np.int32)
    prices, masses = spreads.variances[present], spreads.weights[present][own]
    squares, nearest = map(
        backend.to_host, backend.k_nearest(rows, means, 2, prices=backend.to_device(prices))
    )
    two = squares + prices[nearest]
    outside = np.where(nearest[:, 0] == own, two[:, 1], two[:, 0])
    inside = backend.to_host(backend.costs(rows, means, backend.to_device(own))) + prices[own]
    if are_units:
        kept = is_nonzero(backend, rows)  # a row of zeros is as far from any row as from any other
        inside, outside = (each * (kept & (each > _SAME_DIRECTION)) for each in (inside, outside))
    return _widths(inside * masses, masses - weights, outside)


def all_from_spreads(
    data: Dataset, label: LabelRows, spreads: Spreads, are_units: bool
) -> Parts[HostArray]:
    """The same for all the rows, each of weight 1."""
    return data.map_rows(partial(_of_spreads, label, spreads, are_units), like=WIDTHS)


def _of_spreads(
    label: LabelRows, spreads: Spreads, are_units: bool, local: LocalData, block: Block
) -> HostArray:
    backend, found = local.backend, []
    for piece in pieces_of(backend, block):
        labels = backend.to_host(label(backend, piece.rows, positions_of(piece)))
        weights = np.ones(len(piece))
        found.append(from_spreads(backend, piece.rows, labels, weights, spreads, are_units))
    return np.concatenate(found)


def with_zero_rows(units: Spreads) -> Spreads:
    """The spreads of unweighted unit rows, for `from_spreads`, where some rows may be zeros.

    A row of zeros is at the cosine distance 1, which is a squared distance of 2 and not 1. The
    mean squared length of a cluster's rows tells how many it has.
    """
    lengths = ordered_sum(np.square(units.means)) + units.variances
    zero_rows = np.rint((1 - lengths) * units.weights)
    return units._replace(variances=units.variances + zero_rows / units.weights)


def from_distances(data: Dataset, labels: HostArray, k: int) -> Parts[HostArray]:
    """For X that holds the n x n distances. A row whose label is -1 is in no cluster."""
    return data.map_rows(partial(_of_distances, np.where(labels < 0, k, labels), k), like=WIDTHS)


def _of_distances(labels: HostArray, k: int, local: LocalData, block: Block) -> HostArray:
    """Cluster k holds the rows that are left out."""
    checked_extent(local, block)
    masses, found = np.bincount(labels, minlength=k)[:k].astype(np.float64), []
    for piece in pieces_of(local.backend, block):
        table = local.backend.to_host(piece.rows)
        check_distances(table, len(labels))
        table = np.maximum(table.toarray() if issparse(table) else table, 0, dtype=np.float64)
        diagonal = table.diagonal(piece.start)
        if len(wrong := np.flatnonzero(diagonal > _DIAGONAL * table.max(axis=1))):
            row = piece.start + wrong[0]
            raise ValueError(
                f"precomputed distances must have zeros on the diagonal, but X[{row}, {row}] is "
                f"{diagonal[wrong[0]]:g}: pass distances, and not similarities"
            )
        np.fill_diagonal(table[:, piece.span], 0)
        totals = np.column_stack([np.bincount(labels, row, k)[:k] for row in table])
        found.append(_of_totals(totals, masses, labels[piece.span] % k, np.ones(len(piece))))
    return np.concatenate(found)


def _of_totals(
    totals: HostArray, masses: HostArray, labels: HostArray, weights: HostArray
) -> HostArray:
    """`totals` is [cluster, row], the sums of weight x distance, and is overwritten."""
    each = np.arange(len(labels))
    own = totals[labels, each]
    totals /= np.where(masses > 0, masses, 1)[:, None]
    totals[labels, each] = totals[masses == 0] = np.inf
    return _widths(own, masses[labels] - weights, totals.min(axis=0))


def _widths(own_total: HostArray, rest_of_cluster: HostArray, nearest: HostArray) -> HostArray:
    """A row that is alone in its cluster scores 0, and the rows of a lone cluster NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        own = own_total / rest_of_cluster
        larger = np.maximum(nearest, own)
        return np.where((rest_of_cluster > 0) & (larger > 0), (nearest - own) / larger, 0)
