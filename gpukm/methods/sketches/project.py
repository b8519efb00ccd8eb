"""k-means after a projection to fewer columns (Boutsidis, Zouzias and Drineas, 2010), or PCA."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpukm import checks
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.sample import dense_rows, sample_rows, subset
from gpukm.methods.centroid.problem import Problem, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.option import option
from gpukm.methods.sketches.projection import Kind, matrix_bytes, projected, projector_for
from gpukm.methods.sketches.sketch import LEAST_ROWS, SketchMethod
from gpukm.methods.sketches.trial import Trial
from gpukm.models.clustering import Clustering
from gpukm.run import Run

_DIM_OF_NAMED_PROJECTION = 100
_PCA_COPIES = 4  # PCA makes two float64 copies of the sample, the size of four in float32

_DIMS = 128, 256  # that an automatic projection chooses from, up to half of the columns
_NARROW_DIM = 64  # for rows too narrow for those; on wider ones it is hardly faster
# As a share of the cost. The means average most of it out, and exact iterations remove the rest.
_MOST_NOISE = 0.06
_COLUMNS_PER_ENTRY = 2  # in bytes; CSR rows that are smaller than a projection are left as is
_TRIAL_ROWS = 512
_MOST_TRIAL_CENTERS = 1024


@dataclass(frozen=True, kw_only=True)
class Project(SketchMethod):
    """k-means on a projection of the rows to fewer columns."""

    name = "project"

    dim: int | None = option(
        "The number of columns to project to. By default it is chosen from the data, or is "
        f"{_DIM_OF_NAMED_PROJECTION} if projection is given.",
        default=None,
    )
    eps: float | None = option("Sets dim to k / eps².", default=None, check=checks.share)
    projection: Kind | None = option(
        "Project by a randomised Hadamard transform, on independent random signs, or on the "
        "principal axes of a sample. By default sign if dim or eps is given, and else hadamard.",
        default=None,
    )

    def __post_init__(self) -> None:
        if self.dim is not None and self.eps is not None:
            raise ValueError("give dim or eps, not both: eps only sets dim to k / eps²")
        self.fill_in(projection="sign")

    @property
    def automatic(self) -> bool:
        return self.dim is None and self.eps is None and self.projection is None

    @property
    def needs_sample(self) -> bool:
        return self.projection == "pca" or super().needs_sample

    def projected_columns(self, n: int, d: int) -> int:
        if self.automatic:
            return max(_dims(n, d), default=0)
        if self.eps is None:
            dim = self.dim or _DIM_OF_NAMED_PROJECTION
        else:
            dim = math.ceil(min(self.k / self.eps / self.eps, d))
        return dim if dim < d else 0

    def extra_bytes(self, shape: DataShape) -> int:
        rows = sample_rows(shape.n, shape.d, self.k) if self.projection == "pca" else 0
        rows += self.seeds_from_all_rows * min(rows // 4, shape.n - rows)  # the rare ones
        rows = _PCA_COPIES * rows + 2 * self._trial_sample(shape.n, shape.d)
        dim = self.projected_columns(shape.n, shape.d)
        return rows * shape.row_bytes + matrix_bytes(shape.d, dim)

    def _trial_sample(self, n: int, d: int) -> int:
        """Its size: the rows that are tried, and those that stand in for the centres."""
        tried = self.automatic and bool(_dims(n, d))
        return tried * (_TRIAL_ROWS + min(self.k, _MOST_TRIAL_CENTERS))

    def fit(self, data: Dataset, run: Run) -> Clustering:
        trial_sample = self._trial_sample(*data.shape)
        original, sketch = self.original_problem(data, run, second_sample=trial_sample), None
        if trial_sample:
            sketch = self._chosen(original)
        elif self.projection and (dim := self.projected_columns(*data.shape)):
            sketch = projected(original, projector_for(original, dim, self.projection))
        elif self.projection:
            sketch = original
        gain_share = self.gain_share(data.shape[0]) if trial_sample and sketch else 1
        every = starts(sketch or original, gain_share=gain_share)
        best = self.best_of(every, original, sketch)
        return replace(clustering(self, data, best), dim=(sketch or original).data.shape[1])

    def _chosen(self, problem: Problem) -> Problem | None:
        """The projection to the fewest columns whose noise is small, if there is one."""
        backend, sample = problem.backend, problem.stats.samples[-1]
        dims, count = _dims(*problem.data.shape), len(sample) - _TRIAL_ROWS
        if problem.data.parts.reduce(lambda local: local.sparse, max):
            per_row = backend.magnitudes(sample.rows)[1] / len(sample)
            dims = [dim for dim in dims if dim <= _COLUMNS_PER_ENTRY * per_row]
        if not dims or count < 1:  # the latter if few rows have any weight
            return None
        # There are no seeds yet, as they are drawn from the projection. Random rows stand in.
        chosen = np.arange(count) * len(sample) // count
        others = np.delete(np.arange(len(sample)), chosen)
        centers = dense_rows(backend, sample.rows, chosen)
        trial = Trial(backend, subset(backend, sample, others), centers)
        for dim in dims:
            project = projector_for(problem, dim, "hadamard")
            narrow = project(sample)
            rows, targets = backend.select(narrow.rows, others), backend.take(narrow.rows, chosen)
            noise = trial.noise(backend.nearest(rows, targets))
            if noise.share <= _MOST_NOISE:
                sketch = projected(problem, project, narrow)
                self.stop_at_noise(problem, sketch, noise)
                return sketch
        return None


def _dims(n: int, d: int) -> list[int]:
    if n < LEAST_ROWS or d < 2 * _NARROW_DIM:
        return []
    return [dim for dim in _DIMS if 2 * dim <= d] or [_NARROW_DIM]
