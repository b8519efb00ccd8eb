"""What passes between the client and the processes that have the rows, in an iteration."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, HostArray
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.means import batches, means
from gpukm.methods.multilevel.labels import Assigned, Layout, ProbedLabels, Rule

_MESSAGE_BYTES = 1 << 23  # of centres for one worker; they pass through Dask's scheduler

SomeSums = tuple[HostArray, Array]  # ascending clusters, and their limbs


class Lost(Exception):
    """A worker no longer has the iteration's centres."""


class Exchange:
    """The client's side of the processes' `ProbedLabels`.

    A worker is sent only the centres that have moved and that its rows probe, and returns sums
    only for the clusters that have changed and that it has rows of.
    """

    def __init__(self, data: Dataset, layout: Layout) -> None:
        self.data, self.layout = data, layout
        self.labels = data.parts.map(partial(ProbedLabels, layout))
        self.stamp = 0
        self._needed: list[HostArray] | None = None  # for each worker, a mark for each group

    def send(self, centers: HostArray, moved: HostArray | None) -> None:
        """`moved` are the centres that differ from the last ones sent; None for all."""
        if self.data.local is not None:
            self.stamp += 1
            self.labels.each([partial(ProbedLabels.share, stamp=self.stamp, centers=centers)])
            return
        self._needed = self._needed or self.labels.each(repeat(ProbedLabels.needed_groups))
        after = None if moved is None else self.stamp
        moved = np.arange(len(centers)) if moved is None else moved
        for span in spans(max(len(moved), 1), max(_MESSAGE_BYTES // centers[0].nbytes, 1)):
            self.stamp += 1
            groups = self.layout.group_of[moved[span]]
            wanted = (moved[span][needed[groups]] for needed in self._needed)
            receive = partial(ProbedLabels.receive, after=after, stamp=self.stamp)
            self.labels.each(partial(receive, indices=own, values=centers[own]) for own in wanted)
            after = self.stamp

    def assign(self, rule: Rule) -> Assigned:
        return self._ask(partial(ProbedLabels.assign, rule=rule), _both_assigned)

    def means(
        self, centers: HostArray, changed: HostArray
    ) -> Iterator[tuple[HostArray, HostArray]]:
        """Those `changed` clusters that have rows, with their new centres, a batch at a time."""
        backend, objective = self.data.backend, self.layout.objective
        for batch in batches(objective, centers.shape[1]):
            clusters = changed[slice(*np.searchsorted(changed, [batch.start, batch.stop]))]
            if len(clusters):
                task = partial(ProbedLabels.sums, batch=batch, clusters=clusters)
                clusters, limbs = self._ask(task, _both_sums)
            if len(clusters):
                yield clusters, means(backend, objective, limbs, centers[clusters])
        self.drop_sums()

    def drop_sums(self) -> None:
        self.labels.each(repeat(ProbedLabels.drop_sums))

    def _ask(self, task: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        answer = self.labels.reduce(partial(task, stamp=self.stamp), partial(_unless_lost, merge))
        if answer is None:
            raise Lost
        return answer


def _unless_lost(merge: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    return None if one is None or other is None else merge(one, other)


def _both_assigned(one: Assigned, other: Assigned) -> Assigned:
    changed = np.union1d(one.changed, other.changed)
    return Assigned(one.cost + other.cost, changed, one.masses + other.masses)


def _both_sums(one: SomeSums, other: SomeSums) -> SomeSums:
    clusters = np.union1d(one[0], other[0])
    limbs = np.zeros((len(one[1]), len(clusters), one[1].shape[2]), np.int64)
    for own, sums in (one, other):
        limbs[:, np.searchsorted(clusters, own)] += sums
    return clusters, limbs
