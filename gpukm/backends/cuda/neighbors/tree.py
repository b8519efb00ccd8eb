"""The k-d tree. In kernels/neighbors/, kd_tree.cu builds it and search_tree.cu walks it."""

from itertools import pairwise

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.rows import described, module_for
from gpukm.backends.cuda.neighbors.search import (
    Question,
    described_places,
    is_own,
    root_height,
    thread_each,
)
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.cuda.transfer import to_device, to_host
from gpukm.backends.protocol import Array, Measure, OnProgress, Queries

MOST_COLUMNS = 8  # with more, boxes rule out too little to beat the tensor cores
_SORT_BYTES = 48  # per row: its key, and argsort's copy of it, result and buffers
_QUERIES_PER_PROCESSOR = 4096
_THREADS = 128  # small, because a block holds its SM's resources until its slowest warp ends
_PASS_LEVELS = 4


def padded_width(d: int) -> int:
    return max(1 << (d - 1).bit_length(), 2)


def row_bytes(d: int) -> int:
    """Peak bytes per row: for the sort or, after it, for the points and up to 4 boxes per leaf."""
    return max(_SORT_BYTES, 10 * padded_width(d))


class Tree:
    def __init__(self, gpu: Gpu, rows: Array, measure: Measure) -> None:
        self._gpu, self._rows, self._order = gpu, rows, kd_order(gpu, rows)
        self.order = to_host(gpu, self._order)
        points, height = gather_points(gpu, rows, self._order), root_height(len(rows))
        self._tree = {"points": points, "boxes": self._boxes(points, height)}
        self._measure = measure
        # `components` connects the rows within small subtrees first, and then within ever larger
        # ones. A subtree that one pass has fully connected can be skipped as a whole in the next.
        heights = range(0, height + _PASS_LEVELS, _PASS_LEVELS)
        self.passes = list(pairwise([1, *(WARP << each for each in heights)]))

    def _boxes(self, points: Array, height: int) -> Array:
        pitch, module = points.shape[1], module_for(self._gpu, "neighbors/kd_tree.cu", self._rows)
        boxes = cupy.empty((2 << height, 2, pitch), np.float64)
        for depth in range(height, -1, -1):
            module.run(
                "bound_level",
                self._gpu.threads_for(pitch << depth),
                points=points if depth == height else None,
                count=len(self.order),
                pitch=pitch,
                nodes=1 << depth,
                boxes=boxes,
            )
        return boxes

    def batch_size(self, answer_bytes: int) -> int:
        fitting = self._gpu.scratch_rows(answer_bytes + row_bytes(self._rows.shape[1]))
        # Every batch rebuilds the tree of label ranges, so a large index needs large batches.
        most = max(self._gpu.limits.processors * _QUERIES_PER_PROCESSOR, len(self.order) // 64)
        return min(fitting, most) // WARP * WARP or fitting

    def search(self, question: Question, queries: Queries, on_progress: OnProgress) -> None:
        gpu, count = self._gpu, len(queries)
        if is_own(queries):
            order, points = None, gather_points(gpu, self._rows, to_device(gpu, queries, np.int32))
        else:  # sort them, so that a warp's 32 queries are near each other
            order = kd_order(gpu, queries)
            points = gather_points(gpu, queries, order)
        given = {"WIDTH": points.shape[1], **question.definitions}
        reference_module(gpu, "neighbors/search_tree.cu", points, self._measure, **given).run(
            "search_tree",
            thread_each(count, _THREADS),
            question=question.members,
            tree=self._tree,
            places=described_places(gpu, self._order, slice(0, len(self.order)), question),
            batch={"points": points, "queries": order, "count": count},
        )
        gpu.wait()
        on_progress(1.0)


def kd_order(gpu: Gpu, rows: Array) -> Array:
    """The row numbers in k-d tree order: each aligned block of 32, 64, 128, ... is one node."""
    n, module = len(rows), module_for(gpu, "neighbors/kd_tree.cu", rows)
    order, keys = to_device(gpu, np.arange(n, dtype=np.int32)), cupy.empty(n, np.uint64)
    spare, config = cupy.empty(n, np.int32), gpu.threads_for(n)
    for height in range(root_height(n), 0, -1):
        span = WARP << height
        module.run("split_keys", config, rows=described(rows), order=order, span=span, keys=keys)
        module.run(
            "reorder", config, order=order, sources=cupy.argsort(keys), count=n, sorted=spare
        )
        order, spare = spare, order
    return order


def gather_points(gpu: Gpu, rows: Array, chosen: Array) -> Array:
    """The chosen rows as float64, padded to whole leaves and to a power-of-two width."""
    points = cupy.empty((round_up(len(chosen), WARP), padded_width(rows.shape[1])), np.float64)
    module_for(gpu, "neighbors/kd_tree.cu", rows).run(
        "gather_points",
        gpu.threads_for(points.size),
        rows=described(rows),
        chosen=chosen,
        count=len(chosen),
        slots=len(points),
        pitch=points.shape[1],
        points=points,
    )
    return points
