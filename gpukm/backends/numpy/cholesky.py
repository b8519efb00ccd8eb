"""Cholesky factorisation in a fixed order of operations, as LAPACK's depends on the build."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray

LEAST_PIVOT = 2.0**-48  # relative to its diagonal entry; a smaller pivot is only rounding error


def precision_factors(cpu: Cpu, covariances: HostArray) -> HostArray:
    """For each d x d covariance L @ L.T, the upper triangular inverse of L.T; NaN if singular.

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
    factors[~np.isfinite(factors).all(axis=(1, 2))] = np.nan
    return factors
