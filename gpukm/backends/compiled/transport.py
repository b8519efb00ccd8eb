"""The cheapest assignment under size limits, by the compiled solver."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.compiled.library import extension
from gpukm.backends.numpy.transport import Arcs
from gpukm.backends.protocol import HostArray

_SECONDS = 0.02  # per call of the solver; Ctrl-C is noticed between calls


def transport(
    cpu: CompiledCpu, arcs: Arcs, n: int, prices: HostArray, size_min: int, size_max: int
) -> tuple[HostArray, HostArray]:
    chosen, prices = np.empty(n, np.uint32), prices.copy()
    arrays = [packed(array) for array in arcs]  # the solver reads them for as long as it lives
    solver = extension.Transport(cpu.map_tasks, *arrays, chosen, prices, size_min, size_max)
    while not solver.run(_SECONDS):
        cpu.check_cancelled()
    return chosen, prices
