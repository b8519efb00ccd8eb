"""What the density methods share."""

from dataclasses import dataclass

from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.methods.method import Method
from gpukm.neighbors.space import SPACE_METRICS, compared_bytes

_SORTED_COPIES = 12  # copies of sparse distances, made while they are symmetrised


@dataclass(frozen=True, kw_only=True)
class DensityMethod(Method):
    metrics = SPACE_METRICS
    streams = runs_on_cluster = False

    def _needs(self, shape: DataShape, row_bytes: int) -> MemoryNeeds:
        """`row_bytes` per row, plus the index and the model's copy of the rows."""
        self.refuse_checkpoint(shape)
        if self.metric == "precomputed":
            is_sparse = shape.row_bytes != shape.d * shape.dtype.itemsize
            return MemoryNeeds(row_bytes=row_bytes + is_sparse * _SORTED_COPIES * shape.row_bytes)
        row_bytes += shape.row_bytes + compared_bytes(shape, self.metric)
        return MemoryNeeds(row_bytes=row_bytes, indexed=True)
