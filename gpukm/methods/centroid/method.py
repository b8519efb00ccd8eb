"""The options and the memory that all methods with k centres have."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray, Measure, center_dtype
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.inputs import on_host
from gpukm.data.sample import sample_rows
from gpukm.data.source import Source
from gpukm.data.stats import LARGEST_VALUE
from gpukm.methods.centroid.seeding import SEEDINGS
from gpukm.methods.method import Method
from gpukm.methods.option import option
from gpukm.metrics import measure_of
from gpukm.models.clustering import Clustering


def _iteration_limit(name: str, value: Any) -> int:
    return min(checks.whole_number(name, value), 2**31 - 1)  # kernels count in int32


@dataclass(frozen=True, kw_only=True)
class CentroidMethod(Method):
    model = Clustering
    center_value_bytes: ClassVar[int] = 96  # for each of k x d: centre, sums, the screen's copies

    k: int = option("The number of clusters.")
    init: Any = option(
        "How to seed the centres, or the k x d centres to start from.",
        default="k-means++",
        choices=SEEDINGS,
    )
    n_init: int = option("How many seeded starts to try; the least inertia wins.", default=1)
    max_iter: int = option(
        "The most iterations from one start.", default=300, check=_iteration_limit
    )
    tol: float = option(
        "Stop when the centres' squared movement is at most this times the mean variance of the "
        "columns, over the rows of non-zero weight. At 0, stop when no label changes.",
        default=1e-4,
    )
    improve: bool = option(
        "Also try a start found by breathing k-means, which escapes local optima.", default=False
    )

    @property
    def measure(self) -> Measure:
        """The cost of a row at its centre."""
        return measure_of(self.metric, squared=True)

    @property
    def needs_sample(self) -> bool:
        """Whether the first pass gathers a sample of the rows."""
        return self.improve or isinstance(self.init, str)

    def checked_against(self, source: Source) -> Self:
        n = source.shape[0]
        if self.k > n:
            raise ValueError(f"k = {self.k} is more than the {n} rows of {source.name}")
        return self if isinstance(self.init, str) else replace(self, init=self._start(source))

    def _start(self, source: Source) -> HostArray:
        shape = self.k, source.shape[1]
        with np.errstate(over="ignore"):
            centers = on_host(self.init, "init").astype(center_dtype(source.dtype), order="C")
        if centers.shape != shape:
            raise ValueError(f"init has shape {centers.shape}, but k x d is {shape}")
        if not (usable := np.abs(centers) <= np.float64(LARGEST_VALUE)).all():
            row, column = np.argwhere(~usable)[0].tolist()
            raise ValueError(f"row {row} of init has {centers[row, column]:g} in column {column}")
        if self.metric == "cosine" and not (nonzero := centers.any(axis=1)).all():
            raise ValueError(f"row {nonzero.argmin()} of init is zero, so it has no direction")
        return centers

    def memory(self, shape: DataShape) -> MemoryNeeds:
        centers = self.k * (shape.d + 1) * self.center_value_bytes
        if shape.dtype == np.float64 or shape.weighted:  # their sums have more limbs
            centers += centers // 2
        rows = sample_rows(shape.n, shape.d, self.k) if self.needs_sample else 0
        sample = rows * (2 * shape.row_bytes + 128)  # it is gathered in pieces, and then joined
        return MemoryNeeds(fixed_bytes=centers + sample + self.extra_bytes(shape), k=self.k)

    def extra_bytes(self, shape: DataShape) -> int:
        """What else this method cannot stream, beside the centres and the sample."""
        return 0
