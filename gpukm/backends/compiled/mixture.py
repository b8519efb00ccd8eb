"""Gaussian mixtures, by the compiled screen and sums."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np

from gpukm.backends.compiled.covariances import bound_moments, full_panels
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.mixture.screen import GROUP, Shape
from gpukm.backends.protocol import Block, HostArray, Posterior
from gpukm.backends.spans import spans

_COPIES_FRACTION = 1 / 12  # of the budget, for the threads' copies of the sums
_RUN = 32  # rows; kRun in kernels/cpu/mixture/moments.h
_TILE_ROWS = 64  # kMostTileRows in kernels/cpu/mixture/expectation.h
_LONGEST_TASK = 3e8  # nanoseconds, for Ctrl-C's sake
_RESPONSIBILITY_BYTES = 48  # in a table and in lists, generously
_ENTRY_NANOSECONDS = 0.4  # to add a row to one second moment
# From this many columns, a triangle of second moments is too large for each thread to have a copy.
_WIDE_COLUMNS = 128
_WIDE_BATCH_ROWS = 8192


def posterior(
    cpu: CompiledCpu, rows: HostArray, components: Components, table: HostArray | None = None
) -> Posterior:
    n, view, operands = len(rows), view_of(rows), _operands(cpu, components)
    found = Posterior(np.empty(n, np.int32), np.empty(n), np.empty(n))
    kernel, nanoseconds = cpu.kernels.mixture.posterior, _nanoseconds(components)
    # A tile of rows reads every factor, so a task should be no smaller.
    task_rows = _task_rows(cpu, n, nanoseconds, _TILE_ROWS)
    cpu.map_spans(lambda span: kernel(view, span, operands, *found, table), n, task_rows)
    return found


def responsibilities(cpu: CompiledCpu, rows: HostArray, components: Components) -> HostArray:
    table = np.zeros((len(rows), len(components.means)))
    posterior(cpu, rows, components, table)
    return table


def add_moments(
    cpu: CompiledCpu, block: Block, components: Components, moments: Moments
) -> HostArray:
    log_densities, k = np.empty(len(block)), len(components.means)
    if not _is_wide(moments):
        operands = _operands(cpu, components)
        given = view_of(block.rows), packed(block.weights), operands, log_densities
        kernel = partial(cpu.kernels.mixture.add_moments, *given)
        _add_by_rows(cpu, kernel, len(block), _nanoseconds(components), moments)
        return log_densities
    most_rows = cpu.threads * cpu.span_rows(k * _RESPONSIBILITY_BYTES, 1 << 24)
    for batch in spans(len(block), min(_WIDE_BATCH_ROWS, most_rows)):
        table = np.zeros((batch.stop - batch.start, k))
        log_densities[batch] = posterior(cpu, block.rows[batch], components, table).log_densities
        labels, rows = np.nonzero(table.T)
        _add_by_entries(cpu, block, batch, rows, labels, table[rows, labels], moments)
    return log_densities


def add_labelled_moments(
    cpu: CompiledCpu,
    block: Block,
    labels: HostArray,
    responsibilities: HostArray | None,
    moments: Moments,
) -> None:
    if not _is_wide(moments):
        pairs = None, packed(labels, np.int32), packed(responsibilities)
        given = view_of(block.rows), packed(block.weights), *pairs, slice(None)
        kernel = partial(cpu.kernels.mixture.add_given_moments, *given)
        _add_by_rows(cpu, kernel, len(block), 0, moments)
        return
    for batch in spans(len(block), _WIDE_BATCH_ROWS):
        rows = np.argsort(labels[batch], kind="stable")
        values = None if responsibilities is None else responsibilities[batch][rows]
        _add_by_entries(cpu, block, batch, rows, labels[batch][rows], values, moments)


def _is_wide(moments: Moments) -> bool:
    return moments.shape != Shape.DIAGONAL and moments.centers.shape[1] >= _WIDE_COLUMNS


def _operands(cpu: CompiledCpu, components: Components) -> Any:
    """The components as the kernels take them. `components` must outlive the result."""
    exact = components.means, components.factors, components.log_peaks
    screen = components.screen_by(partial(full_panels, cpu))
    return cpu.kernels.mixture.Components(int(components.shape), *exact, *screen)


def _nanoseconds(components: Components) -> float:
    """The estimated time to screen a row and evaluate it exactly in a few components."""
    (k, d), entries = components.means.shape, components.factors[0].size
    steps = entries / 2 + d if components.shape == Shape.FULL else 2 * d
    return 50 + 0.03 * (k + -k % GROUP) * steps + 0.3 * entries


def _task_rows(cpu: CompiledCpu, n: int, row_nanoseconds: float, wanted: int) -> int:
    """At least `wanted`, unless that would leave a thread idle or delay Ctrl-C."""
    wanted = min(wanted, n // cpu.threads, int(_LONGEST_TASK / row_nanoseconds))
    return max(cpu.task_rows(n, row_nanoseconds), wanted)


def _add_by_rows(
    cpu: CompiledCpu, kernel: Callable[..., None], n: int, nanoseconds: float, moments: Moments
) -> None:
    """Runs `kernel` on spans of rows. Each takes a free copy of the sums, or waits for one."""
    sums = moments.firsts, moments.seconds
    nanoseconds += 20 + _ENTRY_NANOSECONDS * moments.seconds[:, 0].size
    # A task touches every component's sums, so it needs most_waiting rows to make that worthwhile.
    task_rows = _task_rows(cpu, n, nanoseconds, _RUN * len(moments.centers))
    affordable = 1 + int(_COPIES_FRACTION * cpu.budget) // sum(each.nbytes for each in sums)
    copies = max(min(cpu.threads, -(-n // task_rows), affordable), 1)
    others = [np.zeros((copies - 1, each.size), np.int64) for each in sums]
    idle: SimpleQueue[Any] = SimpleQueue()
    for firsts, seconds in (sums, *zip(*others, strict=True)):
        idle.put(bound_moments(cpu, moments, firsts, seconds))
    most_waiting = cpu.span_rows(_RESPONSIBILITY_BYTES)

    def of_span(span: slice) -> None:
        own = idle.get()
        try:
            kernel(span, own, most_waiting)
        finally:
            idle.put(own)

    def merge(total: HostArray, parts: HostArray, span: slice) -> None:
        total[span] += parts[:, span].sum(axis=0)

    cpu.map_spans(of_span, n, task_rows)
    for total, parts in zip(sums, others, strict=True) if copies > 1 else ():
        cpu.map_tasks(partial(merge, total.reshape(-1), parts), total.size, copies)


def _add_by_entries(
    cpu: CompiledCpu,
    block: Block,
    batch: slice,
    rows: HostArray,
    labels: HostArray,
    values: HostArray | None,
    moments: Moments,
) -> None:
    """Adds the batch's `rows` to the components `labels`, which are sorted.

    Each task owns some rows of one triangle of second moments, so no sums are copied.
    """
    (k, d), entries = moments.centers.shape, moments.seconds.shape[2]
    starts = [0, len(rows)] if moments.shape == Shape.TIED else labels.searchsorted(range(k + 1))
    task_entries = cpu.task_rows(len(rows) * entries, _ENTRY_NANOSECONDS)
    tasks = []
    for first, end in pairwise(map(int, starts)):
        # The first a rows of a triangle have a² / 2 entries.
        pieces = min(-(-(end - first) * entries // task_entries), d // 4)
        cuts = sorted({round(d * (piece / pieces) ** 0.5) for piece in range(1, pieces + 1)})
        tasks += [(slice(*each), slice(first, end)) for each in pairwise([0, *cuts])]
    weights = None if block.weights is None else packed(block.weights[batch])
    pairs = packed(rows, np.int32), packed(labels, np.int32), packed(values)
    add = partial(
        cpu.kernels.mixture.add_given_moments, view_of(block.rows[batch]), weights, *pairs
    )
    sums = bound_moments(cpu, moments, moments.firsts, moments.seconds)
    most_waiting = cpu.span_rows(_RESPONSIBILITY_BYTES)
    cpu.map_spans(lambda span: add(*tasks[span.start], sums, most_waiting), len(tasks), 1)
