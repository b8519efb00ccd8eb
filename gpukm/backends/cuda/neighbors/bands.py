"""Wide or sparse rows, searched a *band* at a time; kernels/neighbors/candidates.cuh names the steps.

The rows are shuffled and the bands grow, so each leaves the queries with limits that rule out
nearly all of the next. No copy of the rows outlasts a band or a batch.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries, row_values
from gpukm.backends.cuda.neighbors.markers import BAND_UNIT, markers_for
from gpukm.backends.cuda.neighbors.search import (
    ROW_BYTES,
    Question,
    described_places,
    is_own,
    thread_each,
)
from gpukm.backends.cuda.neighbors.sparse_markers import POSTING_BYTES
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES
from gpukm.backends.cuda.transfer import select, to_device
from gpukm.backends.protocol import OnProgress, Queries, Rows, center_dtype

_FIRST_BAND, _MOST_BAND = 32, 1 << 14
_GROWTH = 4
_TILE_QUERIES = 128
_TILES_PER_PROCESSOR = 8  # in one launch
_MOST_SPARE_BYTES = 1 << 31
_MISSES_PER_HIT = 4  # that any marker may have


class Bands:
    def __init__(self, gpu: Gpu, rows: Rows, manhattan: bool) -> None:
        n, self._real = rows.shape[0], center_dtype(rows.dtype)
        self.order = np.random.default_rng(0).permutation(np.arange(n, dtype=np.int32))
        self.passes, self._manhattan = [(1, 2**31)], manhattan
        self._gpu, self._rows, self._order = gpu, rows, to_device(gpu, self.order)
        self._module = reference_module(gpu, "neighbors/recheck_candidates.cu", rows, manhattan)
        # A copy of a row, the same in the centres' type, its columns or factors, and its terms.
        sparse, size = isinstance(rows, Csr), rows.dtype.itemsize
        value_bytes = size * (rows.dtype != self._real) + self._real.itemsize + (4 if sparse else 2)
        self._copy_bytes = row_values(rows) * value_bytes + 2 * CHUNK_BYTES
        band_bytes = self._copy_bytes + sparse * row_values(rows) * POSTING_BYTES
        self._room = _working_bytes(gpu, rows) // 2  # for a band, and again for a batch
        fitting = max(self._room // band_bytes // BAND_UNIT, 1) * BAND_UNIT
        self._most_band = min(fitting, round_up(min(n, _MOST_BAND), BAND_UNIT))

    def batch_size(self, answer_bytes: int) -> int:
        fitting = self._room // (self._copy_bytes + self._most_band // 8 + answer_bytes)
        wave = self._gpu.limits.processors * _TILE_QUERIES
        return min(fitting // wave, _TILES_PER_PROCESSOR) * wave or max(fitting, 1)

    def search(self, question: Question, queries: Queries, on_progress: OnProgress) -> None:
        gpu, count = self._gpu, queries.shape[0]
        batch = select(gpu, self._rows, queries) if is_own(queries) else queries
        batch = to_device(gpu, batch, self._real)
        words, tally = self._most_band // WARP, cupy.zeros(3, np.uint64)
        marks = {
            "listed": cupy.empty(count, np.int32),
            "limits": cupy.empty(count, np.float64),
            "bits": cupy.empty((count, words), np.uint32),
            "words": words,
        }
        common: dict[str, Any] = {"question": question.members, "marks": marks, "tally": tally}

        def list_for(span: slice) -> tuple[dict[str, Any], list[int]]:
            """Its places, and the tally, whose hits and misses are those of the band before."""
            band = described_places(gpu, self._order, span, question)
            gpu.module("neighbors/list_queries.cu").run(
                f"list_{question.name}", thread_each(count), count=count, band=band, **common
            )
            counts = tally.get().tolist()
            tally.fill(0)
            return band, counts

        choices = markers_for(gpu, self._rows, self._manhattan, self._most_band)
        choice, marker, may_be_done = next(choices), None, True
        end = len(self.order) if question.end is None else question.end
        for span in self._bands(end):
            band, (listed, hits, misses) = list_for(span)
            on_progress(span.start / end)
            if misses > _MISSES_PER_HIT * hits + choice.most_misses * count * self._most_band:
                choice, marker = next(choices), None
            if listed:
                marker = marker or choice.make(batch)
                marker(self.order[span], marks, listed)
                self._module.run(
                    f"marks_{question.name}",
                    gpu.warps_for(listed),
                    rows=described(self._rows),
                    queries=described_queries(batch),
                    band=band,
                    count=listed,
                    **common,
                )
            elif may_be_done:  # an idle band still costs a wait, so ask about all the rest at once
                _, (still_listed, _, _) = list_for(slice(span.start, end))
                if not still_listed:
                    break
            may_be_done = listed > 0
        cupy.cuda.get_current_stream().synchronize()
        on_progress(1.0)

    def _bands(self, end: int) -> Iterator[slice]:
        start, size = 0, _FIRST_BAND
        while start < end:
            yield slice(start, min(start + size, end))
            start, size = start + size, min(_GROWTH * size, self._most_band)


def _working_bytes(gpu: Gpu, rows: Rows) -> int:
    """The budget's share for scratch memory, or more where the rows leave most of it unused."""
    held = 2 * described(rows)["values"].nbytes + ROW_BYTES * rows.shape[0]
    return max(gpu.scratch_rows(1), min((gpu.budget - held) // 16, _MOST_SPARE_BYTES))
