"""Merging clusters along a graph's links. kernels/cpu/graphs/linked_merges.h is the twin.

`links` are int32 [link, end], between n rows. None is a loop or given twice, and they connect all
the rows.
"""

import heapq

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import HostArray, Linkage, OnProgress
from gpukm.backends.spans import spans

_MERGES_PER_REPORT = 256

_Entry = tuple[float, int]  # of two linked clusters: their cost, and the first link between them


def spanning_links(_: Cpu, n: int, links: HostArray) -> HostArray:
    """Kruskal's algorithm: a mask of the links that join rows which no earlier ones connect."""
    parents, chosen = list(range(n)), np.zeros(len(links), bool)
    for link, ends in enumerate(links.tolist()):
        one, other = (_root(parents, end) for end in ends)
        chosen[link], parents[other] = one != other, one
    return chosen


def linked_merges(
    cpu: Cpu, n: int, links: HostArray, values: HostArray, linkage: Linkage, on_progress: OnProgress
) -> tuple[HostArray, HostArray]:
    """Merges the cheapest pair of linked clusters, n - 1 times. A tie goes to the first link.

    Returns the int32 index of the first link between each merge's clusters, and its cost.

    `values` are float64: the n x d rows if the linkage `compares_means`, and else each link's
    distance. Then a merged cluster keeps its parts' costs, but where both parts, of sizes a and
    b, were linked to a third cluster at the costs x and y, it gets

        AVERAGE   (a·x + b·y) / (a + b)
        WEIGHTED  (x + y) / 2
        COMPLETE  max(x, y)
    """
    clusters = _LinkedClusters(cpu, n, links, values, linkage)
    made, costs = np.empty(n - 1, np.int32), np.empty(n - 1)
    for span in spans(n - 1, _MERGES_PER_REPORT):
        for merge in range(span.start, span.stop):
            costs[merge], made[merge] = clusters.merge_cheapest()
        cpu.check_cancelled()
        on_progress(span.stop / (n - 1))
    return made, costs


def _root(parents: list[int], member: int) -> int:
    while (parent := parents[member]) != member:
        parents[member] = parents[parent]
        member = parents[parent]
    return member


class _Means:
    """Clusters as `cluster_means` keeps them, with its G and its WARD. CENTROID is G / (a·b)².

    MEDIAN is CENTROID, except that a merged cluster's size and sum are halved. So every size stays
    1, and the mean is the midpoint of the parts' means.
    """

    def __init__(self, cpu: Cpu, rows: HostArray, linkage: Linkage) -> None:
        self._rows, self._linkage, self._sums = rows, linkage, np.zeros(rows.shape)
        self._sizes, self._firsts = np.ones(len(rows)), np.arange(len(rows))
        self._span_pairs = cpu.span_rows(48 * rows.shape[1])

    def costs(self, ones: HostArray, others: HostArray) -> HostArray:
        costs = np.empty(len(ones))
        for span in spans(len(ones), self._span_pairs):
            one, other = ones[span], others[span]
            a, b = self._sizes[one, None], self._sizes[other, None]
            steps = a * b * (self._rows[self._firsts[one]] - self._rows[self._firsts[other]])
            steps += b * self._sums[one] - a * self._sums[other]
            gaps, is_ward = ordered_sum(np.square(steps))[:, None], self._linkage == Linkage.WARD
            costs[span, None] = 2 * gaps / (a * b * (a + b)) if is_ward else gaps / np.square(a * b)
        return costs

    def merge(self, kept: int, absorbed: int) -> None:
        sizes, sums, firsts = self._sizes, self._sums, self._firsts
        lower, higher = sorted((kept, absorbed), key=firsts.item)
        share = 0.5 if self._linkage == Linkage.MEDIAN else 1
        step = self._rows[firsts[higher]] - self._rows[firsts[lower]]
        sums[kept] = share * ((sums[lower] + sums[higher]) + sizes[higher] * step)
        sizes[kept], firsts[kept] = share * (sizes[lower] + sizes[higher]), firsts[lower]


class _LinkedClusters:
    """A merged cluster goes by the number of the part with more links, as the others must move.

    A merge moves its mean, so all its links get new costs. But equal rows merge first, at no cost
    and without moving, so those wait until the last such merge: else a large flat region of an
    image would take quadratic time.
    """

    def __init__(
        self, cpu: Cpu, n: int, links: HostArray, values: HostArray, linkage: Linkage
    ) -> None:
        self._linkage, self._links = linkage, links
        self._means = _Means(cpu, values, linkage) if linkage.compares_means else None
        self._parents, self._sizes, self._among_copies = list(range(n)), [1.0] * n, True
        costs = values if self._means is None else self._means.costs(*links.T)
        self._heap: list[_Entry] = list(zip(costs.tolist(), range(len(links)), strict=True))
        self._linked: list[dict[int, _Entry]] = [{} for _ in range(n)]
        for (one, other), entry in zip(links.tolist(), self._heap, strict=True):
            self._linked[one][other] = self._linked[other][one] = entry
        heapq.heapify(self._heap)

    def merge_cheapest(self) -> _Entry:
        if self._among_copies and self._cheapest()[0] > 0:
            self._among_copies = False
            for cluster in range(len(self._linked)):
                self._update_costs(cluster)
        linked, sizes, cheapest = self._linked, self._sizes, self._cheapest()
        absorbed, kept = sorted(self._ends(cheapest), key=lambda cluster: len(linked[cluster]))
        del linked[kept][absorbed], linked[absorbed][kept]
        while linked[absorbed]:
            other, entry = linked[absorbed].popitem()
            del linked[other][absorbed]
            if own := linked[kept].get(other):
                cost = self._joined(sizes[kept], own[0], sizes[absorbed], entry[0])
                heapq.heappush(self._heap, entry := (cost, min(own[1], entry[1])))
            linked[kept][other] = linked[other][kept] = entry
        self._parents[absorbed], sizes[kept] = kept, sizes[kept] + sizes[absorbed]
        if self._means is not None:
            self._means.merge(kept, absorbed)
        if not self._among_copies:
            self._update_costs(kept)
        return cheapest

    def _cheapest(self) -> _Entry:
        """The heap keeps the entries that were replaced, until they come up or grow too many."""
        if len(self._heap) > 2 * len(self._links):
            self._heap = sorted({entry for each in self._linked for entry in each.values()})
        while True:
            one, other = self._ends(self._heap[0])
            if self._linked[one].get(other) == self._heap[0]:
                return self._heap[0]
            heapq.heappop(self._heap)

    def _ends(self, entry: _Entry) -> list[int]:
        return [_root(self._parents, row) for row in self._links[entry[1]].tolist()]

    def _joined(self, a: float, x: float, b: float, y: float) -> float:
        if self._linkage == Linkage.AVERAGE:
            return (a * x + b * y) / (a + b)
        return (x + y) / 2 if self._linkage == Linkage.WEIGHTED else max(x, y)

    def _update_costs(self, cluster: int) -> None:
        if self._means is None or not (own := self._linked[cluster]):
            return
        costs = self._means.costs(np.full(len(own), cluster), np.array(list(own)))
        for (other, (old, link)), cost in zip(own.items(), costs.tolist(), strict=True):
            if cost != old:
                own[other] = self._linked[other][cluster] = cost, link
                heapq.heappush(self._heap, own[other])
