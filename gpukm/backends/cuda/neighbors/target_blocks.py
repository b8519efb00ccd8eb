"""The brute-force search for wide or sparse rows, one block of target rows at a time.

kernels/neighbors/candidates.cuh describes the three steps for each target block. The rows are
shuffled, so each block is a random sample, and the blocks grow geometrically. The limits that the
queries have found so far then rule out nearly all of the next block. Only one target block and one
batch of queries are copied at a time.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries, row_values
from gpukm.backends.cuda.neighbors.filters import TARGET_UNIT, filters_for
from gpukm.backends.cuda.neighbors.search import (
    ROW_BYTES,
    Question,
    described_places,
    is_own,
    thread_each,
)
from gpukm.backends.cuda.neighbors.sparse_filters import POSTING_BYTES
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES
from gpukm.backends.cuda.transfer import select, to_device
from gpukm.backends.protocol import OnProgress, Queries, Rows, center_dtype

_FIRST_TARGETS, _MOST_TARGETS = 32, 1 << 14  # rows in a target block
_GROWTH = 4
_TILE_QUERIES = 128
_TILES_PER_PROCESSOR = 8  # in one launch
_MOST_SPARE_BYTES = 1 << 31
_MISSES_PER_HIT = 4  # false positives that any filter is allowed per true one


class TargetBlocks:
    def __init__(self, gpu: Gpu, rows: Rows, manhattan: bool) -> None:
        n, self._real = rows.shape[0], center_dtype(rows.dtype)
        self.order = np.random.default_rng(0).permutation(np.arange(n, dtype=np.int32))
        self.passes, self._manhattan = [(1, 2**31)], manhattan
        self._gpu, self._rows, self._order = gpu, rows, to_device(gpu, self.order)
        self._module = reference_module(gpu, "neighbors/recheck_candidates.cu", rows, manhattan)
        # Bytes per row of a block or a batch: the gathered row, its conversion to the centres'
        # type, its CSR indices or float16 copy, and its padding and error terms.
        sparse, size = isinstance(rows, Csr), rows.dtype.itemsize
        value_bytes = size * (rows.dtype != self._real) + self._real.itemsize + (4 if sparse else 2)
        self._copy_bytes = row_values(rows) * value_bytes + 2 * CHUNK_BYTES
        target_bytes = self._copy_bytes + sparse * row_values(rows) * POSTING_BYTES
        self._room = _working_bytes(gpu, rows) // 2  # half for targets, half for queries
        fitting = max(self._room // target_bytes // TARGET_UNIT, 1) * TARGET_UNIT
        self._most_targets = min(fitting, round_up(min(n, _MOST_TARGETS), TARGET_UNIT))

    def batch_size(self, answer_bytes: int) -> int:
        fitting = self._room // (self._copy_bytes + self._most_targets // 8 + answer_bytes)
        wave = self._gpu.limits.processors * _TILE_QUERIES
        return min(fitting // wave, _TILES_PER_PROCESSOR) * wave or max(fitting, 1)

    def search(self, question: Question, queries: Queries, on_progress: OnProgress) -> None:
        gpu, count = self._gpu, queries.shape[0]
        batch = select(gpu, self._rows, queries) if is_own(queries) else queries
        batch = to_device(gpu, batch, self._real)
        words, tally = self._most_targets // WARP, cupy.zeros(3, np.uint64)
        candidates = {
            "listed": cupy.empty(count, np.int32),
            "limits": cupy.empty(count, np.float64),
            "bits": cupy.empty((count, words), np.uint32),
            "words": words,
        }
        common: dict[str, Any] = {
            "question": question.members,
            "candidates": candidates,
            "tally": tally,
        }

        def list_for(span: slice) -> tuple[dict[str, Any], list[int]]:
            """Lists the queries that need the targets in `span`.

            Returns the targets' `Places` struct and the tally: the number of queries just listed,
            and the hits and misses of the previous target block.
            """
            targets = described_places(gpu, self._order, span, question)
            gpu.module("neighbors/list_queries.cu").run(
                f"list_{question.name}", thread_each(count), count=count, targets=targets, **common
            )
            counts = tally.get().tolist()
            tally.fill(0)
            return targets, counts

        choices = filters_for(gpu, self._rows, self._manhattan, self._most_targets)
        choice, pair_filter, may_be_done = next(choices), None, True
        end = len(self.order) if question.end is None else question.end
        for span in self._blocks(end):
            targets, (listed, hits, misses) = list_for(span)
            on_progress(span.start / end)
            if misses > _MISSES_PER_HIT * hits + choice.most_misses * count * self._most_targets:
                choice, pair_filter = next(choices), None
            if listed:
                pair_filter = pair_filter or choice.make(batch)
                pair_filter(self.order[span], candidates, listed)
                self._module.run(
                    f"recheck_{question.name}",
                    gpu.warps_for(listed),
                    rows=described(self._rows),
                    queries=described_queries(batch),
                    targets=targets,
                    count=listed,
                    **common,
                )
            elif may_be_done:
                # No query needs this block. Each such block still costs a synchronisation, so check
                # whether any query needs any of the remaining rows.
                _, (still_listed, _, _) = list_for(slice(span.start, end))
                if not still_listed:
                    break
            may_be_done = listed > 0
        cupy.cuda.get_current_stream().synchronize()
        on_progress(1.0)

    def _blocks(self, end: int) -> Iterator[slice]:
        start, size = 0, _FIRST_TARGETS
        while start < end:
            yield slice(start, min(start + size, end))
            start, size = start + size, min(_GROWTH * size, self._most_targets)


def _working_bytes(gpu: Gpu, rows: Rows) -> int:
    """The usual scratch memory, or more if the rows leave most of the budget unused."""
    held = 2 * described(rows)["values"].nbytes + ROW_BYTES * rows.shape[0]
    return max(gpu.scratch_rows(1), min((gpu.budget - held) // 16, _MOST_SPARE_BYTES))
