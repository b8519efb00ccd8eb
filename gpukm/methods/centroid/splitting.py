"""Growing centres by splitting clusters in two, as Linde, Buzo and Gray (1980) do.

All the groups of a level grow together, so a round is one search however many groups there are.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpukm.backends.protocol import Backend, Block, Groups, GroupSearch, HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.sample import dense_rows, highest, host_weights
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.means import batches, means, sums_of

_STEP = 1 / 16  # of the way to a row: the halves then take few rows from other clusters
_WORTH_SPLITTING = 0.7  # of the mean need
_LEAST_GROWTH = 1 / 8  # in a round, so that a few very costly clusters do not hold up the rest
_MOST_ROUNDS = 64
_EVENING_ROUNDS = 8
_UNEVEN = 2


class Splitter:
    """Centres for a sample, each of whose rows meets only those of its own group.

    It starts with one centre for each group. `groups` is each centre's group.
    """

    _labels: HostArray  # of the sample's rows
    _costs: HostArray  # their squared distances to their centres

    def __init__(
        self,
        backend: Backend,
        sample: Block,
        search: GroupSearch,
        objective: Objective,
        group_centers: HostArray,
        own_groups: HostArray,
    ) -> None:
        self._backend, self._sample, self._search = backend, sample, search
        self._objective, self._weights = objective, host_weights(backend, sample)
        self._n_groups = len(group_centers)
        self._probes = backend.to_device(own_groups.reshape(-1, 1))
        self.centers, self.groups = group_centers.copy(), np.arange(self._n_groups, dtype=np.int32)
        self.ancestors: HostArray = self.groups  # any numbers, which the halves inherit
        self.iterate()

    def grow(self, k: int, key: int, by_cost: bool, on_round: Callable[[int], object]) -> None:
        """Splits the costliest or the heaviest clusters, until there are k or none can be split."""
        stalls = 0
        for number in range(_MOST_ROUNDS):
            before, labels, costs = len(self.centers), self._labels, self._weights * self._costs
            shares = costs if by_cost else self._weights * (costs > 0)
            needs = np.bincount(labels, shares, before) * (np.bincount(labels) > 1)
            mean = np.cumsum(needs)[-1] / before  # `sum` does not promise an order
            worth = int(np.count_nonzero(needs >= _WORTH_SPLITTING * mean))
            count = min(max(worth, int(_LEAST_GROWTH * before) + 1), k - before)
            if count <= 0 or not len(chosen := highest(needs, count)):
                return
            self._split(chosen, shares / uniform(key, np.arange(len(labels)), [number]))
            self.iterate()
            on_round(len(self.centers))
            # A split can fail by rounding, and another direction may succeed.
            if (stalls := stalls + 1 if len(self.centers) <= before else 0) > 2:
                return

    def even_out(self, key: int) -> None:
        """Splits the clusters of over twice the mean weight, in place of the lightest ones.

        In many columns the centre of a dense core is the nearest to rows from all around, and
        Lloyd's iteration only draws it further in. So only the centres that are split move.
        """
        for number in range(_EVENING_ROUNDS):
            self._assign()
            k, shares = len(self.centers), self._weights * (self._costs > 0)
            masses = np.bincount(self._labels, shares, k)
            heavy = highest(masses * (masses > _UNEVEN * np.cumsum(masses)[-1] / k), k // 2)
            if not len(heavy):
                return
            self._recenter(np.sort(heavy))
            chances = uniform(key, np.arange(len(shares)), [number])
            self._split(heavy, shares / chances)
            # The first of each group of the level above stays, for that group's rows.
            masses[heavy] = masses[np.unique(self.groups, return_index=True)[1]] = np.inf
            lightest = np.argsort(masses, kind="stable")[: len(heavy)]
            lightest = np.where(np.isinf(masses[lightest]), k + np.arange(len(heavy)), lightest)
            self._keep(np.delete(np.arange(len(self.centers)), lightest))

    def iterate(self) -> None:
        """One of Lloyd's iterations, and the rows' costs at the new centres."""
        self._assign()
        self._recenter(np.arange(len(self.centers)))
        given = map(self._backend.to_device, (self.centers, self._labels))
        self._costs = self._backend.to_host(self._backend.costs(self._sample.rows, *given))

    def _assign(self) -> None:
        """A centre that gets no row is dropped."""
        backend, groups = self._backend, Groups.of(self.groups, self._n_groups)
        found = self._search.nearest(backend.to_device(self.centers), groups, self._probes)
        self._costs, labels = (backend.to_host(each)[:, 0] for each in found)
        is_used = np.bincount(labels, minlength=len(self.centers)) > 0
        if not is_used.all():
            self._keep(is_used)
            labels = (np.cumsum(is_used, dtype=np.int32) - 1)[labels]
        self._labels = labels

    def _recenter(self, clusters: HostArray) -> None:
        backend, d = self._backend, self.centers.shape[1]
        objective, blocks = (
            replace(self._objective, k=len(clusters)),
            [(self._sample, self._labels)],
        )
        for some in (clusters[span] for span in batches(objective, d)):
            limbs = sums_of(backend, objective, blocks, some, d)
            self.centers[some] = means(backend, objective, limbs, self.centers[some])

    def _split(self, chosen: HostArray, keys: HostArray) -> None:
        """Each chosen centre becomes two: a small step towards its row of highest key, and away.

        That cuts the cluster through its mean. A centre on the row itself would, in many columns,
        be farther from every other row than the mean is.
        """
        drawn = _best_of_each(self._labels, keys, len(self.centers))[chosen]
        steps, old = dense_rows(self._backend, self._sample.rows, drawn), self.centers[chosen]
        steps *= _STEP
        steps -= _STEP * old
        self.centers = np.concatenate([self.centers, old + steps])
        largest = np.finfo(old.dtype).max
        self.centers[chosen] = np.clip(old - steps, -largest, largest)
        self.groups = np.append(self.groups, self.groups[chosen])
        self.ancestors = np.append(self.ancestors, self.ancestors[chosen])

    def _keep(self, kept: HostArray) -> None:
        self.centers, self.groups = self.centers[kept], self.groups[kept]
        self.ancestors = self.ancestors[kept]


def _best_of_each(labels: HostArray, keys: HostArray, k: int) -> HostArray:
    """For each of k clusters, its first row with the highest key; -1 if none is positive."""
    best, rows = np.zeros(k), np.full(k, -1)
    np.maximum.at(best, labels, keys)
    winners = np.flatnonzero((keys == best[labels]) & (keys > 0))
    clusters, firsts = np.unique(labels[winners], return_index=True)
    rows[clusters] = winners[firsts]
    return rows
