"""The k-means++ potential, from reference distances alone. kernels/seeding.cu is the twin."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.numpy.transfer import take
from gpukm.backends.protocol import STRANDS, Block, HostArray


class NumpyPotential:
    def __init__(self, cpu: Cpu, sample: Block, uniforms: HostArray, manhattan: bool) -> None:
        self.seeds = np.zeros(len(uniforms), np.int32)
        self._cpu = cpu
        self._rows = sample.rows
        self._weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        self._uniforms = uniforms
        self._manhattan = manhattan
        self._nearest = np.full(len(sample), np.inf)
        self._step = 0

    def draw(self) -> None:
        strands = _by_strand(self._weights * self._nearest if self._step else self._weights)
        across = strands.sum(axis=0).cumsum()
        first, second = self._uniforms[self._step].T
        strand = (across > first[:, None] * across[-1]).argmax(axis=1)
        along = strands[:, strand].cumsum(axis=0)
        self._candidates = (along > second * along[-1]).argmax(axis=0) * STRANDS + strand

    def keep_best(self) -> None:
        candidates = np.array(list(dict.fromkeys(self._candidates.tolist())))
        trials = self._trials(take(self._cpu, self._rows, candidates))
        best = min(range(len(trials)), key=lambda index: self._total(trials[index]))
        self._nearest = trials[best].copy()
        self.seeds[self._step] = candidates[best]
        self._step += 1

    def _trials(self, candidates: HostArray) -> HostArray:
        """[candidate, row]: the distance to the nearest seed, if that candidate became one."""
        screen = ProductScreen(self._rows, candidates, self._manhattan)
        reference = Reference(self._cpu, self._rows, candidates, self._manhattan)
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
        return float(_by_strand(self._weights * nearest).sum(axis=0).cumsum()[-1])


def _by_strand(masses: HostArray) -> HostArray:
    return np.concatenate([masses, np.zeros(-len(masses) % STRANDS)]).reshape(-1, STRANDS)
