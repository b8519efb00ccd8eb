"""The few centres for each row over which the transport problem is solved."""

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.transport import Arcs, quotas_at, to_beat
from gpukm.backends.protocol import HostArray
from gpukm.methods.balanced.crowds import Crowds
from gpukm.methods.balanced.search import ArcSearch


class Candidates:
    """Each row's cheapest centres at its last search. The rows of crowds are kept apart.

    A row's *floor* is a lower bound on its cost + price at all the other centres.
    """

    def __init__(
        self,
        host: NumpyBackend,
        search: ArcSearch,
        crowds: HostArray,
        prices: HostArray,
        count: int,
    ) -> None:
        self._host, self._search = host, search
        self._prices, self._count = prices, min(count, len(prices))
        self._crowds = Crowds(search, crowds, prices) if crowds.max() >= 0 else None
        self._rows = np.arange(len(crowds), dtype=np.int32)
        if self._crowds:
            self._rows = self._rows[crowds < 0]
        self._costs, self._centers = search.cheapest(self._rows, prices, self._count)
        self._floors = host.map_arrays(self._floors_of, self._costs, self._centers)

    def _floors_of(self, costs: HostArray, centers: HostArray) -> HostArray:
        return np.asarray(costs[:, -1] + self._prices.take(centers[:, -1]))

    def _without_crowds(self, own: Arcs) -> Arcs:
        return own.at(self._rows) if self._crowds else own

    def cheapest(self) -> HostArray:
        """Each row's cheapest centre."""
        labels = np.empty(len(self._search.positions), np.int32)
        labels[self._rows] = self._centers[:, 0]
        if self._crowds:
            rows, centers, _ = self._crowds.cheapest()
            labels[rows] = centers
        return labels

    def arcs(self, own: Arcs, *others: Arcs) -> Arcs:
        """All the arcs for the solver: each row's `own`, the candidates, and the `others`."""
        listed = listed_arcs(self._host, self._rows, self._costs, self._centers)
        dealt = [self._crowds.arcs(own)] if self._crowds else []
        return Arcs.joined(self._host, own, listed, *dealt, *others)

    def excess(self, own: Arcs, size_min: int, size_max: int) -> int:
        """How many rows would break the size limits, if each but the crowds' took its cheapest."""
        prices, alone, k = self._prices, self._without_crowds(own), len(self._prices)

        def sizes_in(span: slice) -> HostArray:
            now, cheapest = alone.centers[span], self._centers[span, 0]
            threshold = to_beat(alone.costs[span], prices.take(now))
            moves = self._costs[span, 0] + prices.take(cheapest) < threshold
            return np.bincount(cheapest[moves], minlength=k) - np.bincount(now[moves], minlength=k)

        changes = self._host.map_spans(sizes_in, len(self._rows), self._host.span_rows(64))
        sizes = sum(changes, np.bincount(own.centers, minlength=k))
        surplus = sizes - quotas_at(prices, sizes, size_min, size_max)
        return int(max(surplus.clip(min=0).sum(), -surplus.clip(max=0).sum()))

    def better_than(self, own: Arcs, prices: HostArray) -> Arcs:
        """For each row that would leave its `own` arc at these prices, its cheapest arc.

        A row is searched again only if its floor allows that an unlisted centre is cheaper.
        """
        self._floors += (prices - self._prices).min()
        self._prices, host, alone = prices, self._host, self._without_crowds(own)
        thresholds = host.map_arrays(
            lambda costs, centers: to_beat(costs, prices.take(centers)), alone.costs, alone.centers
        )
        if self._count < len(prices):
            self._search_again(np.flatnonzero(self._floors < thresholds))

        def is_beaten(costs: HostArray, centers: HostArray, limits: HostArray) -> HostArray:
            beats, result = (
                costs + prices.take(centers) < limits[:, None],
                np.zeros(len(costs), bool),
            )
            result[np.flatnonzero(beats) // self._count] = True
            return result

        # Huge prices can round the costs away, so the listed centres are checked too.
        places = np.flatnonzero(host.map_arrays(is_beaten, self._costs, self._centers, thresholds))
        best = places, (self._costs[places] + prices[self._centers[places]]).argmin(axis=1)
        better = Arcs(self._rows[places], self._centers[best], self._costs[best])
        if not self._crowds:
            return better
        better = Arcs.joined(host, better, self._crowds.better_than(own, prices))
        return better.at(np.argsort(better.rows, kind="stable"))

    def _search_again(self, places: HostArray) -> None:
        costs, centers = self._search.cheapest(self._rows[places], self._prices, self._count)

        def keep(span: slice) -> None:
            self._costs[places[span]], self._centers[places[span]] = costs[span], centers[span]
            self._floors[places[span]] = self._floors_of(costs[span], centers[span])

        self._host.map_spans(keep, len(places), self._host.span_rows(64 * self._count))


def listed_arcs(host: NumpyBackend, rows: HostArray, costs: HostArray, centers: HostArray) -> Arcs:
    """From each row to each of its listed centres."""
    count = costs.shape[1]
    repeated = host.map_arrays(lambda some: some.repeat(count).reshape(-1, count), rows)
    return Arcs(repeated.ravel(), centers.ravel(), costs.ravel())
