"""What a method is given, and what it gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from gpukm.backends.protocol import Array, Block, HostArray, Stopping
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods.sample import Sample, sample_rows
from gpukm.methods.seeding import SEEDINGS
from gpukm.methods.survey import Survey, survey
from gpukm.sources.dataset import Dataset


@dataclass(frozen=True)
class Iteration:
    """One line of a fit's history."""

    number: int
    shift: float  # the sum of the centres' squared movements


@dataclass(frozen=True)
class Solution:
    centers: HostArray
    labels: Array
    inertia: Fraction
    converged: bool
    history: tuple[Iteration, ...]
    unfilled: int  # clusters for which no distinct row was left
    sketch_labels: Array | None = None


@dataclass(frozen=True)
class Settings:
    k: int
    init: str | HostArray
    n_init: int
    max_iter: int
    tol: float
    seed: int


class Problem:
    """Surveyed data, and the settings that every method shares."""

    def __init__(
        self, dataset: Dataset, settings: Settings, surveyed: Survey, sample: Block | None
    ) -> None:
        self.dataset = dataset
        self.backend = dataset.backend
        self.settings = settings
        self.k = settings.k
        self.grid = surveyed.grid
        self.stopping = Stopping(settings.max_iter, settings.tol * surveyed.variance)
        self.sample_if_any = sample

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings, *, sampled: bool = False) -> "Problem":
        """Surveys the data. `sampled` asks for a sample even where seeding needs none."""
        samples: tuple[Sample, ...] = ()
        if sampled or isinstance(settings.init, str):
            size = sample_rows(*dataset.shape, settings.k)
            samples = (Sample(dataset, size, key_for(settings.seed, Purpose.SAMPLE)),)
        surveyed = survey(dataset, variance=settings.tol > 0, samples=samples)
        return cls(dataset, settings, surveyed, samples[0].block if samples else None)

    @property
    def sample(self) -> Block:
        assert self.sample_if_any is not None
        return self.sample_if_any

    def starts(self) -> Iterator[HostArray]:
        init = self.settings.init
        if not isinstance(init, str):
            yield init
            return
        for run in range(self.settings.n_init):
            key = key_for(self.settings.seed, Purpose.SEEDS, run)
            yield SEEDINGS[init](self.dataset, self.sample, self.k, key)


class Method(Protocol):
    """A dataclass whose fields are the method's own options."""

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        """One solution for each start."""
