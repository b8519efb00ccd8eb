"""What every sketched method shares: cluster the sketch, then return to the original rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from gpukm import checks
from gpukm.backends.protocol import Array, HostArray
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.parts import Parts
from gpukm.methods.centroid.labels import FixedLabels, Labels
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, Solution, better
from gpukm.methods.centroid.step import kmeans_step
from gpukm.methods.option import option
from gpukm.methods.sketches.finishing import means, refined, refined_as_needed
from gpukm.methods.sketches.trial import Noise
from gpukm.run import Run
from gpukm.run.state import FitState

LEAST_ROWS = 4096  # on fewer, exact k-means is done by the time that a sketch is chosen and made
_LEAST_GAIN_SHARE = 1 / 4
_SMALL_CLUSTER = 4  # rows; iterations hardly move the centres of such clusters from their seeds
_NOISE_SHARE = 0.01  # iterations on the sketch end once one gains less than this of its noise
_SLACK = 0.012  # of the cost: exact iterations end once about so much is left to gain


@dataclass(frozen=True, kw_only=True)
class SketchMethod(CentroidMethod):
    """An *automatic* sketch is sized from the data. Given its size, a method is as published."""

    refine: int | None = option(
        "Exact iterations to run on the original rows afterwards. By default none if the sketch "
        "is given, and as many as the cost needs if it is chosen from the data.",
        default=None,
        check=partial(checks.whole_number, least=0),
    )

    @property
    def automatic(self) -> bool:
        raise NotImplementedError

    def projected_columns(self, n: int, d: int) -> int:
        """How many columns n rows of d are projected to, at most; 0 if they are not."""
        raise NotImplementedError

    def fill_in(self, **defaults: object) -> None:
        """For a sketch that is not automatic, gives the omitted options their fixed values."""
        for name, value in {"refine": 0, **defaults}.items():
            if getattr(self, name) is None and not self.automatic:
                object.__setattr__(self, name, value)

    def search_bytes(self, shape: DataShape) -> int:
        # The starts are drawn from a projection. An automatic one may yet be declined.
        if not self.automatic and (dim := self.projected_columns(shape.n, shape.d)):
            shape = shape._replace(d=dim, row_bytes=dim * shape.dtype.itemsize)
        return super().search_bytes(shape)

    def original_problem(self, data: Dataset, run: Run, second_sample: int = 0) -> Problem:
        """The first pass. The sketch may have the room that the starts no longer need.

        Without a projection, the first start must be drawn before the sketch is made.
        """
        dim, dtype = self.projected_columns(*data.shape), data.center_dtype
        problem = Problem.of(self, data, run, second_sample=second_sample, seeded_here=not dim)
        weighted = data.weights is not None
        shape = DataShape(*data.shape, dtype, data.wide_row_bytes, weighted, run.has_checkpoint)
        kept = sum(map(len, problem.stats.samples)) * (data.row_bytes + dim * dtype.itemsize + 128)
        if dim or self.n_init > 1 or self.improve:
            kept += self.search_bytes(shape)
        freed = max(self.start_bytes(shape) - kept, 0)
        roomier = data.with_budget(freed, assigned=self.automatic or self.refine != 0)
        return Problem(self, roomier, run, problem.stats, problem.head_start)

    def gain_share(self, n: int) -> float:
        """Of the rows on which k-means++ usually compares its candidates.

        With all of them, seeding would take most of an automatic fit's time.
        """
        return min(max(_SMALL_CLUSTER * self.k / n, _LEAST_GAIN_SHARE), 1)

    def lost_shift(self, noise: Noise, n: int) -> float:
        """The centres' squared shift below which iterations on a sketch of n rows fit its noise.

        An iteration lowers the cost of the average row by about that shift / k.
        """
        return _NOISE_SHARE * noise.per_row * self.k

    def stop_at_noise(self, original: Problem, sketch: Problem, noise: Noise) -> None:
        lost = self._haste * self.lost_shift(noise, original.data.shape[0])
        sketch.stopping = original.stopping._replace(shift=max(original.stopping.shift, lost))

    @property
    def _haste(self) -> float:
        """1 at the default `tol`. A lower one puts off the early stops, and 0 turns them off."""
        return min(self.tol / CentroidMethod.tol, 1)

    def best_of(
        self, starts: Iterable[HostArray], original: Problem, sketch: Problem | None
    ) -> Solution | None:
        """Without a sketch, this is exact k-means."""
        best = None
        for start in starts:
            if sketch is None:
                exact = refined(original, FitState(start), self.max_iter)
                best = better(best, replace(exact, sketch_labels=exact.labels))
            else:
                best = better(best, self._solution(original, sketch, start))
        return best

    def _solution(self, original: Problem, sketch: Problem, start: HostArray) -> Solution:
        """Clusters the sketch, and takes the means of the original rows in those clusters."""
        on_sketch, labels = _cluster(sketch, start)
        objective = original.objective
        partition = original.data.parts.map(
            lambda local, own: FixedLabels(local, objective, own), labels
        )
        found = means(original, partition)
        state = replace(on_sketch, centers=found.centers, n_empty=found.n_empty)
        if self.refine is None:
            solution = refined_as_needed(original, partition, state, self._haste * _SLACK)
        else:
            del partition  # and its sums
            solution = refined(original, state, self.refine)
        return replace(solution, sketch_labels=labels)


def _cluster(sketch: Problem, start: HostArray) -> tuple[FitState, Parts[Array]]:
    step = kmeans_step(sketch.data, sketch.objective)
    state = lloyd(step, FitState(start), sketch.stopping, sketch.run)
    return state, step.labels.map(partial(_relabelled, state.centers))


def _relabelled(centers: HostArray, labels: Labels) -> Array:
    labels.relabel(centers)
    return labels.array
