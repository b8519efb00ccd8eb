"""Which cluster each row is in. Nothing here keeps another array with a value for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import uniform
from gpukm.backends.spans import spans
from gpukm.models.sizes import cluster_sizes
from gpukm.sources.dropped import DroppedRows

_SPAN_ROWS = 1 << 16
_SAMPLE_ROWS, _SAMPLE_VALUES = (256, 8000), 1 << 20


class Sample(NamedTuple):
    """Some rows, with the weights that make them stand for all."""

    positions: HostArray  # ascending
    labels: HostArray
    weights: HostArray
    rows: Any = None  # dense or CSR, once they have been read


@dataclass(frozen=True)
class Membership:
    """There are k + 1 *groups*: the clusters, and then the noise. A dropped row weighs 0."""

    labels: HostArray
    k: int
    weights: HostArray | None
    dropped: DroppedRows

    @cached_property
    def sizes(self) -> HostArray:
        return cluster_sizes(self.labels, self.k)

    @property
    def noise(self) -> int:
        return int(self.dropped.n_kept - self.sizes.sum())

    @property
    def shares(self) -> HostArray:
        return self.sizes / max(self.dropped.n_kept, 1)

    @cached_property
    def masses(self) -> HostArray:
        """Each group's weight."""
        if self.weights is None:
            return np.append(self.sizes, self.noise).astype(np.float64)
        masses = np.zeros(self.k + 1)
        for _, groups, weights in self._spans():
            np.add.at(masses, groups, weights)
        return masses

    def totals(self, means: HostArray) -> HostArray:
        """Each group's weighted sums, from what `Model._group_means` gives."""
        masses, dropped = self.masses.copy(), self.dropped.positions
        masses[-1] += len(dropped) if self.weights is None else self.weights[dropped].sum()
        return np.nan_to_num(means) * masses[:, None]

    def within(self, start: int, stop: int) -> tuple[HostArray, HostArray]:
        """The groups and the weights of a range of rows."""
        labels = self.labels[start:stop].astype(np.intp)
        weights = np.ones(len(labels)) if self.weights is None else self.weights[start:stop].copy()
        weights[self.dropped.within(start, stop).positions] = 0
        return np.where(labels < 0, self.k, labels), weights

    def sample(self, row_values: int) -> Sample:
        """Half is drawn evenly, and half is divided among the groups, so that small ones show."""
        size = np.clip(_SAMPLE_VALUES // max(row_values, 1), *_SAMPLE_ROWS)
        counts, rates = np.append(self.sizes, self.noise), np.ones(self.k + 1)
        if counts.sum() > size:
            equal_parts = size / 2 / np.count_nonzero(counts) / counts.clip(min=1)
            rates = equal_parts.clip(size / 2 / counts.sum(), 1)
        found = []
        for start, groups, weights in self._spans():
            positions = np.arange(start, start + len(groups))
            drawn = (uniform(0, positions) < rates[groups]) & (weights > 0)
            found.append((positions[drawn], weights[drawn] / rates[groups[drawn]]))
        positions, weights = map(np.concatenate, zip(*found, strict=True))
        return Sample(positions, self.labels[positions], weights)

    def _spans(self) -> Iterator[tuple[int, HostArray, HostArray]]:
        for span in spans(len(self.labels), _SPAN_ROWS):
            yield span.start, *self.within(span.start, span.stop)
