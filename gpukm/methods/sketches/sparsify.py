"""k-means on a random, unbiased sparsification of the rows (Sinha, 2018)."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Literal

from gpukm import checks
from gpukm.backends.protocol import Block, SketchOps
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.option import option
from gpukm.methods.sketches.project import matrix_bytes, projected
from gpukm.methods.sketches.sketch import SketchMethod
from gpukm.models.clustering import Clustering
from gpukm.run import Run

_SMALL_SAMPLE = 1024


@dataclass(frozen=True, kw_only=True)
class Sparsify(SketchMethod):
    """k-means on a random share of the rows' entries."""

    name = "sparsify"

    keep: float = option("The share of non-zero entries to keep.", default=0.3, check=checks.share)
    sampling: Literal["magnitude", "uniform"] = option(
        "Whether larger entries are more likely to be kept.", default="magnitude"
    )
    dim: int | None = option("Project to so many columns first.", default=None)

    @property
    def needs_sample(self) -> bool:
        """For the entries' mean magnitude. Beside k-means++'s own sample, a small one serves."""
        return self.improve or not self.seeds_from_all_rows

    def projected_columns(self, d: int) -> int:
        return self.dim if self.dim is not None and self.dim < d else 0

    def extra_bytes(self, shape: DataShape) -> int:
        sample = self.seeds_from_all_rows * min(_SMALL_SAMPLE, shape.n) * shape.row_bytes
        return sample + (0 if self.dim is None else matrix_bytes(shape.d, self.dim))

    def fit(self, data: Dataset, run: Run) -> Clustering:
        small = self.seeds_from_all_rows and not run.seeds_from_sample
        original = self.original_problem(data, run, second_sample=small * _SMALL_SAMPLE)
        dense = original if self.dim is None else projected(original, self.dim, "sign")
        # Starts are dense rows: a sparsified row's inflated norm leaves it alone in its cluster.
        every = starts(dense)
        first = next(every)  # the sketch then takes the room that seeding had
        sketch, best = self._sparsified(dense), None
        for start in chain([first], every):
            best = better(best, self.solution(original, sketch, start))
        return clustering(self, data, best)

    def _sparsified(self, problem: Problem) -> Problem:
        """An entry x is kept with probability min(1, floor + slope * |x|)."""
        data, key = problem.data, problem.run.rng("sparsification")
        sample = problem.stats.samples[-1]
        magnitude, stored = problem.backend.magnitudes(sample.rows)
        if self.sampling == "magnitude" and stored:
            floor, slope = 0.0, self.keep / max(float(magnitude / stored), 1e-300)
        else:
            floor, slope = self.keep, 0.0
        row_entries = self.keep * stored / len(sample)
        sketch = data.derived(
            lambda local: partial(_sparsify, local.backend, key, floor, slope),
            d=data.shape[1],
            row_bytes=int(row_entries * (data.center_dtype.itemsize + 4)) + 8,
            k=self.k,
            sparse=True,
        )
        return Problem(problem.method, sketch, problem.run, sketch.stats(variance=self.tol > 0))


def _sparsify(backend: SketchOps, key: int, floor: float, slope: float, block: Block) -> Block:
    return replace(block, rows=backend.sparsify(block, key, floor, slope))
