"""One process's part of an iteration: its copy of the centres, its rows' labels and their sums.

A cluster's worker may lose all this at any time. So each state of the centres has a *stamp*, and a
task for another stamp than the worker's returns None, upon which the client starts it again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Block, Groups, GroupSearch, HostArray, Sums, center_dtype
from gpukm.data.local import LocalData
from gpukm.data.sample import host_weights, integer_masses
from gpukm.methods.centroid.groups import GroupTree
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.means import add_rows_of, batches, sums_of

HELD_LIMBS = 2  # for each value of the centres; sums with more take further passes
_SMALL_SUMS = 1 << 24  # bytes; so few are always held
HARTIGAN_CANDIDATES = 3
_SEARCHES = 6  # about so many are made from rows that stay in memory


@dataclass(frozen=True)
class Layout:
    """What stays the same from one iteration to the next."""

    objective: Objective
    tree: GroupTree
    group_of: HostArray  # for each centre
    probes: int
    heaviest: float  # of the weights
    n: int  # the rows of all the processes


class Assigned(NamedTuple):
    """The outcome of a pass."""

    cost: Fraction  # the weighted squared distances to the nearest centres that the rows met
    changed: HostArray  # the clusters that gained or lost a row, in ascending order
    masses: HostArray  # each cluster's weight in `integer_masses`


class Rule(NamedTuple):
    """How a pass labels the rows."""

    probes: int  # how many of its groups a row meets
    masses: HostArray | None = None  # the clusters' weights, for Hartigan's rule


class ProbedLabels:
    def __init__(self, layout: Layout, local: LocalData) -> None:
        self.local, self._layout = local, layout
        self.array = np.full(local.shape[0], -1, np.int32)
        self.stamp: int | None = None
        self._labelled_at: int | None = None  # the stamp that `array` is for
        self._assigned: Assigned | None = None  # likewise
        self._centers: HostArray | None = None
        self._groups = Groups.of(layout.group_of, len(layout.tree.centers))
        self._searches: dict[int, GroupSearch] = {}  # of resident blocks, by their first rows
        self._probes: HostArray | None = None
        self._held: tuple[slice, Sums] | None = None  # of streamed rows: some clusters' sums

    def needed_groups(self) -> HostArray:
        """One pass, which marks the groups that any of these rows probes."""
        needed = np.zeros(len(self._groups.offsets), bool)  # the last entry takes -1
        for _, _, _, probes in self._blocks():
            needed[probes] = True
        return needed[:-1]

    def share(self, stamp: int, centers: HostArray) -> None:
        """Takes all the centres, without a copy."""
        self.stamp, self._centers = stamp, centers

    def receive(self, after: int | None, stamp: int, indices: HostArray, values: HostArray) -> None:
        """Takes the centres that differ from those of the stamp `after`, or from none."""
        if self._centers is None:
            shape = self._layout.objective.k, self.local.shape[1]
            self._centers = np.zeros(shape, center_dtype(self.local.dtype))
        self._centers[indices] = values
        self.stamp = stamp if after is None or self.stamp in (after, stamp) else None

    def assign(self, stamp: int, rule: Rule) -> Assigned | None:
        """One pass. Streamed rows are summed as they go by."""
        if stamp != self.stamp:
            return None
        if stamp == self._labelled_at:  # Dask repeats a task whose result it has lost
            return self._assigned
        backend, layout, k = self.local.backend, self._layout, self._layout.objective.k
        centers, cost, changed = (
            backend.to_device(self._centers),
            Fraction(0),
            np.zeros(k + 1, bool),
        )
        masses = np.zeros(k, np.int64)
        self._held = None  # frees those before the next are made
        held = self._held_from(0) if self.local.resident is None else None
        count = 1 if rule.masses is None else HARTIGAN_CANDIDATES
        for block, span, search, probes in self._blocks():
            own = backend.to_device(probes[:, : rule.probes], np.int32)
            distances, nearest = map(
                backend.to_host, search.nearest(centers, self._groups, own, count)
            )
            cost += backend.total(backend.to_device(distances[:, 0]), block.weights)
            labels = nearest[:, 0]
            weights = integer_masses(host_weights(backend, block), layout.heaviest, layout.n)
            if rule.masses is not None:
                labels = _by_hartigan(distances, nearest, weights, rule.masses)
            np.add.at(masses, labels, weights)
            moved = np.flatnonzero(labels != self.array[span])
            changed[labels[moved]] = changed[self.array[span][moved]] = True
            self.array[span] = labels
            if held:
                add_rows_of(backend, block, labels, np.arange(k)[held[0]], held[1])
        self._held, self._labelled_at = held, stamp
        self._assigned = Assigned(cost, np.flatnonzero(changed[:k]).astype(np.int32), masses)
        return self._assigned

    def sums(self, stamp: int, batch: slice, clusters: HostArray) -> tuple[HostArray, Array] | None:
        """Of some clusters of one of the `batches`: those that are sent, and their limbs.

        A worker sends only those that it has rows of.
        """
        if stamp != self._labelled_at:
            return None
        local, objective = self.local, self._layout.objective
        backend = local.backend
        if local.resident is not None:
            edges = np.cumsum([len(block) for block in local.resident[:-1]], dtype=np.int64)
            blocks = zip(local.resident, np.split(self.array, edges), strict=True)
            limbs = sums_of(backend, objective, blocks, clusters, local.shape[1])
        else:
            span, sums = self._holding(batch)
            within = slice(batch.start - span.start, batch.stop - span.start)
            limbs = backend.to_host(sums.limbs[:, within])[:, clusters - batch.start]
        if not local.remote:
            return clusters, limbs
        limbs = backend.to_host(limbs)
        has_rows = limbs[:, :, -1].any(axis=0)
        return clusters[has_rows], limbs[:, has_rows]

    def blocks_at(self, stamp: int | None, centers: HostArray) -> Iterator[tuple[Block, HostArray]]:
        """One pass, with the labels that an iteration gives at these centres.

        `stamp` is theirs, if they have been sent.
        """
        self._held, backend = None, self.local.backend
        if stamp is not None and stamp == self._labelled_at:
            yield from ((block, self.array[span]) for block, span in self.local.blocks_and_spans())
            return
        on_backend = backend.to_device(centers)
        for block, _, search, probes in self._blocks():
            nearest = search.nearest(on_backend, self._groups, backend.to_device(probes, np.int32))
            yield block, backend.to_host(nearest[1])[:, 0]

    def drop_sums(self) -> None:
        self._held = None

    def _holding(self, batch: slice) -> tuple[slice, Sums]:
        """The held sums, after another pass if they are of other clusters."""
        if self._held is None or not self._held[0].start <= batch.start < self._held[0].stop:
            self._held = None
            span, sums = self._held_from(batch.start)
            clusters = np.arange(span.start, span.stop)
            for block, rows in self.local.blocks_and_spans():
                add_rows_of(self.local.backend, block, self.array[rows], clusters, sums)
            self._held = span, sums
        return self._held

    def _held_from(self, first: int) -> tuple[slice, Sums]:
        """Sums of zero for as many whole batches as may be held."""
        objective, d = self._layout.objective, self.local.shape[1]
        k, sum_format = objective.k, objective.sum_format
        most = max(HELD_LIMBS * k, _SMALL_SUMS // (8 * d)) // sum_format.limbs
        ends = [each.stop for each in batches(objective, d) if each.stop > first]
        end = max((each for each in ends if each <= first + most), default=ends[0])
        limbs = self.local.backend.zeros(sum_format.shape(end - first, d), np.int64)
        return slice(first, end), Sums(limbs, sum_format)

    def _blocks(self) -> Iterator[tuple[Block, slice, GroupSearch, HostArray]]:
        """One pass: each block with its place, its search and its rows' probes.

        The probes never change, so they are kept if there is room.
        """
        local, layout, backend = self.local, self._layout, self.local.backend
        n_groups, is_resident = len(layout.tree.centers), local.resident is not None
        shape = local.shape[0], min(layout.probes, n_groups)
        dtype = np.min_scalar_type(-n_groups - 1)
        fits = is_resident or shape[0] * shape[1] * dtype.itemsize <= local.spare_bytes
        known = self._probes
        found = np.empty(shape, dtype) if known is None and fits else None
        targets = shape[1] * layout.objective.k / n_groups * (_SEARCHES if is_resident else 1)
        for block, span in local.blocks_and_spans():
            search = self._searches.get(span.start) or backend.group_search(block.rows, targets)
            if is_resident:
                self._searches[span.start] = search
            if known is None:
                probes = backend.to_host(layout.tree.probes(backend, search, len(block), shape[1]))
                if found is not None:
                    found[span] = probes
            yield block, span, search, probes if known is None else known[span]
        self._probes = found if known is None else known


def _by_hartigan(
    distances: HostArray, nearest: HostArray, weights: HostArray, masses: HostArray
) -> HostArray:
    """The cluster in which each row would add the least cost, once the means have moved.

    A row of weight w at squared distance D from the mean of a cluster of weight W would add
    w D W / (W + w) by joining it. Its own cluster, taken to be the nearest, would lose
    w D W / (W - w) without it. So a row is no longer held by its own pull on a small cluster.
    """
    met = masses[nearest].astype(np.float64)
    others = met + weights[:, None]
    others[:, 0] = met[:, 0] - weights
    factors = np.divide(met, others, out=np.zeros_like(met), where=others > 0)
    keys = distances * np.where(nearest < 0, 1, factors)
    return nearest[np.arange(len(keys)), keys.argmin(axis=1)]
