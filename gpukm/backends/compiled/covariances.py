"""A mixture's covariances and their factors, once an iteration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.mixture.screen import GROUP, zero_groups
from gpukm.backends.protocol import HostArray


def bound_moments(cpu: CompiledCpu, moments: Moments, firsts: Any, seconds: Any) -> Any:
    """`moments` with these sums, as the kernels take them. The arrays must outlive the result."""
    format = vars(moments.format).values()
    return cpu.kernels.mixture.Moments(
        int(moments.shape), moments.centers, firsts, seconds, *format
    )


def as_floats(cpu: CompiledCpu, limbs: HostArray, limb_bits: int) -> HostArray:
    floats = np.empty(limbs.shape[1:])
    kernel = partial(cpu.kernels.mixture.as_floats, packed(limbs), limb_bits, floats)
    cpu.map_tasks(kernel, floats.size, 2 * len(limbs))
    return floats


def covariance_matrices(
    cpu: CompiledCpu, moments: Moments, counts: HostArray, shifts: HostArray
) -> HostArray:
    k, d = shifts.shape
    matrices, firsts, seconds = np.empty((k, d, d)), moments.firsts, moments.seconds
    given = bound_moments(cpu, moments, firsts, seconds), packed(counts), packed(shifts)
    _map_blocks(cpu, partial(cpu.kernels.mixture.covariance_matrices, *given, matrices), k, d, 5)
    return matrices


def precision_factors(cpu: CompiledCpu, covariances: HostArray, largest: float) -> HostArray:
    factors, d = np.empty(covariances.shape), covariances.shape[1]
    kernel = partial(cpu.kernels.mixture.precision_factors, packed(covariances), largest, factors)
    cpu.map_tasks(kernel, len(factors), 100 + d * d * (5 + 0.03 * d))
    return factors


def times_transpose(cpu: CompiledCpu, factors: HostArray) -> HostArray:
    products, (k, d, _) = np.empty(factors.shape), factors.shape
    kernel = partial(cpu.kernels.mixture.times_transpose, packed(factors), products)
    _map_blocks(cpu, kernel, k, d, 3 + 0.02 * d)
    return products


def full_panels(
    cpu: CompiledCpu, centred: HostArray, factors: HostArray, scales: HostArray
) -> tuple[HostArray, HostArray]:
    k, d = centred.shape
    panels, squares = zero_groups(k, d * (d + 3) // 2), np.empty((k, d))
    kernel = partial(cpu.kernels.mixture.full_panels, centred, factors, scales, panels, squares)
    _map_blocks(cpu, kernel, len(panels), d, 2 * GROUP)
    return panels, np.sqrt(squares.sum(axis=1))


def _map_blocks(
    cpu: CompiledCpu, kernel: Callable[[slice], None], count: int, d: int, entry_nanoseconds: float
) -> None:
    """Runs `kernel` on spans of the blocks of rows of `count` d x d matrices."""
    blocks = -(-d // cpu.kernels.mixture.BLOCK_ROWS)
    cpu.map_tasks(kernel, count * blocks, entry_nanoseconds * d * d / blocks)
