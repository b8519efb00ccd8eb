"""Distances from candidate medoids to rows, in strips that are cached while memory lasts."""

from collections.abc import Iterator

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.methods.medoids.distances import PrecomputedDistances, RowDistances

# A sweep takes a strip's best swap first, so the size affects the result and must be fixed.
_STRIP_VALUES = 1 << 21
_MOST_STRIP_ROWS = 256


class DistanceTable:
    """Distances from the rows in `candidates` to those in `counted`, whose costs make the loss.

    A candidate is identified by its index in `candidates`. `weights` are the counted rows'.
    """

    def __init__(
        self,
        pairwise: RowDistances,
        candidates: HostArray,
        counted: HostArray,
        weights: HostArray | None,
        budget: int = 0,
    ) -> None:
        self.pairwise, self.candidates = pairwise, candidates
        self.counted, self.weights = counted, weights
        self._width = max(len(counted), pairwise.d)
        self._strip_rows = min(max(_STRIP_VALUES // self._width, 1), _MOST_STRIP_ROWS)
        self._selected = pairwise.select(counted)
        strip_bytes = pairwise.dtype.itemsize * len(counted) * self._strip_rows
        self._room = 0 if isinstance(pairwise, PrecomputedDistances) else budget // strip_bytes
        self._kept: dict[int, HostArray] = {}  # the first strips, and the latest of the others

    def strips(self) -> Iterator[HostArray]:
        """The indices of each strip's candidates."""
        for span in spans(len(self.candidates), self._strip_rows):
            yield np.arange(span.start, span.stop)

    def chunks(self, places: HostArray) -> Iterator[HostArray]:
        """Read-only tables [candidate, counted row], for ascending candidates of one strip."""
        index, offsets = int(places[0]) // self._strip_rows, places % self._strip_rows
        for span in self.pairwise.chunks(len(places), self._width):
            if self._room > 0:
                strip = self._strip(index)
                yield strip[span] if len(places) == len(strip) else strip[offsets[span]]
            else:
                yield self.pairwise.between(self.candidates[places[span]], self._selected)

    def totals(self, ceilings: HostArray | None = None) -> HostArray:
        """Each candidate's weighted sum of distances, each capped at its row's ceiling."""
        parts = []
        for places in self.strips():
            for costs in self.chunks(places):
                if ceilings is not None:
                    costs = np.minimum(costs, ceilings)
                parts.append(self.weighted(costs).sum(axis=1))
        return np.concatenate(parts)

    def weighted(self, costs: HostArray) -> HostArray:
        """The counted rows' costs times their weights, as float64."""
        return costs.astype(np.float64) if self.weights is None else costs * self.weights

    def _strip(self, index: int) -> HostArray:
        if index not in self._kept:
            if len(self._kept) == self._room:
                self._kept.popitem()
            self._kept[index] = self._compute(index)
        return self._kept[index]

    def _compute(self, index: int) -> HostArray:
        pairwise, size = self.pairwise, self._strip_rows
        span = slice(index * size, (index + 1) * size)
        candidates, above = self.candidates[span], 0
        strip = np.empty((len(candidates), len(self.counted)), pairwise.dtype)
        if pairwise.symmetric and len(self.candidates) == len(self.counted) == pairwise.n:
            # By symmetry, the part left of the diagonal is in the earlier strips.
            while above < index and above in self._kept:
                strip[:, above * size : (above + 1) * size] = self._kept[above][:, span].T
                above += 1
        rest = self._selected[above * size :] if above else self._selected
        for part in pairwise.chunks(len(candidates), self._width):
            strip[part, above * size :] = pairwise.between(candidates[part], rest)
        return strip
