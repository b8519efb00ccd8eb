"""Dense linear algebra in a fixed order of operations, as that of BLAS and LAPACK varies."""

import math
from functools import reduce

import numpy as np

from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans

_PARTIAL_SUMS = 16  # of a sum over the rows, whatever the number of threads
_LEAST_SUMMED = 2048  # rows in each
_RIDGE = 2.0**-40  # keeps a Gram matrix of nearly dependent columns positive definite
_NEGLIGIBLE = 2.0**-53  # in a matrix whose largest entry is about 1


def product(host: NumpyBackend, tall: HostArray, small: HostArray) -> HostArray:
    """tall @ small"""
    result, small = np.empty((len(tall), small.shape[1])), np.ascontiguousarray(small)

    def of_span(span: slice) -> None:
        result[span] = host.ordered_product(tall[span], small)

    host.map_spans(of_span, len(tall), host.span_rows(8 * sum(small.shape)))
    return result


def inner_products(host: NumpyBackend, a: HostArray, b: HostArray) -> HostArray:
    """a.T @ b"""
    parts = list(spans(len(a), max(-(-len(a) // _PARTIAL_SUMS), _LEAST_SUMMED)))

    def of_parts(span: slice) -> list[HostArray]:
        return [host.ordered_product(a[rows].T, b[rows]) for rows in parts[span]]

    return reduce(
        np.add, (each for some in host.map_spans(of_parts, len(parts), 1) for each in some)
    )


def orthonormal(host: NumpyBackend, block: HostArray) -> HostArray:
    """Columns with the same span, by Cholesky's QR. The second round mends the first's rounding."""
    for _ in range(2):
        gram = inner_products(host, block, block)
        gram[np.diag_indices_from(gram)] *= 1 + _RIDGE
        block = product(host, block, host.precision_factors(gram[None], math.inf)[0])
    return block


def unit_rows(rows: HostArray) -> HostArray:
    """Rows of zeros stay so."""
    lengths = np.sqrt(sum_in_order(np.square(rows)))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]


def nearest_orthogonal(host: NumpyBackend, matrix: HostArray) -> HostArray:
    """U @ V.T, where the matrix is U S V.T. Directions that it lacks are left out."""
    squares, right = symmetric_eigen(inner_products(host, matrix, matrix))
    kept = squares > _RIDGE * squares[-1]
    left = product(host, matrix, right[:, kept] / np.sqrt(squares[kept]))
    return product(host, left, right[:, kept].T)


def symmetric_eigen(matrix: HostArray) -> tuple[HostArray, HostArray]:
    """The eigenvalues in rising order, and the eigenvectors as columns."""
    exponent = math.frexp(np.abs(matrix).max())[1]
    diagonal, beside, vectors = _tridiagonal(np.ldexp(matrix + matrix.T, -exponent - 1))
    end = len(matrix) - 1
    while end > 0:
        start = end
        while start > 0 and abs(beside[start - 1]) > _NEGLIGIBLE:
            start -= 1
        if start == end:
            end -= 1
        else:
            _qr_step(diagonal, beside, vectors, start, end)
    order = np.argsort(diagonal, kind="stable")
    return np.ldexp(diagonal, exponent)[order], vectors[order].T


def _tridiagonal(matrix: HostArray) -> tuple[list[float], list[float], HostArray]:
    """By Householder's reflections: the diagonal, the entries beside it, and the basis as rows."""
    basis = np.eye(len(matrix))
    for step in range(1, len(matrix) - 1):
        normal, rest = matrix[step:, step - 1].copy(), matrix[step:, step:]
        if (length := math.sqrt(sum_in_order(np.square(normal)))) <= _NEGLIGIBLE:
            continue
        matrix[step, step - 1] = -math.copysign(length, normal[0])
        normal[0] -= matrix[step, step - 1]
        normal /= math.sqrt(sum_in_order(np.square(normal)))
        image = 2 * sum_in_order(rest * normal)
        change = np.outer(normal, image - sum_in_order(normal * image) * normal)
        rest -= change + change.T
        basis[step:] -= np.outer(2 * normal, sum_in_order(basis[step:].T * normal))
    return matrix.diagonal().tolist(), matrix.diagonal(-1).tolist(), basis


def _qr_step(d: list[float], e: list[float], basis: HostArray, start: int, end: int) -> None:
    """One implicit step with Wilkinson's shift, on diagonal d and off-diagonal e, in place."""
    half, square = (d[end - 1] - d[end]) / 2, e[end - 1] * e[end - 1]
    shift = d[end] - square / (half + math.copysign(math.sqrt(half * half + square), half))
    x, bulge = d[start] - shift, e[start]
    for i in range(start, end):
        length = math.sqrt(x * x + bulge * bulge)
        c, s = (x / length, bulge / length) if length else (1.0, 0.0)
        if i > start:
            e[i - 1] = length
        first, both, second = d[i], e[i], d[i + 1]
        d[i] = c * c * first + 2 * c * s * both + s * s * second
        d[i + 1] = s * s * first - 2 * c * s * both + c * c * second
        x = e[i] = c * s * (second - first) + (c * c - s * s) * both
        if i + 1 < end:
            bulge, e[i + 1] = s * e[i + 1], c * e[i + 1]
        upper, lower = basis[i], basis[i + 1]
        basis[i], basis[i + 1] = c * upper + s * lower, c * lower - s * upper
