"""k-means on a random, unbiased sparsification of the rows (Sinha, 2018)."""

from dataclasses import dataclass, replace
from functools import partial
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


@dataclass(frozen=True, kw_only=True)
class Sparsify(SketchMethod):
    """k-means on a random share of the rows' entries."""

    name = "sparsify"
    needs_sample = True  # for the entries' mean magnitude

    keep: float = option("The share of non-zero entries to keep.", default=0.3, check=checks.share)
    sampling: Literal["magnitude", "uniform"] = option(
        "Whether larger entries are more likely to be kept.", default="magnitude"
    )
    dim: int | None = option("Project to so many columns first.", default=None)

    def extra_bytes(self, shape: DataShape) -> int:
        return 0 if self.dim is None else matrix_bytes(shape.d, self.dim)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        original = self.original_problem(data, run, self.dim or 0)
        dense = original if self.dim is None else projected(original, self.dim, "sign")
        sketch, best = self._sparsified(dense), None
        # Starts are dense rows: a sparsified row's inflated norm leaves it alone in its cluster.
        for start in starts(dense):
            best = better(best, self.solution(original, sketch, start))
        return clustering(self, data, best)

    def _sparsified(self, problem: Problem) -> Problem:
        """An entry x is kept with probability min(1, floor + slope * |x|)."""
        data, key = problem.data, problem.run.rng("sparsification")
        magnitude, stored = problem.backend.magnitudes(problem.sample.rows)
        if self.sampling == "magnitude" and stored:
            floor, slope = 0.0, self.keep / max(float(magnitude / stored), 1e-300)
        else:
            floor, slope = self.keep, 0.0
        row_entries = self.keep * stored / len(problem.sample)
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
