"""k-means on a random, unbiased sparsification of the rows (Sinha, 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpukm import checks
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods.problem import Method, Problem, Settings, Solution
from gpukm.methods.project import matrix_bytes, projected
from gpukm.methods.sketch import solve_on_sketch, surveyed
from gpukm.methods.starts import starts
from gpukm.methods.survey import survey
from gpukm.sources.dataset import Dataset


@dataclass(frozen=True)
class Sparsify(Method):
    keep: float = 0.3
    sampling: str = "magnitude"
    dim: int | None = None
    refine: int = 0

    needs_sample = True

    def __post_init__(self) -> None:
        checks.share("keep", self.keep)
        checks.one_of("sampling", self.sampling, ("magnitude", "uniform"))
        if self.dim is not None:
            checks.whole_number("dim", self.dim)
        checks.whole_number("refine", self.refine, least=0)

    def own_bytes(self, shape: tuple[int, int], row_bytes: int, k: int) -> int:
        return 0 if self.dim is None else matrix_bytes(shape[1], int(self.dim))

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        original = surveyed(dataset, settings, int(self.dim or 0), self.refine)
        dense = original if self.dim is None else projected(original, int(self.dim), "sign")
        # Starts are dense rows: a sparsified row's inflated norm leaves it alone in its cluster.
        return solve_on_sketch(original, self._sparsified(dense), starts(dense), self.refine)

    def _sparsified(self, problem: Problem) -> Problem:
        backend, dataset, settings = problem.backend, problem.dataset, problem.settings
        magnitude, stored = backend.magnitudes(problem.sample.rows)
        keep = float(self.keep)
        if self.sampling == "magnitude" and stored:
            floor, slope = 0.0, keep / max(float(magnitude / stored), 1e-300)
        else:
            floor, slope = keep, 0.0
        key = key_for(settings.seed, Purpose.SPARSIFICATION)
        entries = keep * stored / len(problem.sample)
        sketch = dataset.derived(
            lambda holding: (
                lambda block: replace(
                    block, rows=holding.backend.sparsify(block, key, floor, slope)
                )
            ),
            dataset.shape[1],
            int(entries * (dataset.center_dtype.itemsize + 4)) + 8,
            problem.k,
            sparse=True,
        )
        return Problem(sketch, settings, survey(sketch, variance=settings.tol > 0))
