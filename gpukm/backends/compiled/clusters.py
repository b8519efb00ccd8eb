"""Centres from integer sums."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu
from gpukm.backends.compiled.sums import as_arguments
from gpukm.backends.numpy.clusters import NumpyClusters


class CompiledClusters(NumpyClusters):
    _cpu: CompiledCpu

    def recenter(self) -> None:
        limbs, sum_format = self.sums
        kernel = self._cpu.kernels_for(self.centers.dtype).recenter
        nanoseconds = 30 + 0.5 * sum_format.limbs * self.centers.shape[1]
        given = *as_arguments(self.sums), self._spherical, self.centers, self._center_shifts
        if kernel(self._cpu.map_tasks, nanoseconds, *given):
            self.end_iteration(np.flatnonzero(~limbs[:, :, -1].any(axis=0)))
        else:
            self.end_iteration(self._empty[:0])

    def _total_shift(self) -> float:
        return float(self._cpu.kernels.ordered_total(self._center_shifts))
