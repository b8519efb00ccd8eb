"""The searches of k-means++'s batches, on a backend that keeps nothing from one to the next."""

from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, HostArray, Pairs, PairSearch, Rows


class PlainPairSearch:
    """A `PairSearch` by the backend's `pairs_within`."""

    def __init__(self, backend: Any, manhattan: bool) -> None:
        self._backend, self._manhattan = backend, manhattan

    def keep(self, rows: Rows | None, searched_centers: int = 0) -> None:
        self._rows = rows

    def find(
        self, centers: Array, limits: HostArray, batch: Rows, batch_limits: HostArray, most: int
    ) -> tuple[Pairs, Pairs] | None:
        backend, manhattan, n = self._backend, self._manhattan, len(limits)
        within, room = backend.pairs_within, backend.batch_bytes
        # If a copy of the dense kept rows fits too, one search lists both kinds of pair.
        if 2 * getattr(self._rows, "nbytes", room) < room:
            rows = backend.concatenate([self._rows, batch])
            both = within(rows, centers, np.append(limits, batch_limits), manhattan, most)
            return both and (_among(both, both.rows < n, 0), _among(both, both.rows >= n, n))
        of_kept = within(self._rows, centers, limits, manhattan, most)
        of_batch = of_kept and within(batch, centers, batch_limits, manhattan, most)
        return of_batch and (of_kept, of_batch)


def pair_search(backend: Any, manhattan: bool) -> PairSearch:
    return PlainPairSearch(backend, manhattan)


def _among(pairs: Pairs, is_kept: HostArray, first_row: int) -> Pairs:
    offsets = np.flatnonzero(is_kept).searchsorted(pairs.offsets)
    return Pairs(offsets, pairs.rows[is_kept] - first_row, pairs.distances[is_kept])
