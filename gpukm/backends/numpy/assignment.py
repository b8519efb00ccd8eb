"""Exact labels: screen every distance, and recheck the close ones by the reference distance."""

from functools import cache

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.numpy.sums import move_rows
from gpukm.backends.protocol import Block, Clusters, HostArray, Measure, Rows, Sums

_MANY_TIES = 4  # candidates per row


def nearest_with_margins(
    cpu: Cpu, rows: Rows, centers: HostArray, measure: Measure = Measure.SQUARED
) -> tuple[HostArray, HostArray]:
    """The labels, and for squared distances the rows' `Assignment.margins`."""
    screen = ProductScreen(rows, centers, measure)
    reference = Reference(cpu, rows, centers, measure)
    labels, margins = np.empty(rows.shape[0], np.int32), np.empty(rows.shape[0])

    @cache
    def is_first() -> HostArray:
        """Marks the centres that do not duplicate an earlier one. A duplicate loses every tie."""
        firsts = {center.tobytes(): index for index, center in reversed(list(enumerate(centers)))}
        return np.isin(np.arange(len(centers)), list(firsts.values()))

    def of_span(span: slice) -> None:
        value, error = screen.of_span(span)
        lost = ~np.isfinite(value)  # a centre that a user has set to NaN is nearest to no row
        value[lost], error[lost] = np.inf, 0
        lower, least_upper = value - error, (value + error).min(axis=1)
        is_candidate = lower <= least_upper[:, None]
        if np.count_nonzero(is_candidate) > _MANY_TIES * len(value):
            is_candidate &= is_first()
        row, center = np.nonzero(is_candidate & (is_candidate.sum(axis=1, keepdims=True) > 1))
        value[~is_candidate] = np.inf
        value[row, center] = reference.of_pairs(row + span.start, center)
        labels[span] = value.argmin(axis=1)
        lower[np.arange(len(lower)), labels[span]] = np.inf
        second = np.maximum(lower.min(axis=1), least_upper)
        margins[span] = np.sqrt(second) - np.sqrt(least_upper)

    cpu.map_spans(of_span, len(labels), screen_rows(cpu, rows, len(centers)))
    return labels, margins


def nearest(
    cpu: Cpu, rows: Rows, centers: HostArray, measure: Measure = Measure.SQUARED
) -> HostArray:
    return nearest_with_margins(cpu, rows, centers, measure)[0]


class NumpyAssignment:
    """Keeps no bounds, and so screens every row each time."""

    steps_per_sync = 1

    def __init__(self, cpu: Cpu, block: Block, labels: HostArray | None) -> None:
        self.labels = np.full(len(block), -1, np.int32) if labels is None else labels
        self._cpu = cpu
        self._block = block

    def relabel(self, centers: HostArray, sums: Sums | None = None) -> None:
        labels, self._margins = nearest_with_margins(self._cpu, self._block.rows, centers)
        if sums is not None:
            move_rows(self._cpu, self._block, self.labels, labels, sums)
        self.labels[:] = labels

    def follow(self, clusters: Clusters) -> None:
        self.relabel(clusters.centers, clusters.sums)

    def margins(self) -> HostArray:
        return self._margins
