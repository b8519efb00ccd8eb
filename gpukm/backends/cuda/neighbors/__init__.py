"""Neighbour searches: a k-d tree for up to 8 dense columns, and filtered brute force otherwise."""

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr
from gpukm.backends.cuda.neighbors import tree
from gpukm.backends.cuda.neighbors.index import CudaIndex
from gpukm.backends.cuda.neighbors.search import ROW_BYTES
from gpukm.backends.cuda.neighbors.target_blocks import TargetBlocks
from gpukm.backends.protocol import Measure, NeighborIndex, OnProgress, Rows


def neighbor_index(
    gpu: Gpu, rows: Rows, measure: Measure = Measure.SQUARED, on_progress: OnProgress | None = None
) -> NeighborIndex:
    layout = tree.Tree if _uses_tree(rows.shape[1], isinstance(rows, Csr)) else TargetBlocks
    return CudaIndex(gpu, layout(gpu, rows, measure), rows, measure, on_progress)


def index_bytes(_: Gpu, d: int, row_bytes: int, sparse: bool) -> int:
    return ROW_BYTES + (tree.row_bytes(d) if _uses_tree(d, sparse) else 0)


def _uses_tree(d: int, sparse: bool) -> bool:
    return d <= tree.MOST_COLUMNS and not sparse
