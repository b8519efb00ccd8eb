"""The search among groups of centres, by the compiled screens."""

import numpy as np

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.centering import centering_of, quantized
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Groups, GroupSearch, HostArray, Rows


class CompiledGroupSearch:
    """It keeps the rows' 8-bit copy from one search to the next."""

    def __init__(self, cpu: CompiledCpu, rows: Rows, targets: float) -> None:
        values, sparse = row_values(rows), not isinstance(rows, np.ndarray)
        screen = planning.tile_screen(values, rows.dtype, sparse, manhattan=False)
        centering = centering_of(cpu, rows, screen, targets)
        self._cpu, self._kernel = cpu, cpu.kernels_for(rows.dtype).nearest_in_groups
        self._rows = view_of(rows), centering, screen, quantized(cpu, rows, centering, screen)
        self._pair_nanoseconds = planning.row_nanoseconds(screen, values, 64) / 32

    def nearest(
        self, centers: HostArray, groups: Groups, probes: HostArray, count: int = 1
    ) -> tuple[HostArray, HostArray]:
        found = np.empty((len(probes), count)), np.empty((len(probes), count), np.int32)
        loop = self._cpu.map_tasks, self._pair_nanoseconds
        self._kernel(*loop, *self._rows, packed(centers), *groups, packed(probes), *found)
        return found


def group_search(cpu: CompiledCpu, rows: Rows, targets: float = 0) -> GroupSearch:
    return CompiledGroupSearch(cpu, rows, targets)
