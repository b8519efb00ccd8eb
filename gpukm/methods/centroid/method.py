"""The options and the memory that all methods with k centres have."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray, Measure, center_dtype
from gpukm.data import sphere
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import sample_rows
from gpukm.data.stats import LARGEST_VALUE
from gpukm.methods.centroid.breathing import breathing_rows
from gpukm.methods.centroid.head_start import MOST_STARTS
from gpukm.methods.centroid.rare_rows import SAMPLE_COPIES
from gpukm.methods.centroid.seeding import SEEDINGS, seeding_bytes
from gpukm.methods.centroid.seeding_plan import few_rows
from gpukm.methods.method import Method
from gpukm.methods.option import option
from gpukm.metrics import SPHERES, measure_of
from gpukm.models.clustering import Clustering
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source


def _iteration_limit(name: str, value: Any) -> int:
    return min(checks.whole_number(name, value), 2**31 - 1)  # kernels count in int32


def _with_limbs(size: int, shape: DataShape) -> int:
    """Adjusts a memory estimate: sums of float64 or weighted rows have more limbs."""
    return size + size // 2 if shape.dtype == np.float64 or shape.weighted else size


@dataclass(frozen=True, kw_only=True)
class CentroidMethod(Method):
    model = Clustering
    center_value_bytes: ClassVar[int] = 96  # per value of the centres, with sums and screen copies
    checkpoint_value_bytes: ClassVar[int] = 0  # the same, for extra state in a checkpoint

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
    def fits_unit_vectors(self) -> bool:
        return self.metric in SPHERES

    def labelling_centers(self, centers: HostArray) -> HostArray:
        """The fit's centres as `predict` will have them. A model stores places, which rounds."""
        if not self.fits_unit_vectors:
            return centers
        return sphere.unit_vectors(sphere.places_of(centers, self.metric), self.metric)

    @property
    def needs_sample(self) -> bool:
        """Whether the first pass gathers a uniform sample of the rows."""
        return self.improve or (isinstance(self.init, str) and not self.seeds_from_all_rows)

    @property
    def seeds_from_all_rows(self) -> bool:
        return isinstance(self.init, str) and self.init == "k-means++"

    def preprocessed(self, preprocessing: Preprocessing, dropped: DroppedRows | None) -> Self:
        offsets, is_swapped = preprocessing.offsets, preprocessing.longitude_first
        if isinstance(self.init, str) or (offsets is None and not is_swapped):
            return self
        centers = on_host(self.init, "init")
        if centers.shape[1:] != ((2,) if offsets is None else offsets.shape):
            return self  # `checked_against` refuses it
        return replace(self, init=preprocessing.scaled(centers, np.dtype(np.float64)))

    def checked_against(self, source: Source) -> Self:
        n = source.shape[0]
        if self.k > n:
            raise ValueError(f"k = {self.k} is more than the {n} rows of {source.name}")
        return self if isinstance(self.init, str) else replace(self, init=self._start(source))

    def _start(self, source: Source) -> HostArray:
        shape = self.k, 2 if self.fits_unit_vectors else source.shape[1]
        with np.errstate(over="ignore"):
            centers = on_host(self.init, "init").astype(center_dtype(source.dtype), order="C")
        if centers.shape != shape:
            raise ValueError(f"init has shape {centers.shape}, but k x d is {shape}")
        if not (usable := np.abs(centers) <= np.float64(LARGEST_VALUE)).all():
            row, column = np.argwhere(~usable)[0].tolist()
            raise ValueError(f"row {row} of init has {centers[row, column]:g} in column {column}")
        if self.metric == "cosine" and not (nonzero := centers.any(axis=1)).all():
            raise ValueError(f"row {nonzero.argmin()} of init is zero, so it has no direction")
        if self.fits_unit_vectors:
            return sphere.unit_vectors(centers, self.metric, "row {} of init".format)
        return centers

    def memory(self, shape: DataShape) -> MemoryNeeds:
        fixed = self._center_bytes(shape) + self.start_bytes(shape) + self.extra_bytes(shape)
        return MemoryNeeds(fixed_bytes=fixed + self._checkpoint_bytes(shape), k=self.k)

    def _center_bytes(self, shape: DataShape) -> int:
        return _with_limbs(self.k * (shape.d + 1) * self.center_value_bytes, shape)

    def start_bytes(self, shape: DataShape) -> int:
        """The memory for the uniform sample, and for drawing and improving the starts."""
        whole = self.seeds_from_all_rows and few_rows(shape.n, shape.d, self.k)
        sampled = self.needs_sample or whole  # k-means++ keeps one only if it is all of X
        rows = sample_rows(shape.n, shape.d, self.k) if sampled else 0
        sample, search = rows * (shape.row_bytes + 128), self.search_bytes(shape)
        pieces = rows * shape.row_bytes  # it is gathered in pieces, and then joined
        if not self.needs_sample:
            return max(sample + pieces, search)
        # The first pass may be drawing k-means++'s sample meanwhile, but has no centres yet.
        drawing = self.seeds_from_all_rows * max(search // 2 - self._center_bytes(shape), 0)
        return sample + max(pieces + drawing, search)

    def search_bytes(self, shape: DataShape) -> int:
        """The peak memory for making one start, beyond the uniform sample."""
        seeding = seeding_bytes(self.init, shape, self.k) if isinstance(self.init, str) else 0
        seeding += self.seeds_from_all_rows * min(self.n_init, MOST_STARTS) * shape.row_bytes
        seeding -= self._center_bytes(shape) // 2  # there are no sums yet
        rows = min(sample_rows(shape.n, shape.d, self.k), breathing_rows(self.k)) * self.improve
        return max(seeding, int(SAMPLE_COPIES * rows * shape.row_bytes) * (rows < shape.n))

    def _checkpoint_bytes(self, shape: DataShape) -> int:
        """A checkpoint holds each earlier start, where it ended, and any refinement of that."""
        earlier = (self.n_init if isinstance(self.init, str) else 1) + self.improve - 1
        value_bytes = 3 * shape.dtype.itemsize + _with_limbs(self.checkpoint_value_bytes, shape)
        return shape.checkpointed * earlier * self.k * (shape.d + 1) * value_bytes

    def extra_bytes(self, shape: DataShape) -> int:
        """Any further memory that this method needs even when the rows are streamed."""
        return 0
