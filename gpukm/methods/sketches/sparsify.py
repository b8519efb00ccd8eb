"""k-means on a random, unbiased sparsification of the rows (Sinha, 2018)."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Backend, Block, HostArray, Measure, SketchOps
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.sample import subset
from gpukm.methods.centroid.problem import Problem, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.option import option
from gpukm.methods.sketches.projection import matrix_bytes, projected, projector_for
from gpukm.methods.sketches.sketch import LEAST_ROWS, SketchMethod
from gpukm.methods.sketches.trial import Noise, Trial
from gpukm.models.clustering import Clustering
from gpukm.run import Run

_KEEP_AFTER_PROJECTION = 0.3
_SMALL_SAMPLE = 1024
_ROWS_PER_TRIAL_ROW = 32  # so that a trial which ends in keeping everything takes little time
_LARGE_ROW = 32  # times the median row's sum of magnitudes

_KEEPS = 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6  # that an automatic sketch chooses from
# As a share of the cost. The means average most of it out, and exact iterations remove the rest.
_MOST_NOISE = 0.07
_MOST_FILLED = 0.5  # of a row: in fuller ones, a draw for each entry costs what thinning saves
_LEAST_ENTRIES = 16  # that the average row keeps
_ENTRY_COLUMNS = 8  # a CSR entry takes as long to multiply as so many dense 8-bit columns
_NOISY_ROWS = 8  # a centre of so few rows has about as much noise as an iteration could gain
_ALMOST = 4  # times the shift: an iteration or two apart


class _Chances(NamedTuple):
    """An entry x is kept with probability min(1, floor + slope * |x|)."""

    key: int
    floor: float
    slope: float

    def sketch(self, backend: SketchOps, block: Block) -> Block:
        return replace(block, rows=backend.sparsify(block, *self))


class _Entries(NamedTuple):
    """A sample's entries that are not zero."""

    per_row: float = 0  # in its rows of usual size, over the number of all its rows
    magnitude: float = 0  # the mean of those
    large_per_row: float = 0  # the same count in the large rows, which may keep them all


@dataclass(frozen=True, kw_only=True)
class Sparsify(SketchMethod):
    """k-means on a random share of the rows' entries."""

    name = "sparsify"

    keep: float | None = option(
        f"The share of non-zero entries to keep. By default it is chosen from the data, or is "
        f"{_KEEP_AFTER_PROJECTION} if dim is given.",
        default=None,
        check=checks.share,
    )
    sampling: Literal["magnitude", "uniform"] = option(
        "Whether larger entries are more likely to be kept.", default="magnitude"
    )
    dim: int | None = option("Project to so many columns first.", default=None)

    def __post_init__(self) -> None:
        self.fill_in(keep=_KEEP_AFTER_PROJECTION)

    @property
    def automatic(self) -> bool:
        return self.keep is None and self.dim is None

    @property
    def needs_sample(self) -> bool:
        """For the entries' mean magnitude. Beside k-means++'s own sample, a small one serves."""
        return super().needs_sample or not (self.automatic or self.seeds_from_all_rows)

    def projected_columns(self, n: int, d: int) -> int:
        return self.dim if self.dim is not None and self.dim < d else 0

    def extra_bytes(self, shape: DataShape) -> int:
        sample = self._small_sample(shape.n, shape.d) * shape.row_bytes
        return sample + (0 if self.dim is None else matrix_bytes(shape.d, self.dim))

    def _small_sample(self, n: int, d: int) -> int:
        if not self.automatic:
            return self.seeds_from_all_rows * min(_SMALL_SAMPLE, n)
        may_pay = n >= LEAST_ROWS and d >= _LEAST_ENTRIES * _ENTRY_COLUMNS
        return may_pay * min(_SMALL_SAMPLE, n // _ROWS_PER_TRIAL_ROW)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        small = self._small_sample(*data.shape)
        dense = original = self.original_problem(data, run, second_sample=small)
        if dim := self.projected_columns(*data.shape):
            dense = projected(original, projector_for(original, dim, "sign"))
        entries = _entries(dense) if small or not self.automatic else _Entries()
        keeps = _keeps_that_may_pay(entries, data.shape[1]) if self.automatic else []
        # Starts are dense rows: a sparsified row's inflated norm leaves it alone in its cluster.
        every = starts(dense, gain_share=self.gain_share(data.shape[0]) if keeps else 1)
        first = next(every)  # the sketch then takes the room that seeding had
        keep, sketch = 1.0, None
        if self.keep is not None:
            keep, sketch = self.keep, self._sparsified(dense, entries, self.keep)
        elif keeps:
            keep, sketch = self._chosen(original, entries, keeps, first)
        best = self.best_of(chain([first], every), original, sketch)
        return replace(clustering(self, data, best), keep=keep, dim=dim or None)

    def _chosen(
        self, problem: Problem, entries: _Entries, keeps: list[float], seeds: HostArray
    ) -> tuple[float, Problem | None]:
        """The least of `keeps` whose noise is small, and its sketch; or 1 and None if none pays."""
        backend, n = problem.backend, problem.data.shape[0]
        trial = Trial(backend, problem.stats.samples[-1], seeds)

        @cache
        def noise(keep: float) -> Noise:
            sketch = self._chances(problem, entries, keep).sketch(backend, trial.sample)
            return trial.noise(backend.nearest(sketch.rows, trial.centers))

        place = bisect_left(keeps, True, key=lambda keep: noise(keep).share <= _MOST_NOISE)
        if place == len(keeps):
            return 1.0, None
        # Exact k-means stops almost as early where the gaps are so wide that noise moves no row,
        # or where a few large rows inflate the variance that `tol` is a share of.
        if _ALMOST * problem.stopping.shift >= self.lost_shift(noise(keep := keeps[place]), n):
            return 1.0, None
        sketch = self._sparsified(problem, entries, keep)
        self.stop_at_noise(problem, sketch, noise(keep))
        return keep, sketch

    def lost_shift(self, noise: Noise, n: int) -> float:
        """A centre is itself a mean of noisy rows, so its own noise grows as 1 / their number."""
        return max(super().lost_shift(noise, n), _NOISY_ROWS * self.k / n * noise.per_row * self.k)

    def _chances(self, problem: Problem, entries: _Entries, keep: float) -> _Chances:
        key = problem.run.rng("sparsification")
        if self.sampling == "magnitude" and entries.per_row:
            return _Chances(key, 0.0, keep / max(entries.magnitude, 1e-300))
        return _Chances(key, keep, 0.0)

    def _sparsified(self, problem: Problem, entries: _Entries, keep: float) -> Problem:
        data, chances = problem.data, self._chances(problem, entries, keep)
        kept = keep * entries.per_row + entries.large_per_row
        sketch = data.derived(
            lambda local: partial(chances.sketch, local.backend),
            d=data.shape[1],
            row_bytes=int(kept * (data.center_dtype.itemsize + 4)) + 8,
            k=self.k,
            sparse=True,
        )
        stats = sketch.stats(variance=self.tol > 0 and not self.automatic)
        return Problem(problem.method, sketch, problem.run, stats)


def _keeps_that_may_pay(entries: _Entries, d: int) -> list[float]:
    if entries.per_row > _MOST_FILLED * d:
        return []
    return [
        keep for keep in _KEEPS if _LEAST_ENTRIES <= keep * entries.per_row <= d / _ENTRY_COLUMNS
    ]


def _entries(problem: Problem) -> _Entries:
    backend, sample = problem.backend, problem.stats.samples[-1]
    usual = _without_large_rows(backend, sample, problem.data)
    total, count = backend.magnitudes(usual.rows)
    large = 0 if usual is sample else backend.magnitudes(sample.rows)[1] - count
    return _Entries(count / len(sample), float(total / max(count, 1)), large / len(sample))


def _without_large_rows(backend: Backend, sample: Block, data: Dataset) -> Block:
    """A few of them would set the mean magnitude, and the other rows would keep almost nothing."""
    origin = backend.zeros((1, data.shape[1]), data.center_dtype)
    sizes = backend.to_host(backend.costs(sample.rows, origin, measure=Measure.MANHATTAN))
    if not sizes.any():
        return sample
    usual = sizes <= _LARGE_ROW * np.median(sizes[sizes > 0])
    return sample if usual.all() else subset(backend, sample, np.flatnonzero(usual))
