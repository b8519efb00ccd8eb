"""k-means after a projection to fewer columns (Boutsidis, Zouzias and Drineas, 2010), or PCA."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Array
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods.problem import Problem, Settings, Solution
from gpukm.methods.sketch import solve_on_sketch
from gpukm.methods.survey import survey
from gpukm.sources.dataset import Dataset

DEFAULT_DIM = 100
_AXIS_BITS = 12  # principal axes are rounded to so many bits, to keep the product exact


@dataclass(frozen=True)
class Project:
    dim: int | None = None
    eps: float | None = None
    projection: str = "sign"
    refine: int = 0

    def __post_init__(self) -> None:
        if self.dim is not None and self.eps is not None:
            raise ValueError("give dim or eps, not both: eps only sets dim to k / eps²")
        if self.dim is not None:
            checks.whole_number("dim", self.dim)
        if self.eps is not None:
            checks.share("eps", self.eps)
        checks.one_of("projection", self.projection, ("sign", "pca"))
        checks.whole_number("refine", self.refine, least=0)

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        original = Problem.of(dataset, settings, sampled=self.projection == "pca")
        dim = self.dim or DEFAULT_DIM
        if self.eps is not None:
            dim = math.ceil(min(settings.k / self.eps / self.eps, dataset.shape[1]))
        sketch = projected(original, int(dim), self.projection)
        return solve_on_sketch(original, sketch, sketch.starts(), self.refine)


def projected(problem: Problem, dim: int, projection: str) -> Problem:
    """The same problem in `dim` columns; the problem itself where that would be no fewer."""
    backend, settings, d = problem.backend, problem.settings, problem.dataset.shape[1]
    if dim >= d:
        return problem
    key = key_for(settings.seed, Purpose.PROJECTION)
    if projection == "sign":
        matrix, matrix_bits, scale = backend.signs(d, dim, key), 0, 1 / math.sqrt(dim)
    else:
        matrix, matrix_bits, scale = (
            _principal_axes(problem, dim, key),
            _AXIS_BITS,
            2.0**-_AXIS_BITS,
        )
    row_bits = 53 - matrix_bits - (d - 1).bit_length()

    def project(rows: Array) -> Array:
        return backend.project(rows, matrix, row_bits, scale)

    width = matrix.shape[1]
    row_bytes = width * problem.dataset.center_dtype.itemsize
    sketch = problem.dataset.sketch(lambda block: project(block.rows), width, row_bytes, problem.k)
    if not isinstance(settings.init, str):
        settings = replace(
            settings, init=backend.to_host(project(backend.to_device(settings.init)))
        )
    sample = problem.sample_if_any
    sample = None if sample is None else replace(sample, rows=project(sample.rows))
    return Problem(sketch, settings, survey(sketch, variance=settings.tol > 0), sample)


def _principal_axes(problem: Problem, dim: int, key: int) -> Array:
    """The sample's leading axes, a column each, as integers of at most 2**_AXIS_BITS."""
    from sklearn.utils.extmath import randomized_svd

    backend, sample = problem.backend, problem.sample
    rows = backend.to_host(sample.rows).astype(np.float64)
    weights = None if sample.weights is None else backend.to_host(sample.weights)
    rows -= np.average(rows, axis=0, weights=weights)
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    rows /= np.abs(rows).max() or 1
    _, _, axes = randomized_svd(rows.astype(np.float32), dim, n_iter=2, random_state=key % 2**32)
    return backend.to_device(np.rint(axes.T * 2.0**_AXIS_BITS), np.float64)
