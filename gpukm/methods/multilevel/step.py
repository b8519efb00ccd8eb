"""The steps of Lloyd's loop in which a row meets only the centres of its nearest groups."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import numpy as np

from gpukm.backends.numpy.clusters import HostClusters
from gpukm.backends.protocol import Clusters, HostArray, Stopping
from gpukm.methods.centroid.step import LloydStep
from gpukm.methods.multilevel.exchange import Exchange, Lost
from gpukm.methods.multilevel.labels import Assigned, Rule
from gpukm.run.state import FitState

_MOST_ATTEMPTS = 10


class ProbedStep(LloydStep):
    """A row's groups never change, so it meets the same centres each time, and the cost can only
    fall. An iteration that finds it lower by at most `least_gain` of it moves no centre.

    The centres move in the start's own array, unless `keeps_start`.
    """

    def __init__(self, exchange: Exchange, least_gain: float, keeps_start: bool) -> None:
        self.data, self.backend, self._exchange = exchange.data, exchange.data.backend, exchange
        self._least_gain, self._keeps_start = least_gain, keeps_start

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        self._centers = start.centers.copy() if self._keeps_start else start.centers
        self._arrays = dict(start.arrays)
        self._moved: HostArray | None = None  # since they were last sent; None stands for all
        return _Centers(self._centers, stopping, self._iterate)  # type: ignore[return-value]

    def assign(self, clusters: Clusters) -> None:
        """Left to `recenter`, which must be able to repeat it if a worker is lost meanwhile."""

    def state_arrays(self) -> Mapping[str, HostArray]:
        return dict(self._arrays)

    @property
    def has_settled(self) -> bool:
        """Whether the last pass labelled the rows by the centres as they are now."""
        return self._moved is not None and not len(self._moved)

    def _rule(self) -> Rule:
        return Rule(self._exchange.layout.probes)

    def _goes_on(self, assigned: Assigned) -> bool:
        """Takes note of a pass, and says whether the centres are to move."""
        cost, before = float(assigned.cost), self._arrays.get("cost", [math.inf])[0]
        self._arrays = {"cost": np.array([cost]), "empty": np.flatnonzero(assigned.masses == 0)}
        return not self._least_gain or before - cost > self._least_gain * cost

    def _iterate(self, shifts: HostArray) -> None:
        """Moves the centres, and writes each one's squared shift."""
        backend, moved = self.backend, [np.zeros(0, np.int32)]
        for clusters, centers in self._new_centers():
            pairs = centers, self._centers[clusters], np.arange(len(clusters), dtype=np.int32)
            shifts[clusters] = backend.to_host(backend.costs(*map(backend.to_device, pairs)))
            self._centers[clusters] = centers
            moved.append(clusters)
        self._moved = np.concatenate(moved)

    def _new_centers(self) -> Iterable[tuple[HostArray, HostArray]]:
        """On a cluster all are found before any moves, as a lost worker needs the old ones."""
        exchange, rule, before = self._exchange, self._rule(), self._arrays
        for _ in range(_MOST_ATTEMPTS):
            with suppress(Lost):
                exchange.send(self._centers, self._moved)
                assigned = exchange.assign(rule)
                if not self._goes_on(assigned):
                    exchange.drop_sums()
                    return ()
                changed = np.arange(len(self._centers)) if self._moved is None else assigned.changed
                found = exchange.means(self._centers, changed)
                return found if self.data.local is not None else list(found)
            self._moved, self._arrays = None, before
        raise ConnectionError(
            f"a Dask worker lost its centres {_MOST_ATTEMPTS} times in one iteration, as one does "
            "that restarts or spills for lack of memory: give the workers more, or set a lower "
            "memory_limit"
        )


class HartiganStep(ProbedStep):
    """The first iteration clusters each group alone. The others follow Hartigan's rule, which
    moves rows that Lloyd's would leave, but all at once, so that the cost might rise."""

    def _rule(self) -> Rule:
        masses = self._arrays.get("masses")
        return Rule(1 if masses is None else self._exchange.layout.probes, masses)

    def _goes_on(self, assigned: Assigned) -> bool:
        self._arrays = {"masses": assigned.masses}
        return True


class _Centers(HostClusters):
    """`Clusters` without sums, and without a copy of the centres. An empty one stays put."""

    def __init__(
        self, centers: HostArray, stopping: Stopping, iterate: Callable[[HostArray], None]
    ) -> None:
        super().__init__(centers[:, :0], stopping)
        self.centers, self._iterate = centers, iterate

    def recenter(self) -> None:
        self._iterate(self._center_shifts)
        self.end_iteration(self._empty)
