"""The k-means++ potential, from reference distances alone. kernels/seeding.cu is the twin."""

from collections.abc import Callable

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.distances import Estimate
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screen import Screen
from gpukm.backends.numpy.transfer import take
from gpukm.backends.protocol import STRANDS, Block, HostArray

Pair = tuple[HostArray, HostArray]


class NumpyPotential:
    def __init__(self, cpu: Cpu, sample: Block, uniforms: HostArray, manhattan: bool) -> None:
        self.seeds = np.zeros(len(uniforms), np.int32)
        self._cpu = cpu
        self._rows = sample.rows
        self._weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        self._uniforms = uniforms
        self._screen = None if manhattan else Screen(cpu, sample.rows)
        self._nearest = np.full(len(sample), np.inf)
        self._step = 0
        self._span_rows = min(cpu.share_of(len(sample)), cpu.span_rows(8 * uniforms.shape[1]))

    def draw(self) -> None:
        strands = _by_strand(self._weights * self._nearest if self._step else self._weights)
        across = np.cumsum(strands.sum(axis=0))
        first, second = self._uniforms[self._step].T
        strand = (across > first[:, None] * across[-1]).argmax(axis=1)
        along = np.cumsum(strands[:, strand], axis=0)
        self._candidates = (along > second * along[-1]).argmax(axis=0) * STRANDS + strand

    def keep_best(self) -> None:
        candidates = np.array(list(dict.fromkeys(self._candidates.tolist())))
        centers = take(self._cpu, self._rows, candidates)
        nearer, least, most = self._bracket(centers)
        # Only the candidates that the screen cannot rule out are worked out exactly.
        contenders = np.flatnonzero(~(least > most.min() * (1 + 2.0**-30)))
        trials = [self._with_seed(centers[[one]], nearer[one]) for one in contenders]
        best = 0 if len(trials) == 1 else np.argmin([self._total(trial) for trial in trials])
        self._nearest = trials[best]
        self.seeds[self._step] = candidates[contenders[best]]
        self._step += 1

    def _bracket(self, centers: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """For each candidate, the rows it may be nearer to and bounds on the total it leaves."""
        bounds, scale = self._bounds_to(centers)
        nearer = np.empty((len(centers), len(self._nearest)), bool)

        def of_span(span: slice) -> tuple[HostArray, HostArray]:
            nearest = self._nearest[span] * scale
            lower, upper = bounds(span)
            np.less_equal(lower, nearest, out=nearer[:, span])
            weights = self._weights[span]
            return np.minimum(lower, nearest) @ weights, np.fmin(upper, nearest) @ weights

        least, most = np.sum(self._cpu.map_spans(of_span, len(self._nearest), self._span_rows), 0)
        return nearer, least, most

    def _bounds_to(self, centers: HostArray) -> tuple[Callable[[slice], Pair], float]:
        """A function that brackets a span's distances, [centre, row], and their scale."""
        if (screen := self._screen) is None:
            estimate = Estimate(self._rows, centers, manhattan=True)

            def estimated(span: slice) -> Pair:
                value, error = estimate.of_span(span)
                return np.maximum(value - error, 0).T, (value + error).T

            return estimated, 1.0
        targets = screen.targets(centers, len(centers))

        def screened(span: slice) -> Pair:
            scores = screen.scores(span, targets)
            return screen.at_least(span, scores), screen.at_most(
                span, scores, targets.error[:, None]
            )

        return screened, screen.scale**2

    def _with_seed(self, center: HostArray, nearer: HostArray) -> HostArray:
        reference = Reference(self._cpu, self._rows, center, manhattan=self._screen is None)
        rows, nearest = np.flatnonzero(nearer), self._nearest.copy()

        def of_span(span: slice) -> None:
            distances = reference.of_span(rows[span], np.zeros(1, np.intp))
            nearest[rows[span]] = np.minimum(nearest[rows[span]], np.maximum(distances, 0))

        self._cpu.map_spans(of_span, len(rows), reference.span_rows)
        return nearest

    def _total(self, nearest: HostArray) -> float:
        return float(np.cumsum(_by_strand(self._weights * nearest).sum(axis=0))[-1])


def _by_strand(masses: HostArray) -> HostArray:
    return np.concatenate([masses, np.zeros(-len(masses) % STRANDS)]).reshape(-1, STRANDS)
