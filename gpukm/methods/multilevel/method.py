"""Multilevel k-means. docs/algorithms.md describes it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpukm.backends.protocol import Stopping
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.labels import Labels
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, Solution, better, clustering
from gpukm.methods.centroid.seeding import SEEDINGS
from gpukm.methods.centroid.starts import starts
from gpukm.methods.multilevel import finishing
from gpukm.methods.multilevel.exchange import Exchange
from gpukm.methods.multilevel.labels import HARTIGAN_CANDIDATES, HELD_LIMBS, Layout
from gpukm.methods.multilevel.start import Start, by_splitting, grouped, sample_rows, with_moves
from gpukm.methods.multilevel.step import HartiganStep, ProbedStep
from gpukm.methods.option import option
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState, Iteration

SPLITTING = "splitting"
_OWN_START = Stopping(max_iter=3, shift=-1.0)  # one iteration in each group, two by Hartigan
_GAIN_PER_TOL = 50
_MANY_EMPTY = 0.005  # of k: once so many have been given rows, the iterations go on
_BLOCK_ROWS_A_CENTER = 4  # each block lays out the centres anew, which so many rows repay


@dataclass(frozen=True, kw_only=True)
class Multilevel(CentroidMethod):
    """k-means for thousands to millions of centres, of which a row meets only the nearby ones."""

    name = "multilevel"
    metrics = "euclidean", "cosine", *SPHERES

    init: Any = option(
        "How to seed the centres, or the k x d centres to start from.",
        default=SPLITTING,
        choices=(SPLITTING, *SEEDINGS),
    )
    tol: float = option(
        "Stop when an iteration lowers the cost by at most 50 times this share of it. At 0, stop "
        "when no label changes.",
        default=1e-4,
    )
    probes: int = option("How many groups, of about 64 centres each, a row meets.", default=4)
    exact_labels: bool = option(
        "End by giving each row its nearest of all the centres. If false, the labels are the last "
        "iteration's.",
        default=True,
    )

    def __post_init__(self) -> None:
        if self.improve and self._splits:
            raise ValueError(
                "improve works on all the centres at once, and so not with init='splitting': "
                "omit improve, or pass init='k-means++'"
            )

    @property
    def _splits(self) -> bool:
        return isinstance(self.init, str) and self.init == SPLITTING

    @property
    def needs_sample(self) -> bool:
        return not self._splits and super().needs_sample

    def memory(self, shape: DataShape) -> MemoryNeeds:
        """The sample is freed before there are sums, unless another start needs it."""
        center_bytes = self.k * (shape.d + 8) * shape.dtype.itemsize
        iterating = 2 * center_bytes + 8 * HELD_LIMBS * self.k * (shape.d + 1)
        if self._splits:
            sample = sample_rows(shape.n, shape.d, self.k) * (shape.row_bytes + 64)
            seeding = 2 * sample + 2 * center_bytes  # it is joined from pieces
            fixed = max(seeding, iterating + (sample + center_bytes) * (self.n_init > 1))
        else:
            seeding = self._center_bytes(shape) // 2 * (isinstance(self.init, str) or self.improve)
            fixed = max(iterating + center_bytes, seeding) + self.start_bytes(shape)
        fixed += shape.checkpointed * 3 * (self.n_init + self.improve) * center_bytes
        row_bytes = 24 * self.probes + 48 * HARTIGAN_CANDIDATES
        return MemoryNeeds(fixed, row_bytes, self.k, block_rows=_BLOCK_ROWS_A_CENTER * self.k)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        size = sample_rows(*data.shape, self.k) if self._splits else 0
        problem, best = Problem.of(self, data, run, second_sample=size, variance=False), None
        for start in self._starts(problem):
            best = better(best, self._solution(problem, start))
        return replace(clustering(self, data, best), exact_labels=self.exact_labels)

    def _starts(self, problem: Problem) -> Iterator[Start]:
        run, samples = problem.run, problem.stats.samples
        if not self._splits:
            for index, centers in enumerate(starts(problem)):
                yield grouped(problem, centers, key=index)  # given centres need no seed
            return
        for index in range(self.n_init):
            if run.stopped:
                return
            is_last, key = index == self.n_init - 1, run.rng("seeds", index)
            yield by_splitting(problem, samples.pop() if is_last else samples[-1], key)

    def _solution(self, problem: Problem, start: Start) -> Solution:
        data, run, exchange = problem.data, problem.run, self._exchange(problem, start)
        if self._splits:
            step: ProbedStep = HartiganStep(exchange, 0, run.has_checkpoint)
            own = lloyd(step, FitState(start.centers), _OWN_START, run.inner())
            start.centers[...] = own.centers
            del own
        history: tuple[Iteration, ...] = ()
        while True:
            step = ProbedStep(exchange, _GAIN_PER_TOL * self.tol, run.has_checkpoint)
            stopping = Stopping(self.max_iter - len(history), 0.0)
            state = lloyd(step, FitState(start.centers, history), stopping, run)
            stamp, history = exchange.stamp if step.has_settled else None, state.history
            probed = partial(finishing.as_probed, stamp, state.centers)
            are_many = len(state.arrays.get("empty", ())) >= _MANY_EMPTY * self.k
            if not are_many or run.stopped or len(history) >= self.max_iter:
                break
            filled = finishing.solution(problem, state, exchange.labels.map(probed)).state.centers
            if filled is state.centers:
                break
            start = with_moves(problem, start, state.centers, filled)
            exchange = self._exchange(problem, start)
        if not self.exact_labels:
            return finishing.solution(problem, state, exchange.labels.map(probed))
        del step, exchange  # frees the rows' 8-bit copy and their probes
        labelled = data.parts.map(partial(finishing.exactly, state.centers))
        solution = finishing.solution(problem, state, labelled)
        if not self.fits_unit_vectors:
            return solution
        # The centres are yet to be rounded to places, which may decide a tie otherwise.
        unlabelled = data.parts.map(partial(Labels, objective=problem.objective))
        return problem.solution(unlabelled, solution.state)

    def _exchange(self, problem: Problem, start: Start) -> Exchange:
        data = problem.data
        heaviest = 1.0 if data.weights is None else float(data.weights.max())
        given = start.tree, start.group_of, self.probes, heaviest, data.shape[0]
        return Exchange(data, Layout(problem.objective, *given))
