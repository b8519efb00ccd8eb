"""Cholesky factorisation in a fixed order of operations, as LAPACK's depends on the build."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans

LEAST_PIVOT = 2.0**-48  # relative to its diagonal entry; a smaller pivot is only rounding error
_CACHED_VALUES = 1 << 15


def precision_factors(cpu: Cpu, covariances: HostArray, largest: float) -> HostArray:
    """For each d x d covariance L @ L.T, the upper triangular inverse of L.T.

    It is all NaN if the covariance is singular, or if an entry would be above `largest` in size.

    It is Gaussian elimination on [covariance | identity]. The left half's upper triangle and the
    right half's lower one share an array, whose diagonal is the left's until it is the pivot.
    """
    work, d = np.triu(covariances), covariances.shape[-1]
    with np.errstate(all="ignore"):
        for step in range(d):
            pivots = work[:, step, step]
            usable = pivots > LEAST_PIVOT * covariances[:, step, step]
            roots = np.sqrt(np.where(usable, pivots, np.nan))
            work[:, step, step] = 1
            work[:, step] /= roots[:, None]
            row = work[:, step, None]
            multiples = work[:, step, step + 1 :, None]
            work[:, step + 1 :, : step + 1] -= multiples * row[..., : step + 1]
            work[:, step + 1 :, step + 1 :] -= np.triu(multiples * row[..., step + 1 :])
    factors = np.ascontiguousarray(np.tril(work).transpose(0, 2, 1))
    factors[~(np.abs(factors) <= largest).all(axis=(1, 2))] = np.nan
    return factors


def times_transpose(cpu: Cpu, factors: HostArray) -> HostArray:
    """F @ F.T for each finite d x d matrix F, added up in the order of its columns."""
    d, total = factors.shape[-1], np.empty(factors.shape)
    columns = np.moveaxis(factors, -1, 0).copy()
    for rows in spans(d, 1 + _CACHED_VALUES * d // factors.size):
        left = slice(rows.stop)  # the rest follows by symmetry
        strip = np.zeros(total[..., rows, left].shape)
        for column in columns[columns[..., rows].reshape(d, -1).any(axis=1).argmax() :]:
            strip += column[..., rows, None] * column[..., None, left]
        total[..., rows, left], total[..., left, rows] = strip, strip.swapaxes(-1, -2)
    return total
