"""`NeighborIndex` on a GPU: it runs each question in batches, on a tree or on target blocks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.neighbors.search import (
    NEIGHBOR_BYTES,
    Layout,
    Question,
    is_own,
    sort_nearest,
)
from gpukm.backends.cuda.neighbors.target_blocks import TargetBlocks
from gpukm.backends.cuda.transfer import to_device, to_host
from gpukm.backends.protocol import Array, HostArray, Measure, OnProgress, Queries, Rows
from gpukm.backends.spans import spans


class CudaIndex:
    def __init__(
        self, gpu: Gpu, layout: Layout, rows: Rows, measure: Measure, on_progress: OnProgress | None
    ) -> None:
        self.order = layout.order
        self._gpu, self._layout, self._on_progress = gpu, layout, on_progress
        self._checked = gpu, rows, measure

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        shared = {
            "limit": float(limit),
            "weights": None if weights is None else self._sent(weights, np.int64),
            "enough": enough,
        }
        totals = np.empty(len(self.order), np.int64)
        for span in self._batches(self.order):
            found = cupy.zeros(span.stop - span.start, np.int64)
            self._search(Question("WeightWithin", shared | {"totals": found}), self.order, span)
            totals[self.order[span]] = found.get()
        spot_checks.neighbor_counts(*self._checked, totals, (limit, weights, enough))
        return totals

    def components(self, limit: float, members: HostArray) -> HostArray:
        n, numbers = len(members), np.arange(len(members), dtype=np.int32)
        parents, labels = self._sent(numbers), self._sent(np.where(members, numbers, -1))
        cache_roots = self._gpu.module("neighbors/labels.cu").bind(
            "cache_roots", self._gpu.threads_for(n), parents=parents, count=n, labels=labels
        )
        places = np.flatnonzero(members[self.order])
        queries, passes = self.order[places], self._layout.passes
        shared = {"limit": float(limit), "labels": labels, "parents": parents}
        for number, (done_span, pass_span) in enumerate(passes):
            shared |= {"span": pass_span, "done_span": done_span}
            for span in self._batches(queries):
                own = {"rows": self._sent(queries[span]), "places": self._sent(places[span])}
                end = int(places[span][-1])
                question = Question("Components", shared | own, cache_roots, end)
                self._search(question, queries, span, number, len(passes))
        cache_roots()
        return to_host(self._gpu, labels)

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        shared = {"limit": float(limit), "labels": self._sent(labels)}
        least = np.empty(queries.shape[0], np.int32)
        for span in self._batches(queries):
            found = cupy.full(span.stop - span.start, -1, np.int32)
            self._search(Question("LeastLabel", shared | {"least": found}), queries, span)
            found.get(out=least[span])
        return least

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        layout, distances = self._layout, np.empty((queries.shape[0], count))
        rows = np.empty(distances.shape, np.int32)
        is_all = is_own(queries) and np.array_equal(queries, self.order)
        if is_all and isinstance(layout, TargetBlocks) and layout.suits_mutual():
            heaps = _empty_heaps(len(rows), count)
            layout.search_mutually(heaps, partial(self._report, 0, 1, 1))
            for span in self._batches(queries, count * NEIGHBOR_BYTES):
                some = _heaps(heaps["distances"][span], heaps["rows"][span])
                self._fetch(some, distances[span], rows[span])
            distances, rows = distances[queries], rows[queries]
        else:
            for span in self._batches(queries, count * NEIGHBOR_BYTES):
                heaps = _empty_heaps(span.stop - span.start, count)
                self._search(Question("Nearest", heaps, guesses=count), queries, span)
                self._fetch(heaps, distances[span], rows[span])
        if is_own(queries):
            spot_checks.core_distances(*self._checked, queries, distances)
        return distances, rows

    def merge_nearest(
        self, queries: Rows, numbers: HostArray, distances: HostArray, rows: HostArray
    ) -> tuple[HostArray, HostArray]:
        count, sent = rows.shape[1], self._sent(numbers)
        for span in self._batches(queries, count * NEIGHBOR_BYTES):
            # A list in descending order is a heap.
            lists = self._sent(distances[span, ::-1], np.float64), self._sent(rows[span, ::-1])
            heaps, guesses = _heaps(*lists, sent), count * bool((rows[span, -1] < 0).any())
            question = Question("Nearest", heaps, guesses=guesses, has_limits=True)
            self._search(question, queries, span)
            self._fetch(heaps, distances[span], rows[span])
        return distances, rows

    def _fetch(self, heaps: dict[str, Any], distances: HostArray, rows: HostArray) -> None:
        """Sorts the heaps, and moves them into the two arrays."""
        sort_nearest(self._gpu, Question("Nearest", heaps))
        heaps.pop("distances").get(out=distances)
        heaps.pop("rows").get(out=rows)

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        positions = np.empty_like(self.order)
        positions[self.order] = np.arange(len(positions))
        queries, components, floors = self.order[queries], components[positions], floors[positions]
        shared = {
            "labels": self._sent(components),
            "floors": self._sent(floors, np.float64),
            "ceilings": self._sent(ceilings, np.float64),
        }
        weights, ends = np.empty(len(queries)), np.empty(len(queries), np.int32)
        for span in self._batches(queries):
            own = {
                "rows": self._sent(queries[span]),
                "weights": cupy.full(span.stop - span.start, np.inf, np.float64),
                "ends": cupy.full(span.stop - span.start, -1, np.int32),
            }
            self._search(Question("NearestOutside", shared | own), queries, span)
            own["weights"].get(out=weights[span])
            own["ends"].get(out=ends[span])
        lowered = to_host(self._gpu, shared["ceilings"])
        # Keep only each component's lightest edges. Which heavier ones were found on the way
        # depends on the threads' timing.
        ends[weights > lowered[components[queries]]] = -1
        return lowered, ends

    def _sent(self, values: HostArray, dtype: DTypeLike = np.int32) -> Array:
        return to_device(self._gpu, values, dtype)

    def _batches(self, queries: Queries, answer_bytes: int = 16) -> Iterator[slice]:
        return spans(queries.shape[0], self._layout.batch_size(answer_bytes))

    def _search(
        self, question: Question, queries: Queries, span: slice, number: int = 0, passes: int = 1
    ) -> None:
        """Searches one batch of queries. `number` and `passes` are only for the progress bar."""
        n = queries.shape[0]
        report = partial(self._report, number * n + span.start, span.stop - span.start, passes * n)
        self._layout.search(question, queries[span], report)

    def _report(self, before: int, size: int, total: int, share: float) -> None:
        if self._on_progress:
            self._on_progress((before + share * size) / total)


def _heaps(distances: Array, rows: Array, numbers: Array | None = None) -> dict[str, Any]:
    """The `Nearest` struct of kernels/neighbors/questions.cuh."""
    unused = {"weights": None, "prices": None}
    return {
        "distances": distances,
        "rows": rows,
        "numbers": numbers,
        "count": rows.shape[1],
    } | unused


def _empty_heaps(queries: int, count: int) -> dict[str, Any]:
    shape = queries, count
    return _heaps(cupy.full(shape, np.inf, np.float64), cupy.full(shape, -1, np.int32))
