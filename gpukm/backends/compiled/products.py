"""Matrix products in a fixed order, by kernels/cpu/spectral/. numpy/products.py describes them."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.numpy.graphs.graph import Graph
from gpukm.backends.protocol import HostArray


def ordered_product(cpu: CompiledCpu, a: HostArray, b: HostArray) -> HostArray:
    total, is_transposed = np.empty((len(a), b.shape[1])), a.flags.f_contiguous
    cpu.kernels.ordered_product(
        packed(a.T if is_transposed else a), is_transposed, packed(b), total
    )
    return total


def chebyshev_step(
    cpu: CompiledCpu,
    matrix: Graph,
    block: HostArray,
    previous: HostArray,
    scale: float,
    shift: float,
) -> None:
    cpu.kernels.chebyshev_step(cpu.map_tasks, *matrix[:3], block, previous, scale, shift)
