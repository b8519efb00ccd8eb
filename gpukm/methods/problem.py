"""What a method is given, and what it gives back."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import ClassVar

from gpukm.backends.protocol import Array, Block, HostArray, Measure, Stopping
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods import cosine
from gpukm.methods.descent import Descent, Watch
from gpukm.methods.members import Members, Objective
from gpukm.methods.sample import Picks, sample_rows
from gpukm.methods.survey import Survey, survey
from gpukm.sources.dataset import Dataset, Parts

K_MEANS_METRICS = {"euclidean": Measure.SQUARED, "cosine": Measure.COSINE}


@dataclass(frozen=True)
class Settings:
    k: int
    metric: str
    measure: Measure
    init: str | HostArray
    n_init: int
    max_iter: int
    tol: float
    seed: int
    improve: bool
    sampled: bool  # whether seeding, the local search or the method needs a sample
    watch: Watch = field(default_factory=Watch)


@dataclass(frozen=True)
class Solution:
    descent: Descent
    inertia: Fraction
    labels: Parts[Array]
    sketch_labels: Parts[Array] | None = None
    medoid_indices: HostArray | None = None


class Method:
    """A dataclass whose fields are the method's own options."""

    metrics: ClassVar[Mapping[str, Measure]] = {"euclidean": Measure.SQUARED}  # the default first
    takes_sparse: ClassVar[bool] = True
    streams: ClassVar[bool] = True
    spreads: ClassVar[bool] = True  # over a cluster
    center_value_bytes: ClassVar[int] = 96  # float32 centres, their sums and the screen's copies

    @property
    def needs_sample(self) -> bool:
        """Even from a given start."""
        return False

    def own_bytes(self, shape: tuple[int, int], row_bytes: int, k: int) -> int:
        """What it cannot stream, beside the centres and the sample."""
        return 0

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        """One solution for each start."""
        raise NotImplementedError


class Problem:
    """Surveyed data, and the settings that every method shares."""

    def __init__(self, dataset: Dataset, settings: Settings, surveyed: Survey) -> None:
        self.dataset = dataset
        self.backend = dataset.backend
        self.settings = settings
        self.survey = surveyed
        self.k = settings.k
        self.watch = settings.watch
        self.objective = Objective(settings.k, surveyed.grid, settings.measure)
        self.stopping = Stopping(settings.max_iter, settings.tol * surveyed.variance)

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings, *, trial_rows: int = 0) -> "Problem":
        """Surveys the data. `trial_rows` asks for a sample apart from the usual one."""
        (n, d), watch = dataset.shape, settings.watch
        sizes = [sample_rows(n, d, settings.k) * settings.sampled, trial_rows]
        picks = [cls.picks(dataset, settings, size, run) for run, size in enumerate(sizes) if size]
        spherical = settings.measure == Measure.COSINE
        if spherical:
            dataset = cosine.on_unit_sphere(dataset, settings.k)
        surveyed = survey(
            dataset, variance=settings.tol > 0, fingerprint=watch.journal is not None, picks=picks
        )
        if watch.journal:
            watch.journal.check_data(surveyed.fingerprint)
        return (
            cls._spherical(dataset, settings, surveyed)
            if spherical
            else cls(dataset, settings, surveyed)
        )

    @staticmethod
    def picks(dataset: Dataset, settings: Settings, size: int, run: int) -> Picks:
        n, key = dataset.shape[0], key_for(settings.seed, Purpose.SAMPLE, run)
        return Picks.draw(n, min(size, n), dataset.weights, key)

    @classmethod
    def _spherical(cls, dataset: Dataset, settings: Settings, surveyed: Survey) -> "Problem":
        backend = dataset.backend
        if not surveyed.weight:
            raise ValueError("every row of X of any weight is zero, so none has a direction")
        if not isinstance(settings.init, str):
            settings = replace(settings, init=cosine.unit_centers(backend, settings.init))
        samples = [cosine.directed(backend, sample) for sample in surveyed.samples]
        return cls(dataset, settings, replace(surveyed, samples=samples))

    @property
    def sample(self) -> Block:
        return self.survey.samples[0]

    def solution(self, members: Parts[Members], descent: Descent) -> Solution:
        """The last pass: label every row by the final centres, and add up what that costs."""
        inertia, labels = settle(members, descent.centers)
        if self.objective.measure == Measure.COSINE:
            inertia += cosine.cost_of_zero_rows(self.dataset, self.survey.weight)
        return Solution(descent, inertia, labels)


def settle(members: Parts[Members], centers: HostArray) -> tuple[Fraction, Parts[Array]]:
    settled = members.map(partial(_settle, centers))
    return settled.reduce(operator.itemgetter(0), operator.add), settled.map(operator.itemgetter(1))


def _settle(centers: HostArray, members: Members) -> tuple[Fraction, Array]:
    backend, measure = members.holding.backend, members.objective.measure
    targets, inertia = backend.to_device(centers), Fraction(0)
    for block, labels in members.blocks(targets):
        inertia += backend.total(backend.costs(block.rows, targets, labels, measure), block.weights)
    return inertia, members.labels
