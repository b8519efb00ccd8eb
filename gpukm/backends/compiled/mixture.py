"""Gaussian mixtures, by the compiled screen and sums."""

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from queue import LifoQueue
from typing import Any

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.protocol import Block, HostArray, Posterior

_COPIES_FRACTION = 1 / 12  # the fraction of the budget for the threads' copies of the sums
_RUN = 32  # rows; kRun in kernels/cpu/mixture/moments.h
_LONGEST_TASK = 3e8  # nanoseconds, for Ctrl-C's sake
_RESPONSIBILITY_BYTES = 48  # per responsibility: in a growing list, and in its sorted copy


def posterior(
    cpu: CompiledCpu, rows: HostArray, components: Components, table: HostArray | None = None
) -> Posterior:
    n, view, operands = len(rows), view_of(rows), _operands(cpu, components)
    found = Posterior(np.empty(n, np.int32), np.empty(n), np.empty(n))
    kernel = cpu.kernels.mixture.posterior
    cpu.map_tasks(
        lambda span: kernel(view, span, operands, *found, table), n, _nanoseconds(components)
    )
    return found


def responsibilities(cpu: CompiledCpu, rows: HostArray, components: Components) -> HostArray:
    table = np.zeros((len(rows), len(components.means)))
    posterior(cpu, rows, components, table)
    return table


def add_moments(
    cpu: CompiledCpu, block: Block, components: Components, moments: Moments
) -> HostArray:
    log_densities = np.empty(len(block))
    given = view_of(block.rows), packed(block.weights), _operands(cpu, components), log_densities
    kernel = partial(cpu.kernels.mixture.add_moments, *given)
    _add(cpu, kernel, len(block), _nanoseconds(components), moments)
    return log_densities


def add_labelled_moments(
    cpu: CompiledCpu,
    block: Block,
    labels: HostArray,
    responsibilities: HostArray | None,
    moments: Moments,
) -> None:
    given = (
        view_of(block.rows),
        packed(block.weights),
        packed(labels, np.int32),
        packed(responsibilities),
    )
    _add(cpu, partial(cpu.kernels.mixture.add_labelled_moments, *given), len(block), 0, moments)


def precision_factors(cpu: CompiledCpu, covariances: HostArray) -> HostArray:
    factors = np.empty(covariances.shape)
    kernel = partial(cpu.kernels.mixture.precision_factors, packed(covariances), factors)
    cpu.map_tasks(kernel, len(factors), 100 + 0.1 * covariances.shape[1] ** 3)
    return factors


def _operands(cpu: CompiledCpu, components: Components) -> Any:
    """The components as the kernels take them. `components` must outlive the result."""
    exact = components.means, components.factors, components.log_peaks
    return cpu.kernels.mixture.Components(int(components.shape), *exact, *components.screen)


def _nanoseconds(components: Components) -> float:
    """The estimated time to screen a row and evaluate it exactly in a few components."""
    return 50 + 0.03 * components.screen.panels.size + 0.5 * components.factors[0].size


def _add(
    cpu: CompiledCpu, kernel: Callable[..., None], n: int, nanoseconds: float, moments: Moments
) -> None:
    """Runs `kernel` in tasks. Each takes a free copy of the sums, or waits for one."""
    sum_bytes = moments.firsts.nbytes + moments.seconds.nbytes
    nanoseconds += 20 + 0.5 * moments.seconds[:, 0].size
    # A task touches every component's sums, so it needs enough rows to make that worthwhile.
    filled = min(_RUN * len(moments.centers), n // cpu.threads, int(_LONGEST_TASK / nanoseconds))
    task_rows = max(cpu.task_rows(n, nanoseconds), filled)
    copies = min(
        cpu.threads, -(-n // task_rows), 1 + int(_COPIES_FRACTION * cpu.budget) // sum_bytes
    )
    firsts, seconds = moments.firsts, moments.seconds
    others = [
        replace(moments, firsts=np.zeros_like(firsts), seconds=np.zeros_like(seconds))
        for _ in range(copies - 1)
    ]
    idle: LifoQueue[Any] = LifoQueue()
    for each in (*others, moments):
        arrays = each.centers, each.firsts, each.seconds
        idle.put(cpu.kernels.mixture.Moments(int(each.shape), *arrays, *astuple(each.format)))
    enough = cpu.span_rows(_RESPONSIBILITY_BYTES)

    def of_span(span: slice) -> None:
        own = idle.get()
        try:
            kernel(span, own, enough)
        finally:
            idle.put(own)

    cpu.map_spans(of_span, n, task_rows)
    for each in others:
        firsts += each.firsts
        seconds += each.seconds
