"""k-means after a projection to fewer columns (Boutsidis, Zouzias and Drineas, 2010), or PCA."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import diags_array, issparse

from gpukm import checks
from gpukm.backends.protocol import Backend, Block, HostArray
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.sample import dense_rows, host_weights, sample_rows
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.rare_rows import with_rare_rows
from gpukm.methods.centroid.starts import starts
from gpukm.methods.option import option
from gpukm.methods.sketches.sketch import SketchMethod
from gpukm.models.clustering import Clustering
from gpukm.run import Run

DEFAULT_DIM = 100
_AXIS_BITS = 12  # principal axes are rounded to so many bits, to keep the product exact
_PCA_COPIES = 4  # PCA makes two float64 copies of the sample, the size of four in float32


@dataclass(frozen=True, kw_only=True)
class Project(SketchMethod):
    """k-means on a projection of the rows to fewer columns."""

    name = "project"

    dim: int | None = option(
        f"The number of columns to project to; {DEFAULT_DIM} without dim or eps.", default=None
    )
    eps: float | None = option("Sets dim to k / eps².", default=None, check=checks.share)
    projection: Literal["sign", "pca"] = option(
        "Project on random signs, or on the principal axes of a sample.", default="sign"
    )

    def __post_init__(self) -> None:
        if self.dim is not None and self.eps is not None:
            raise ValueError("give dim or eps, not both: eps only sets dim to k / eps²")

    @property
    def needs_sample(self) -> bool:
        return self.projection == "pca" or super().needs_sample

    def extra_bytes(self, shape: DataShape) -> int:
        rows = sample_rows(shape.n, shape.d, self.k) if self.projection == "pca" else 0
        rows += self.seeds_from_all_rows * min(rows // 4, shape.n - rows)  # the rare ones
        return _PCA_COPIES * rows * shape.row_bytes + matrix_bytes(shape.d, self._dim(shape.d))

    def fit(self, data: Dataset, run: Run) -> Clustering:
        original = self.original_problem(data, run)
        sketch, best = projected(original, self._dim(data.shape[1]), self.projection), None
        for start in starts(sketch):
            best = better(best, self.solution(original, sketch, start))
        return clustering(self, data, best)

    def projected_columns(self, d: int) -> int:
        return dim if (dim := self._dim(d)) < d else 0

    def _dim(self, d: int) -> int:
        if self.eps is None:
            return self.dim or DEFAULT_DIM
        return math.ceil(min(self.k / self.eps / self.eps, d))


def matrix_bytes(d: int, dim: int) -> int:
    """A float64 matrix for the rows, and another for the start and the sample."""
    return 16 * d * dim if dim < d else 0


def projected(problem: Problem, dim: int, projection: str) -> Problem:
    """The same problem in `dim` columns; the problem itself where that would be no fewer."""
    backend, method, run, d = problem.backend, problem.method, problem.run, problem.data.shape[1]
    if dim >= d:
        return problem
    key, axes = run.rng("projection"), None
    if projection == "pca":
        dim = min(dim, len(problem.sample))  # the sample has no more axes
        axes = run.checkpoint(partial(_principal_axes, problem, dim, key), (d, dim))
    sketch = problem.data.derived(
        lambda local: _Projection(local.backend, d, dim, key, axes),
        d=dim,
        row_bytes=dim * problem.data.center_dtype.itemsize,
        k=problem.k,
        sparse=False,
    )
    project = _Projection(backend, d, dim, key, axes)
    if not isinstance(method.init, str):
        init = project(Block(backend.to_device(method.init))).rows
        method = replace(method, init=backend.to_host(init))
    samples = [project(sample) for sample in problem.stats.samples]
    stats = replace(sketch.stats(variance=method.tol > 0), samples=samples)
    return Problem(method, sketch, run, stats)


class _Projection:
    """Projects blocks on the given `axes`, or without them on random signs."""

    def __init__(
        self, backend: Backend, d: int, dim: int, key: int, axes: HostArray | None
    ) -> None:
        self._backend = backend
        if axes is None:
            self._matrix, self._scale, bits = backend.signs(d, dim, key), 1 / math.sqrt(dim), 0
        else:
            self._matrix, self._scale, bits = backend.to_device(axes), 2.0**-_AXIS_BITS, _AXIS_BITS
        self._row_bits = 53 - bits - (d - 1).bit_length()  # a sum of d products is then exact

    def __call__(self, block: Block) -> Block:
        rows = self._backend.project(block.rows, self._matrix, self._row_bits, self._scale)
        return replace(block, rows=rows)


def _principal_axes(problem: Problem, dim: int, key: int) -> HostArray:
    """The sample's leading axes, a column each, as integers of at most 2**_AXIS_BITS."""
    from sklearn.utils.extmath import randomized_svd

    backend, sample = problem.backend, problem.sample
    if problem.method.seeds_from_all_rows and not problem.run.seeds_from_sample:
        # A far group that the axes did not see would be lost to the seeding.
        anchor = dense_rows(backend, sample.rows, np.array([len(sample) // 2]))
        sample, _ = with_rare_rows(
            problem.data, problem.stats, sample, problem.objective, anchor, key
        )
    rows, weights = backend.to_host(sample.rows).astype(np.float64), host_weights(backend, sample)
    del sample
    if not issparse(rows):  # centring would fill a sparse matrix
        rows -= np.average(rows, axis=0, weights=weights)
    rows = diags_array(np.sqrt(weights)) @ rows
    rows /= abs(rows).max() or 1
    _, _, axes = randomized_svd(rows.astype(np.float32), dim, n_iter=2, random_state=key % 2**32)
    return np.ascontiguousarray(np.rint(axes.T * 2.0**_AXIS_BITS), np.float64)
