"""float64 matrix products whose sums have a fixed order, which BLAS's and SciPy's have not."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.graphs.graph import Graph, sums_by
from gpukm.backends.protocol import HostArray

BLOCK_COLUMNS = 8  # `chebyshev_step` takes a multiple of so many


def ordered_product(cpu: Cpu, a: HostArray, b: HostArray) -> HostArray:
    """a @ b on the calling thread, added up in the order of b's rows."""
    total = np.zeros((len(a), b.shape[1]))
    for column, row in zip(a.T, b, strict=True):
        total += column[:, None] * row
    return total


def chebyshev_step(
    cpu: Cpu, matrix: Graph, block: HostArray, previous: HostArray, scale: float, shift: float
) -> None:
    """previous = scale * (matrix @ block) + shift * block - previous, in place.

    Each row's terms are added in the order of its links.
    """
    cpu.check_cancelled()
    sources = matrix.sources
    for column, out in zip(block.T, previous.T, strict=True):
        product = sums_by(sources, matrix.weights * column[matrix.neighbors], matrix.n)
        out[:] = scale * product + shift * column - out
