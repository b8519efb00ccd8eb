"""Clusters as their sizes and sums, for Ward's linkage and the average of squared distances."""

from typing import Any

import numpy as np

from gpukm.backends.error_bound import centering_rows
from gpukm.backends.mean_bound import SHRINK, MeanError, origin_among
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage, Measure
from gpukm.backends.spans import spans


class ClusterMeans:
    def __init__(
        self, cpu: Cpu, rows: HostArray, members: HostArray, sizes: HostArray, linkage: Linkage
    ) -> None:
        self._cpu, self._rows, self._members, self._linkage = cpu, rows, members, linkage
        self._sizes = sizes.copy()  # 0 once absorbed
        self._variances = np.zeros(len(sizes))
        self._sums = np.zeros((len(sizes), rows.shape[1]))
        self._origin = origin_among(rows[centering_rows(len(rows))])
        self._means = rows[members] - self._origin
        self._span_pairs = cpu.span_rows(48 * rows.shape[1])

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        live, own = np.flatnonzero(self._sizes), self._means[queries]
        screen = ProductScreen(own, self._means[live], Measure.SQUARED)
        error = MeanError.of(own.dtype)
        shifts = error.share * np.linalg.norm(own, axis=1, keepdims=True) + error.tiny
        costs, nearest = np.empty(len(queries)), np.empty(len(queries), np.int32)

        def of_span(span: slice) -> None:
            asking, (value, slack) = queries[span], screen.of_span(span)
            apart = np.maximum(np.sqrt(np.maximum(value - slack, 0)) - shifts[span], 0)
            products = self._sizes[asking, None] * self._sizes[live]
            lower = SHRINK * self._cost(asking[:, None], live, np.square(products * apart))
            lower[asking[:, None] == live] = np.inf
            limits = self._exact_costs(asking, live[lower.argmin(axis=1)])
            row, column = np.nonzero(lower <= limits[:, None])
            lower[:] = np.inf
            lower[row, column] = self._exact_costs(asking[row], live[column])
            costs[span], nearest[span] = lower.min(axis=1), live[lower.argmin(axis=1)]

        self._cpu.map_spans(of_span, len(queries), screen_rows(self._cpu, own, 2 * len(live)))
        return costs, nearest

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        sizes, sums, variances = self._sizes, self._sums, self._variances
        for span in spans(len(kept), self._span_pairs):
            one, other = kept[span], absorbed[span]
            a, b, x = sizes[one], sizes[other], self._first_rows(one)
            rise = self._gaps(one, other) / (a * b * (a + b))
            variances[one] = ((a * variances[one] + b * variances[other]) + rise) / (a + b)
            sums[one] = (sums[one] + sums[other]) + b[:, None] * (self._first_rows(other) - x)
            sizes[one], sizes[other] = a + b, 0
            self._means[one] = (x - self._origin) + sums[one] / (a + b)[:, None]

    def _first_rows(self, clusters: HostArray) -> HostArray:
        return self._rows[self._members[clusters]].astype(np.float64, copy=False)

    def _gaps(self, one: HostArray, other: HostArray) -> HostArray:
        """(size a x size b)² x the squared distance between the two clusters' means."""
        a, b = self._sizes[one, None], self._sizes[other, None]
        steps = a * b * (self._first_rows(one) - self._first_rows(other))
        return ordered_sum(np.square(steps + (b * self._sums[one] - a * self._sums[other])))

    def _cost(self, one: HostArray, other: HostArray, gaps: HostArray) -> HostArray:
        a, b = self._sizes[one], self._sizes[other]
        if self._linkage == Linkage.WARD:
            return 2 * gaps / (a * b * (a + b))
        return gaps / np.square(a * b) + (self._variances[one] + self._variances[other])

    def _exact_costs(self, one: HostArray, other: HostArray) -> HostArray:
        gaps = [self._gaps(one[span], other[span]) for span in spans(len(one), self._span_pairs)]
        return self._cost(one, other, np.concatenate(gaps))


def cluster_means(
    cpu: Cpu,
    rows: HostArray,
    members: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    screened: np.dtype[Any],
) -> Agglomeration:
    return ClusterMeans(cpu, rows, members, sizes, linkage)  # whose screen is always float64


def means_bytes(_: Cpu, d: int, screened: np.dtype[Any]) -> int:
    return 48 * d + 128  # the sums, the means, and four copies that a search makes of those
