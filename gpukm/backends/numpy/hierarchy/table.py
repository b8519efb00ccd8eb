"""Clusters as a total for each pair of them, in the order of SciPy's condensed distances."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference, finished
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage, Measure, OnProgress
from gpukm.backends.protocol.hierarchy import DROPPED_BITS, MOST_UNROUNDED_COLUMNS
from gpukm.backends.spans import spans


class PairTable:
    """The compiled backend replaces `fill`, `nearest` and `merge`."""

    def __init__(self, cpu: Cpu, sizes: HostArray, linkage: Linkage) -> None:
        m = len(sizes)
        self._cpu, self._linkage = cpu, linkage
        self._totals = np.empty(m * (m - 1) // 2)
        self._sizes = sizes.copy()  # 0 once absorbed
        self._within = np.zeros(m)
        self._live = np.arange(m, dtype=np.int32)
        self._partners = np.full(m, -1, np.int32)  # during a merge, what each cluster absorbs

    def fill(self, rows: HostArray, measure: Measure | None, on_progress: OnProgress) -> None:
        m, sizes = len(self._sizes), self._sizes

        def of_span(span: slice) -> None:
            for row in range(span.start, span.stop):
                values = self._distances_after(rows, row, measure)
                if self._linkage != Linkage.COMPLETE:
                    values *= sizes[row] * sizes[row + 1 :]
                first = self._places(row, row + 1)
                self._totals[first : first + len(values)] = values
            on_progress(share_of_pairs(span.stop, m))

        self._cpu.map_spans(of_span, m - 1, 1 + (1 << 22) // rows.size)

    def _distances_after(self, rows: HostArray, row: int, measure: Measure | None) -> HostArray:
        if measure is None:
            given = rows[row, row + 1 :].astype(np.float64)
            return np.square(given) if self._linkage == Linkage.WARD else given
        later, only = rows[row + 1 :], np.zeros(1, np.intp)
        reference = Reference(self._cpu, later, rows[row : row + 1], measure)
        parts = [reference.of_span(span, only) for span in spans(len(later), reference.span_rows)]
        sums = np.concatenate(parts)
        if measure.adds_squares and rows.shape[1] > MOST_UNROUNDED_COLUMNS:
            unit = 1 << DROPPED_BITS
            sums = ((sums.view(np.int64) + unit // 2) & -unit).view(np.float64)
        return finished(sums, measure)

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        costs, nearest, live = np.empty(len(queries)), np.empty(len(queries), np.int32), self._live

        def of_span(span: slice) -> None:
            asking = queries[span, None]
            every = np.where(asking == live, np.inf, self._costs(asking, live))
            costs[span], nearest[span] = every.min(axis=1), live[every.argmin(axis=1)]

        self._cpu.map_spans(of_span, len(queries), self._cpu.span_rows(48 * len(live)))
        return costs, nearest

    def _costs(self, one: HostArray, other: HostArray) -> HostArray:
        totals, a, b = self._totals[self._places(one, other)], self._sizes[one], self._sizes[other]
        if self._linkage != Linkage.WARD:
            return totals / (a * b) if self._linkage == Linkage.AVERAGE else totals
        within = b * b * self._within[one] + a * a * self._within[other]
        return np.maximum(2 * (a * b * totals - within) / (a * b * (a + b)), 0)

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        sizes, within = self._sizes, self._within
        within[kept] = (within[kept] + within[absorbed]) + self._totals[
            self._places(kept, absorbed)
        ]
        sizes[kept], sizes[absorbed] = sizes[kept] + sizes[absorbed], 0
        self._live = self._live[sizes[self._live] > 0]
        self._partners[kept] = absorbed
        self._combine(kept)
        self._partners[kept] = -1

    def _combine(self, kept: HostArray) -> None:
        """In ascending order: if both clusters of a pair merge, the lower is added up first."""
        join = np.maximum if self._linkage == Linkage.COMPLETE else np.add
        for index, cluster in enumerate(kept):
            others = np.append(self._live[self._live != cluster], self._partners[kept[index + 1 :]])
            own, absorbed = (
                self._places(each, others) for each in (cluster, self._partners[cluster])
            )
            self._totals[own] = join(self._totals[own], self._totals[absorbed])

    def _places(self, one: HostArray | int, other: HostArray | int) -> HostArray:
        """The pairs' indices in the condensed table; meaningless for a cluster with itself."""
        low, high = np.minimum(one, other, dtype=np.int64), np.maximum(one, other)
        return low * (2 * len(self._sizes) - 3 - low) // 2 + high - 1


def share_of_pairs(rows_done: int, m: int) -> float:
    """Each row is paired with those after it."""
    return 1 - (1 - rows_done / (m - 1)) ** 2


def pair_table(
    cpu: Cpu,
    rows: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    measure: Measure | None,
    on_progress: OnProgress,
) -> Agglomeration:
    table = PairTable(cpu, sizes, linkage)
    table.fill(rows, measure, on_progress)
    return table
