"""The mean silhouettes of a sample of the rows, each measured against the whole clusters.

Within the sample alone, a small cluster would have too few rows to give a mean distance.
"""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukm.backends.protocol import Block, HostArray, OnProgress, PairMetric
from gpukm.backends.randomness import uniform
from gpukm.data.cosine import is_nonzero
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import SampleIndices, host_weights
from gpukm.scoring import silhouette
from gpukm.scoring.labelling import Clusterings, LabelRows, pieces, pieces_of, positions_of
from gpukm.scoring.pair_totals import PairTotals
from gpukm.scoring.spreads import Spreads

# Past _ALL_ROWS rows, a large cluster is represented by a sample of at least _LEAST_MEMBERS.
_ALL_ROWS, _LEAST_MEMBERS = 50_000, 512
# A cluster's workers add their totals in any order. Distances of float32's 24 bits nearly always
# add up exactly in float64, and the silhouettes are rounded to float32 for when they do not.
_DROPPED_BITS = 53 - 24


def mean_silhouettes(
    data: Dataset,
    indices: SampleIndices,
    labellers: Mapping[int, LabelRows],
    metric: PairMetric,
    key: int,
    on_progress: OnProgress,
) -> dict[int, float]:
    """For each k. The distances are computed once for all the fits."""
    fits, thinning = Clusterings(labellers), None
    if data.shape[0] > _ALL_ROWS:
        thinning = _Thinning(_rates(data, fits), indices.positions, key).weights
    totals = PairTotals(fits, metric, _DROPPED_BITS, thinning)
    widths = silhouette.from_pairs(data, totals, indices.positions, on_progress).astype(np.float32)
    return {k: _mean(own, _shares(indices)) for k, own in zip(labellers, widths.T, strict=True)}


class CosineSample:
    """A sample of unit rows. A row of zeros has no weight in a cosine fit, and has none here."""

    def __init__(self, units: Dataset, indices: SampleIndices) -> None:
        self._backend, self._positions = units.backend, indices.positions
        self._rows = units.gather(indices).rows
        self._shares = _shares(indices) * is_nonzero(units.backend, self._rows)
        self._weights = np.ones(len(self._shares))
        if units.weights is not None:
            self._weights = units.weights[indices.positions]

    def mean_silhouette(self, label: LabelRows, spreads: Spreads) -> float:
        backend, widths = self._backend, np.empty(len(self._shares))
        for piece in pieces_of(backend, Block(self._rows)):
            labels = backend.to_host(label(backend, piece.rows, self._positions[piece.span]))
            widths[piece.span] = silhouette.from_spreads(
                backend, piece.rows, labels, self._weights[piece.span], spreads, are_units=True
            )
        return _mean(widths, self._shares)


def _shares(indices: SampleIndices) -> HostArray:
    return np.ones(len(indices.positions)) if indices.weights is None else indices.weights


def _mean(widths: HostArray, shares: HostArray) -> float:
    return math.fsum(widths * shares) / (math.fsum(shares) or math.nan)


@dataclass(frozen=True)
class _Thinning:
    """The rows that represent the clusters. They are drawn by position, whatever the blocks."""

    rates: HostArray  # per cluster: a row's probability / its weight
    sampled: HostArray  # the positions of the rows that are scored, which are always kept
    key: int

    def weights(self, own: HostArray, clusters: HostArray, positions: HostArray) -> HostArray:
        """weight / probability for a row that is drawn, and 0 for the others."""
        chances = np.minimum(np.ldexp(1.0, np.frexp(own * self.rates[clusters].max(axis=1))[1]), 1)
        chances[np.isin(positions, self.sampled)] = 1
        return np.where(uniform(self.key, positions) < chances, own / chances, 0)


def _rates(data: Dataset, fits: Clusterings) -> HostArray:
    masses = data.parts.reduce(partial(_masses, fits), operator.add)
    ks = np.diff(fits.starts)
    # Probabilities are rounded up to powers of two, to keep the totals exact. So ask for half.
    wanted = np.maximum(_ALL_ROWS // (2 * ks), _LEAST_MEMBERS).repeat(ks)
    return np.asarray(wanted / np.where(masses > 0, masses, 1))


def _masses(fits: Clusterings, local: LocalData) -> HostArray:
    """Each cluster's weight."""
    backend, masses = local.backend, np.zeros(fits.starts[-1])
    for block in pieces(local, len(fits.labellers)):
        clusters = fits.clusters(backend, block.rows, positions_of(block))
        np.add.at(masses, clusters, host_weights(backend, block)[:, None])
    return masses
