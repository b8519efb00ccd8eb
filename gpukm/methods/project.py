"""k-means after a projection to fewer columns (Boutsidis, Zouzias and Drineas, 2010), or PCA."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import diags_array, issparse

from gpukm import checks
from gpukm.backends.protocol import Backend, Block, HostArray
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods.problem import Method, Problem, Settings, Solution
from gpukm.methods.sample import host_weights, sample_rows
from gpukm.methods.sketch import solve_on_sketch, surveyed
from gpukm.methods.starts import starts
from gpukm.methods.survey import survey
from gpukm.sources.dataset import Dataset

DEFAULT_DIM = 100
_AXIS_BITS = 12  # principal axes are rounded to so many bits, to keep the product exact
_PCA_COPIES = 4  # of a float32 sample: two in float64


@dataclass(frozen=True)
class Project(Method):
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

    @property
    def needs_sample(self) -> bool:
        return self.projection == "pca"

    def own_bytes(self, shape: tuple[int, int], row_bytes: int, k: int) -> int:
        copies = _PCA_COPIES * self.needs_sample * sample_rows(*shape, k) * row_bytes
        return copies + matrix_bytes(shape[1], self._columns(shape[1], k))

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        dim = self._columns(dataset.shape[1], settings.k)
        original = surveyed(dataset, settings, dim, self.refine)
        sketch = projected(original, dim, self.projection)
        return solve_on_sketch(original, sketch, starts(sketch), self.refine)

    def _columns(self, d: int, k: int) -> int:
        if self.eps is None:
            return int(self.dim or DEFAULT_DIM)
        return math.ceil(min(k / self.eps / self.eps, d))


def matrix_bytes(d: int, dim: int) -> int:
    """A float64 matrix for the rows, and another for the start and the sample."""
    return 16 * d * dim if dim < d else 0


def projected(problem: Problem, dim: int, projection: str) -> Problem:
    """The same problem in `dim` columns; the problem itself where that would be no fewer."""
    backend, settings, d = problem.backend, problem.settings, problem.dataset.shape[1]
    if dim >= d:
        return problem
    key = key_for(settings.seed, Purpose.PROJECTION)
    axes = None
    if projection == "pca":
        axes = problem.watch.recall(partial(_principal_axes, problem, dim, key))
        dim = axes.shape[1]
    projector = partial(_projector, d, dim, key, axes)
    row_bytes = dim * problem.dataset.center_dtype.itemsize
    sketch = problem.dataset.derived(
        lambda holding: projector(holding.backend), dim, row_bytes, problem.k, sparse=False
    )
    project = projector(backend)
    if not isinstance(settings.init, str):
        init = project(Block(backend.to_device(settings.init))).rows
        settings = replace(settings, init=backend.to_host(init))
    samples = list(map(project, problem.survey.samples))
    return Problem(
        sketch, settings, replace(survey(sketch, variance=settings.tol > 0), samples=samples)
    )


def _projector(
    d: int, dim: int, key: int, axes: HostArray | None, backend: Backend
) -> Callable[[Block], Block]:
    if axes is None:
        matrix, matrix_bits, scale = backend.signs(d, dim, key), 0, 1 / math.sqrt(dim)
    else:
        matrix, matrix_bits, scale = backend.to_device(axes), _AXIS_BITS, 2.0**-_AXIS_BITS
    row_bits = 53 - matrix_bits - (d - 1).bit_length()
    return lambda block: replace(block, rows=backend.project(block.rows, matrix, row_bits, scale))


def _principal_axes(problem: Problem, dim: int, key: int) -> HostArray:
    """The sample's leading axes, a column each, as integers of at most 2**_AXIS_BITS."""
    from sklearn.utils.extmath import randomized_svd

    rows = problem.backend.to_host(problem.sample.rows).astype(np.float64)
    weights = host_weights(problem.backend, problem.sample)
    if not issparse(rows):  # centring would fill a sparse matrix
        rows -= np.average(rows, axis=0, weights=weights)
    rows = diags_array(np.sqrt(weights)) @ rows
    rows /= abs(rows).max() or 1
    _, _, axes = randomized_svd(rows.astype(np.float32), dim, n_iter=2, random_state=key % 2**32)
    return np.ascontiguousarray(np.rint(axes.T * 2.0**_AXIS_BITS), np.float64)
