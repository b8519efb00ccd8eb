"""The first and the last pass of a method with centres."""

import operator
import warnings
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from gpukm.backends.protocol import Array, Block, HostArray, Measure, Stopping
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.parts import Parts
from gpukm.data.sample import SampleIndices, sample_rows
from gpukm.data.stats import DataStats
from gpukm.methods.centroid.head_start import MOST_STARTS, HeadStart
from gpukm.methods.centroid.labels import Labels, Objective
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.seeding_plan import few_rows
from gpukm.models.clustering import Clustering
from gpukm.models.places import squared_chords
from gpukm.models.warning import empty_clusters_warning
from gpukm.run import Run
from gpukm.run.state import FitState


@dataclass(frozen=True)
class Solution:
    """The result of one start."""

    state: FitState
    inertia: Fraction
    labels: Parts[Array]
    sketch_labels: Parts[Array] | None = None
    medoid_indices: HostArray | None = None


def better(best: Solution | None, other: Solution) -> Solution:
    """The one of less inertia; on a tie, the earlier."""
    return other if best is None or other.inertia < best.inertia else best


class Problem:
    """A method's options, with the rows that it clusters and their statistics."""

    def __init__(
        self,
        method: CentroidMethod,
        data: Dataset,
        run: Run,
        stats: DataStats,
        head_start: HeadStart | None = None,
    ) -> None:
        self.method, self.data, self.run, self.stats = method, data, run, stats
        self.backend, self.k = data.backend, method.k
        self.objective = Objective(method.k, stats.sum_format, method.measure)
        self.stopping = Stopping(method.max_iter, method.tol * stats.variance)
        self.head_start = head_start or HeadStart(data)

    @classmethod
    def of(
        cls,
        method: CentroidMethod,
        data: Dataset,
        run: Run,
        *,
        second_sample: int = 0,
        seeded_here: bool = True,
        variance: bool = True,
    ) -> "Problem":
        """The first pass. `second_sample` is the size of an extra sample, last in `stats.samples`.

        `seeded_here` is False if the starts are not drawn from these rows, and `variance` if the
        method's `tol` is not relative to that.
        """
        ahead = seeded_here and method.seeds_from_all_rows
        few = ahead and few_rows(*data.shape, method.k)  # the sample is then all the rows
        sampled = method.needs_sample or few
        sizes = sample_rows(*data.shape, method.k) if sampled else 0, second_sample
        samples = [draw_sample(data, run, size, index) for index, size in enumerate(sizes) if size]
        spherical = method.metric == "cosine"
        if spherical:
            data = cosine.normalized(data, method.k)
        count = min(method.n_init, MOST_STARTS) if ahead and not few else 0
        keys = [run.rng("seeds", index) for index in range(count)]
        head_start = HeadStart(data, keys)
        stats = head_start.watching(data, method.k, method.measure).stats(
            variance=variance and method.tol > 0,
            fingerprint=run.has_checkpoint,
            samples=[*samples, head_start.indices] if keys else samples,
        )
        if keys:
            head_start.gathered = stats.samples.pop()
        run.check_data(stats)
        if spherical:
            if not stats.weight:
                raise ValueError(
                    "every row of X of non-zero weight is zero, so none has a direction"
                )
            if not isinstance(method.init, str):
                method = replace(method, init=cosine.unit_centers(data.backend, method.init))
            nonzero = [cosine.without_zero_rows(data.backend, each) for each in stats.samples]
            stats = replace(stats, samples=nonzero)
        head_start.all_rows = stats.samples[0] if few else None
        return cls(method, data, run, stats, head_start)

    @property
    def sample(self) -> Block:
        return self.stats.samples[0]

    def solution(self, labels: Parts[Labels], state: FitState) -> Solution:
        """The last pass: label every row by the final centres, and add up what that costs."""
        inertia, final = inertia_and_labels(labels, self.method.labelling_centers(state.centers))
        if self.objective.measure == Measure.COSINE:
            inertia += cosine.cost_of_zero_rows(self.data, self.stats.weight)
        return Solution(state, inertia, final)


def clustering(method: CentroidMethod, data: Dataset, best: Solution | None) -> Clustering:
    """The model of the best solution. `data` is what the method's `fit` was given."""
    assert best is not None, "there is always a first start"
    if best.state.n_empty:
        warnings.warn(
            f"X has fewer than k = {method.k} distinct rows of non-zero weight, "
            "so some clusters are empty",
            empty_clusters_warning(),
            stacklevel=4,  # the caller of gpukm.fit
        )
    inertia = best.inertia
    if method.fits_unit_vectors and method.measure == Measure.COSINE:
        inertia = squared_chords(inertia, method.metric)
    return method.result(
        data,
        centers=best.state.centers,
        labels=best.labels,
        inertia=float(inertia),
        n_iter=len(best.state.history),
        converged=bool(best.state.converged),
        history=best.state.history,
        sketch_labels=best.sketch_labels,
        medoid_indices=best.medoid_indices,
    )


def draw_sample(data: Dataset, run: Run, size: int, index: int) -> SampleIndices:
    n = data.shape[0]
    return SampleIndices.draw(n, min(size, n), data.weights, run.rng("sample", index))


def inertia_and_labels(labels: Parts[Labels], centers: HostArray) -> tuple[Fraction, Parts[Array]]:
    """One pass gives both."""
    both = labels.map(partial(labelled_inertia, centers))
    return both.reduce(operator.itemgetter(0), operator.add), both.map(operator.itemgetter(1))


def labelled_inertia(centers: HostArray, labels: Labels) -> tuple[Fraction, Array]:
    """The same for the rows of one process."""
    backend, measure = labels.local.backend, labels.objective.measure
    on_backend, inertia = backend.to_device(centers), Fraction(0)
    for block, own in labels.blocks(on_backend):
        inertia += backend.total(backend.costs(block.rows, on_backend, own, measure), block.weights)
    return inertia, labels.array
