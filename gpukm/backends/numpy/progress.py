"""Centres that move on the host, and the decision to stop. kernels/recenter.cu is the twin."""

import numpy as np

from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import HostArray, Status, Stopping


class HostClusters:
    """`Clusters`, but for where the new centres come from."""

    def __init__(self, centers: HostArray, stopping: Stopping) -> None:
        self.centers = centers.copy()
        self._stopping = stopping
        self._center_shifts = np.zeros(len(centers))
        self._empty: HostArray = np.zeros(0, np.intp)
        self._iteration = 0
        self._unreported: list[float] = []
        self._converged = self._stopped = False

    def move(self, clusters: HostArray | slice, targets: HostArray) -> None:
        step = self.centers[clusters].astype(np.float64)
        self.centers[clusters] = targets
        step -= self.centers[clusters]
        self._center_shifts[clusters] = ordered_sum(np.square(step, out=step))

    def end_iteration(self, empty: HostArray) -> None:
        """With `empty` clusters, it ends only at their `refill`."""
        self._empty = empty
        if len(empty):
            return
        shift = self._total_shift()
        self._center_shifts[:] = 0
        self._unreported.append(shift)
        self._iteration += 1
        self._converged = shift <= self._stopping.shift
        self._stopped = self._converged or self._iteration >= self._stopping.max_iter

    def _total_shift(self) -> float:
        return float(ordered_sum(self._center_shifts[None])[0])

    def empty(self) -> HostArray:
        return self._empty

    def refill(self, clusters: HostArray, rows: HostArray) -> None:
        self.move(clusters, rows)
        self.end_iteration(self._empty[:0])

    def status(self) -> Status:
        shifts, self._unreported = self._unreported, []
        return Status(shifts, self._converged, self._stopped, bool(len(self._empty)))
