"""The lowest eigenvectors of a graph's Laplacian, by Chebyshev-filtered subspace iteration.

The Laplacian is L = I - M, where M = D^-½ A D^-½, and its eigenvalues lie from 0 to 2. A block of
vectors is multiplied by a polynomial in L that is at most 1 in size on the unwanted eigenvalues and
grows fastest below them. The best vectors of the block's span then give the next polynomial.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.graph import Graph
from gpukm.backends.numpy.products import BLOCK_COLUMNS
from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import uniform
from gpukm.methods.graph.dense import inner_products, orthonormal, product, symmetric_eigen
from gpukm.neighbors.core import OnStage

_MOST_GAIN = 1e5  # of one filter; Cholesky's QR squares it, and must still tell the columns apart
_MOST_ERROR = 1e-3  # the sine of an eigenvector's angle to the block
_ROUNDING = 1e-11  # a residual that is as good as none
_MARGIN = 0.02  # the least gap between the wanted eigenvalues and the damped ones, relatively
_MOST_FALL = 16  # of the damped interval's lower end in a round; a low end needs a high degree
_NARROWEST = 1e-5  # damped interval
_LANCZOS_STEPS = 12
_LEAST_BUDGET = 5000  # products; two more for each node are several times what a chain needs
_DENSE = 1 / 16  # with more of the pairs linked, the order of the rows hardly matters
_WEAK = 2.0**-20  # of the largest degree


def block_width(wanted: int) -> int:
    """The further vectors widen the gap to the damped eigenvalues, which sets the speed."""
    return -(-(wanted + max(4, wanted // 5)) // BLOCK_COLUMNS) * BLOCK_COLUMNS


def lowest_eigenvectors(
    host: NumpyBackend, links: csr_array, wanted: int, key: int, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    """The `wanted` lowest eigenvalues, and their n x `wanted` vectors. Every node needs a link."""
    graph = Graph.of(links)
    roots = np.sqrt(graph.degrees)
    matrix = graph._replace(
        weights=graph.weights / (roots.repeat(np.diff(graph.offsets)) * roots.take(graph.neighbors))
    )
    if graph.n <= 2 * block_width(wanted):
        laplacian = np.eye(graph.n)
        laplacian[matrix.sources, matrix.neighbors] -= matrix.weights
        values, vectors = symmetric_eigen(laplacian)
    else:
        values, vectors = _subspace_iteration(host, matrix, wanted, key, on_stage)
    # A node of tiny degree has entries so small that the error hides them. Its neighbours' do not.
    if (is_weak := graph.degrees < _WEAK * graph.degrees.max()).any():
        block = np.pad(vectors, [(0, 0), (0, -vectors.shape[1] % BLOCK_COLUMNS)])
        means = _affine(host, matrix, np.ascontiguousarray(block), 1, 0)
        vectors[is_weak] = means[is_weak, : vectors.shape[1]]
    return values[:wanted], np.ascontiguousarray(vectors[:, :wanted])


def _subspace_iteration(
    host: NumpyBackend, matrix: Graph, wanted: int, key: int, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    block = uniform(key, np.arange(matrix.n)[:, None], np.arange(block_width(wanted))) - 0.5
    top, budget, low = _upper_bound(host, matrix, block[:, 0]), _LEAST_BUDGET + 2 * matrix.n, 0.0
    order, places, nearby = _renumbered_for_cache(matrix)
    for number in count(1):
        values, block, residuals = _ritz_pairs(host, matrix, block)
        last = values[wanted - 1]
        edge = max(values[-1], last + _MARGIN * max(min(last, top - last), 0))
        if (residuals <= _MOST_ERROR * (edge - values) + _ROUNDING)[:wanted].all():
            break
        if budget <= 0:
            warnings.warn(
                f"the graph nearly falls into more than {wanted} pieces, so its eigenvectors did "
                "not settle, and the clusters may be any of those: strengthen its weakest links, "
                "as a lower gamma or more neighbours do",
                RuntimeWarning,
                stacklevel=7,  # the caller of gpukm.fit
            )
            break
        low = max(edge, low / _MOST_FALL)
        half = max(top - low, _NARROWEST) / 2
        degree = _degree(1 + low / half, budget)
        on_progress = partial(on_stage, f"eigenvectors, round {number}")
        block, budget = block[order], budget - degree
        block = _filtered(host, nearby, block, low, half, degree, on_progress)[places]
    return values, block


def _renumbered_for_cache(matrix: Graph) -> tuple[HostArray, HostArray, Graph]:
    """An order in which neighbours are near, each node's place in it, and the matrix in that order.

    Each row keeps the order of its links, so the order of the rows changes no bit of a product.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    if len(matrix.weights) > _DENSE * matrix.n**2:
        return np.arange(matrix.n), np.arange(matrix.n), matrix
    links = csr_array((matrix.weights, matrix.neighbors, matrix.offsets), (matrix.n, matrix.n))
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    places, links = np.argsort(order).astype(np.int32), links[order]
    offsets = links.indptr.astype(np.int64)
    return order, places, Graph(offsets, places[links.indices], links.data, matrix.degrees[order])


def _affine(
    host: NumpyBackend, matrix: Graph, block: HostArray, scale: float, shift: float
) -> HostArray:
    """scale * (M @ block) + shift * block"""
    host.chebyshev_step(matrix, block, result := np.zeros(block.shape), scale, shift)
    return result


def _ritz_pairs(
    host: NumpyBackend, matrix: Graph, block: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """The best eigenvalues and vectors within the block's span, and their residuals' lengths."""
    block = orthonormal(host, block)
    values, rotation = symmetric_eigen(
        inner_products(host, block, _affine(host, matrix, block, -1, 1))
    )
    block = product(host, block, rotation)
    residuals = block * values
    host.chebyshev_step(matrix, block, residuals, -1, 1)
    squares = inner_products(host, np.ones((matrix.n, 1)), np.square(residuals, out=residuals))
    return values, block, np.sqrt(squares[0])


def _degree(at_zero: float, most: int) -> int:
    """The highest at which Chebyshev's polynomial is within the allowed gain at this point."""
    degree, value, previous = 1, at_zero, 1.0
    while degree < most and (following := 2 * at_zero * value - previous) <= _MOST_GAIN:
        degree, value, previous = degree + 1, following, value
    return degree


def _filtered(
    host: NumpyBackend,
    matrix: Graph,
    block: HostArray,
    low: float,
    half: float,
    degree: int,
    on_progress: Callable[[float], None],
) -> HostArray:
    """T(Y) @ block, where Y = (low + half - L) / half maps the damped eigenvalues to -1 to 1."""
    scale, shift = 1 / half, (low + half - 1) / half
    block, previous = _affine(host, matrix, block, scale, shift), block
    for step in range(1, degree):
        on_progress(step / degree)
        host.chebyshev_step(matrix, block, previous, 2 * scale, 2 * shift)
        block, previous = previous, block
    return block


def _upper_bound(host: NumpyBackend, matrix: Graph, start: HostArray) -> float:
    """Of L's eigenvalues: Lanczos's largest, plus the length of its last residual.

    A wide kernel has nearly all of them just above 1, where a filter up to 2 would part nothing.
    """
    basis, block = np.empty((0, matrix.n)), np.zeros((matrix.n, BLOCK_COLUMNS))
    vector, length = start, math.sqrt(sum_in_order(np.square(start)))
    projected = np.zeros((_LANCZOS_STEPS, _LANCZOS_STEPS))
    while len(basis) < _LANCZOS_STEPS and length > _NARROWEST:
        block[:, 0] = vector / length
        basis, vector = np.vstack([basis, block[:, 0]]), _affine(host, matrix, block, -1, 1)[:, 0]
        for index in [*range(len(basis))] * 2:  # the second time removes the first's rounding
            projected[index, len(basis) - 1] += (along := sum_in_order(basis[index] * vector))
            vector = vector - along * basis[index]
        length = math.sqrt(sum_in_order(np.square(vector)))
    return min(symmetric_eigen(projected + np.triu(projected, 1).T)[0][-1] + length, 2.0)
