"""The operations of k-means++, from reference distances alone.

kernels/seeding.cu, draw.cu and pairs.cu are the twins.
"""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.numpy.transfer import take
from gpukm.backends.protocol import PARTIAL_SUMS, Block, Drawn, HostArray, Measure, Pairs, Rows
from gpukm.backends.randomness import uniform


class NumpyPotential:
    def __init__(self, cpu: Cpu, sample: Block, uniforms: HostArray, manhattan: bool) -> None:
        self.seeds = np.zeros(len(uniforms), np.int32)
        self._cpu = cpu
        self._rows = sample.rows
        self._weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        self._uniforms = uniforms
        self._measure = Measure.manhattan_if(manhattan)
        self._nearest = np.full(len(sample), np.inf)
        self._step = 0

    def draw(self) -> None:
        table = _by_partial_sum(self._weights * self._nearest if self._step else self._weights)
        across = table.sum(axis=0).cumsum()
        first, second = self._uniforms[self._step].T
        column = (across > first[:, None] * across[-1]).argmax(axis=1)
        along = table[:, column].cumsum(axis=0)
        self._candidates = (along > second * along[-1]).argmax(axis=0) * PARTIAL_SUMS + column

    def keep_best(self) -> None:
        candidates = np.array(list(dict.fromkeys(self._candidates.tolist())))
        trials = self._trials(take(self._cpu, self._rows, candidates))
        best = min(range(len(trials)), key=lambda index: self._total(trials[index]))
        self._nearest = trials[best].copy()
        self.seeds[self._step] = candidates[best]
        self._step += 1

    def _trials(self, candidates: HostArray) -> HostArray:
        """[candidate, row]: the distance to the nearest seed, if that candidate became one."""
        screen = ProductScreen(self._rows, candidates, self._measure)
        reference = Reference(self._cpu, self._rows, candidates, self._measure)
        trials = np.tile(self._nearest, (len(candidates), 1))

        def of_span(span: slice) -> None:
            value, error = screen.of_span(span)
            row, candidate = np.nonzero(value - error <= self._nearest[span, None])
            row += span.start
            distances = np.maximum(reference.of_pairs(row, candidate), 0)
            trials[candidate, row] = np.minimum(self._nearest[row], distances)

        span_rows = screen_rows(self._cpu, self._rows, len(candidates))
        self._cpu.map_spans(of_span, len(self._nearest), span_rows)
        return trials

    def _total(self, nearest: HostArray) -> float:
        return float(_by_partial_sum(self._weights * nearest).sum(axis=0).cumsum()[-1])


def _by_partial_sum(masses: HostArray) -> HostArray:
    return np.concatenate([masses, np.zeros(-len(masses) % PARTIAL_SUMS)]).reshape(-1, PARTIAL_SUMS)


def draw_by_cost(cpu: Cpu, block: Block, costs: HostArray, key: int, unit: float) -> Drawn:
    def of_span(span: slice) -> HostArray:
        masses = costs[span] if block.weights is None else block.weights[span] * costs[span]
        chances = uniform(key, block.start + np.arange(span.start, span.stop))
        return span.start + np.flatnonzero(chances * unit < masses)

    return drawn_from(block, costs, cpu.map_spans(of_span, len(block), cpu.span_rows(48)))


def drawn_from(block: Block, costs: HostArray, found: list[HostArray]) -> Drawn:
    indices = np.concatenate(found)
    weights = np.ones(len(indices)) if block.weights is None else block.weights[indices]
    return Drawn(indices, costs[indices], weights)


def pairs_within(
    cpu: Cpu, rows: Rows, centers: HostArray, limits: HostArray, manhattan: bool, most: int
) -> Pairs | None:
    measure = Measure.manhattan_if(manhattan)
    screen = ProductScreen(rows, centers, measure)
    reference = Reference(cpu, rows, centers, measure)
    k, counts = len(centers), list[int]()

    def of_span(span: slice) -> tuple[HostArray, HostArray, HostArray] | None:
        if sum(counts) > most:
            return None
        value, error = screen.of_span(span)
        row, center = np.nonzero(value - error <= limits[span, None])
        row += span.start
        distances = np.maximum(reference.of_pairs(row, center), 0)
        within = distances < limits[row]
        counts.append(int(within.sum()))
        return row[within], center[within], distances[within]

    found = cpu.map_spans(of_span, len(limits), screen_rows(cpu, rows, k))
    if sum(counts) > most:
        return None
    rows, centers, distances = map(np.concatenate, zip(*filter(None, found), strict=True))
    del found
    order = np.argsort(centers.astype(np.min_scalar_type(k)), kind="stable")  # a radix sort
    offsets = np.append(0, np.cumsum(np.bincount(centers, minlength=k)))
    return Pairs(offsets, rows[order].astype(np.int32, copy=False), distances[order])
