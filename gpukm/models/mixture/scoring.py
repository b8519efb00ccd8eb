"""Scoring rows under a fitted mixture: their labels, responsibilities and log-densities."""

from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.elementary import log, sum_in_order
from gpukm.backends.protocol import Array, Backend, Block, HostArray
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights
from gpukm.data.local import LocalData
from gpukm.data.parts import LABELS, Parts, add_pairs
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session
from gpukm.data.stats import checked_extent
from gpukm.models.columns import check_columns
from gpukm.models.labelling import check_room_for

ROW_BYTES = 48  # a row's label, probability and log-density, and the terms of their total
_VALUES = np.zeros(0)  # as `like`, it asks for a result of one float64 for each row
_LOG_MOST_COMPONENTS = 32.0


class Likelihood(NamedTuple):
    mean: float  # the weighted mean of the rows' log-densities
    weight: float  # the rows' total weight

    def bic(self, n_parameters: int) -> float:
        return -2 * self.mean * self.weight + n_parameters * float(log(self.weight))

    def aic(self, n_parameters: int) -> float:
        return -2 * self.mean * self.weight + 2 * n_parameters


def log_volume(preprocessing: Preprocessing | None) -> float:
    """Σ log(divisor): a row's log-density in X's units is that of the scaled row minus this."""
    divisors = None if preprocessing is None else preprocessing.divisors
    return 0.0 if divisors is None else float(sum_in_order(log(divisors)))


def _upper_bound(components: Components) -> float:
    """An upper bound on any log-density: the highest component's peak, plus at least log(k)."""
    return float(components.log_peaks.max()) + _LOG_MOST_COMPONENTS


def total_below_bound(
    backend: Backend, components: Components, log_densities: Array, weights: Array | None
) -> Fraction:
    """Σ weight x (upper bound - log-density).

    `backend.total` is exact but takes no negative term, so it cannot add the log-densities
    themselves. `mean_log_density` recovers their mean from this sum.
    """
    gaps = backend.zeros(log_densities.shape, np.float64) - (
        log_densities - _upper_bound(components)
    )
    return backend.total(gaps, weights)


def mean_log_density(components: Components, total: Fraction, weight: Fraction) -> float:
    return float(Fraction(_upper_bound(components)) - total / weight)


def labels_and_likelihood(
    data: Dataset, components: Components, weight: Fraction
) -> tuple[Parts[Array], Likelihood]:
    """Takes one pass over rows that are already validated. `weight` is their total weight."""
    on_device = data.session is not None and data.session.on_device
    both = data.parts.map(partial(_labels_and_total, components, on_device))
    total = both.reduce(lambda each: each[1], Fraction.__add__)
    likelihood = Likelihood(mean_log_density(components, total, weight), float(weight))
    return both.map(lambda each: each[0]), likelihood


def _labels_and_total(
    components: Components, on_device: bool, local: LocalData
) -> tuple[Array, Fraction]:
    backend, total, shape = local.backend, Fraction(0), local.shape[:1]
    labels = backend.zeros(shape, np.int32) if on_device else np.empty(shape, np.int32)
    for block, span in local.blocks_and_spans():
        found = backend.posterior(block.rows, components)
        labels[span] = found.labels if on_device else backend.to_host(found.labels)
        total += total_below_bound(backend, components, found.log_densities, block.weights)
    return labels, total


@dataclass(frozen=True)
class Scorer:
    """Scores new rows. It holds only the parameters, so it is cheap to send to Dask workers."""

    components: Components
    columns: tuple[str, ...] | None = None
    log_volume: float = 0.0

    def labels(self, session: Session) -> Any:
        return self._by_row(session, "labels", LABELS)

    def probabilities(self, session: Session) -> Any:
        """The responsibility of each row's likeliest component."""
        return self._by_row(session, "probabilities", _VALUES)

    def log_densities(self, session: Session) -> Any:
        return self._by_row(session, "log_densities", _VALUES)

    def responsibilities(self, session: Session) -> Any:
        like = np.zeros((0, len(self.components.means)))
        data = self._load(session, row_bytes=8 * like.shape[1])
        check_room_for(data, like, "pass fewer rows at a time", "probabilities")
        return session.output_rows(data.map_rows(self._responsibilities, like=like), like)

    def likelihood(self, session: Session, sample_weight: Any) -> Likelihood:
        weights = checked_weights(sample_weight, session.source.shape[0])
        if (dropped := session.dropped) is not None:
            weights = np.ones(dropped.n) if weights is None else weights
            weights[dropped.positions] = 0
        total, weight = self._load(session, weights).reduce_blocks(
            self._total_and_weight, add_pairs
        )
        if not weight:
            raise ValueError("every row of non-zero weight has a missing value, so none is scored")
        mean = mean_log_density(self.components, total, weight)
        return Likelihood(mean - self.log_volume, float(weight))

    def _load(
        self, session: Session, weights: HostArray | None = None, row_bytes: int = 0
    ) -> Dataset:
        check_columns(session.source, self.components.means.shape[1], self.columns)
        if session.source.stored is not None:
            raise ValueError("a mixture cannot take sparse X: pass X.toarray()")
        fixed_bytes = 8 * (self.components.means.nbytes + self.components.factors.nbytes)
        return Dataset.load(
            session, MemoryNeeds(fixed_bytes, ROW_BYTES + row_bytes, rereads=False), weights
        )

    def _by_row(self, session: Session, name: str, like: HostArray) -> Any:
        values = self._load(session).map_rows(partial(self._posterior, name), like=like)
        return session.output_rows(values, like)

    def _posterior(self, name: str, local: LocalData, block: Block) -> Array:
        checked_extent(local, block)
        values = getattr(local.backend.posterior(block.rows, self.components), name)
        return values - self.log_volume if name == "log_densities" else values

    def _responsibilities(self, local: LocalData, block: Block) -> Array:
        checked_extent(local, block)
        return local.backend.responsibilities(block.rows, self.components)

    def _total_and_weight(self, local: LocalData, block: Block) -> tuple[Fraction, Fraction]:
        backend = local.backend
        checked_extent(local, block)
        log_densities = backend.posterior(block.rows, self.components).log_densities
        weight = Fraction(len(block)) if block.weights is None else backend.total(block.weights)
        return total_below_bound(backend, self.components, log_densities, block.weights), weight
