"""The brute-force search for wide or sparse rows, one block of target rows at a time.

kernels/common/candidates.cuh describes the steps for each target block. The rows are shuffled, so
each block is a random sample, and the limits that it gives rule out nearly all of the next. Only
one target block and one batch of queries are copied at a time.
"""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries, row_values
from gpukm.backends.cuda.neighbors.search import (
    NEIGHBOR_BYTES,
    ROW_BYTES,
    Question,
    described_places,
    in_window,
    is_own,
    thread_each,
)
from gpukm.backends.cuda.neighbors.sparse_filters import POSTING_BYTES, sparse_screens
from gpukm.backends.cuda.reference import Centers, measure_definitions
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.axes import choose_axes
from gpukm.backends.cuda.screens.choice import search_screens
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES, GROUP, TARGET_UNIT
from gpukm.backends.cuda.screens.task import Reducer, Screen, Task, described_candidates
from gpukm.backends.cuda.stats import extent
from gpukm.backends.cuda.transfer import select, to_device
from gpukm.backends.protocol import (
    Array,
    HostArray,
    Measure,
    OnProgress,
    Queries,
    Rows,
    center_dtype,
)
from gpukm.backends.spans import spans

_FIRST_TARGETS, _MOST_TARGETS = 32, 1 << 14  # rows in a target block
_GROWTH = 4
_TILE_QUERIES = 256
_TILES_PER_PROCESSOR = 4  # in one batch
_MOST_SPARE_BYTES = 1 << 31
_MUTUAL_SIZES = 2.0**-30, 2.0**30  # of the largest value, as targets' limits are held in float32


class TargetBlocks:
    """The targets are `rows[order]`. If they are centres, `like` has the rows that will ask."""

    def __init__(
        self,
        gpu: Gpu,
        rows: Rows,
        measure: Measure,
        order: HostArray | None = None,
        like: Rows | None = None,
    ) -> None:
        self.order = shuffled(rows.shape[0]) if order is None else order
        self.gpu, self.rows, self.measure = gpu, rows, measure
        self.places, self.like = to_device(gpu, self.order), rows if like is None else like
        self.norms = None if like is None else Centers(gpu, like, rows, measure).fresh()["norms"]
        self.passes = [(1, 2**31)]
        self._room = _working_bytes(gpu, self.like) // 2  # half for targets, half for queries
        target_bytes = _copy_bytes(rows) + isinstance(rows, Csr) * row_values(rows) * POSTING_BYTES
        fitting = max(self._room // target_bytes // TARGET_UNIT, 1) * TARGET_UNIT
        self.most_targets = min(fitting, len(self.order), _MOST_TARGETS)

    @cached_property
    def axes(self) -> Array | None:
        if not self.measure.adds_squares:
            return None
        return choose_axes(self.gpu, self.rows, len(self.order))

    def batch_size(self, answer_bytes: int) -> int:
        fitting = self._room // (_copy_bytes(self.like) + self.most_targets // 8 + answer_bytes)
        wave = self.gpu.limits.processors * _TILE_QUERIES
        return min(fitting // wave, _TILES_PER_PROCESSOR) * wave or max(fitting, 1)

    def search(
        self, question: Question, queries: Queries, on_progress: OnProgress = lambda _: None
    ) -> None:
        search = _Search(self, question, queries)
        end = len(self.order) if question.end is None else question.end
        start, size = 0, _FIRST_TARGETS
        if search.guesses or (question.has_limits and not question.guesses):
            size = self.most_targets
        may_be_done = True
        while start < end:
            span = slice(start, min(start + size, end))
            listed = search.list_queries(span)
            on_progress(start / end)
            if listed:
                search.compare(span, listed)
            # Each block that no query needs still costs a wait, so ask about all the rest at once.
            elif may_be_done and not search.list_queries(slice(start, end)):
                break
            start, size, may_be_done = span.stop, min(_GROWTH * size, self.most_targets), listed > 0
        on_progress(1.0)

    def suits_mutual(self) -> bool:
        """Whether `search_mutually` saves work. The screens of CSR pairs have no such reducer."""
        if isinstance(self.rows, Csr) or len(self.order) <= self.most_targets:
            return False
        return _MUTUAL_SIZES[0] < extent(self.gpu, self.rows).largest < _MUTUAL_SIZES[1]

    def search_mutually(self, heaps: dict[str, Any], on_progress: OnProgress) -> None:
        """Fills the `Nearest` heaps of all the rows, by the question `MutualNearest`."""
        n, count, done = len(self.order), heaps["count"], 0
        blocks, locks = list(spans(n, self.most_targets)), cupy.zeros(n, np.int32)
        pairs = sum((n - block.start) * (block.stop - block.start) for block in blocks)
        for batch in spans(n, self.batch_size(count * NEIGHBOR_BYTES)):
            members = {"heaps": heaps, "rows": self.places[batch], "locks": locks}
            question = Question("MutualNearest", members, guesses=count, keeper=Reducer.KEEP_MUTUAL)
            search, size = _Search(self, question, self.order[batch]), batch.stop - batch.start
            for block in blocks:
                inside, after = (
                    min(max(at - batch.start, 0), size) for at in (block.start, block.stop)
                )
                # The block's own rows go first, so that they have limits as targets.
                for first, end, serves in (inside, after, 0), (after, size, 1):
                    if first == end:
                        continue
                    members |= {"first": first, "end": end, "serves_targets": serves}
                    search.guesses = count * (block.start == 0)
                    search.list_queries(block)
                    search.compare(block, end - first)
                    done += (end - first) * (block.stop - block.start)
                    on_progress(done / pairs)


class _Search:
    """One batch of queries on its way through the target blocks."""

    def __init__(self, blocks: TargetBlocks, question: Question, queries: Queries) -> None:
        gpu, rows, measure = blocks.gpu, blocks.rows, blocks.measure
        self._gpu, self._blocks, self._question = gpu, blocks, question
        self._count, self._real = queries.shape[0], center_dtype(rows.dtype)
        batch = to_device(
            gpu, select(gpu, rows, queries) if is_own(queries) else queries, self._real
        )
        self._candidates = described_candidates(self._count, blocks.most_targets)
        types = {"Value": rows.dtype, "Real": self._real, "SPARSE": isinstance(batch, Csr)}
        self._module = gpu.module(
            question.file, **types, **measure_definitions(measure), **question.definitions
        )
        self._pairs = {"rows": described(rows), "queries": described_queries(batch, blocks.norms)}
        self._terms, self.guesses = row_values(batch), question.guesses
        if isinstance(rows, Csr):  # each lane merges the two rows on its own
            self._terms, self.guesses = 8 * (self._terms + row_values(rows)), 0
            self._screens = sparse_screens(gpu, batch, measure)
        else:
            given = blocks.most_targets, measure, blocks.like, question.penalized
            # The axes rank too roughly for a guess.
            axes = None if self.guesses else blocks.axes
            self._screens = search_screens(gpu, batch, *given, axes=axes, keeper=question.keeper)
        self._screen: Screen | None = None
        self._rechecked = 0  # the survivors of the last block

    def list_queries(self, span: slice, for_guess: bool = False) -> int:
        """Lists the queries that need the targets in `span`, and returns how many they are."""
        question, tally = self._question, self._candidates["tally"]
        targets = described_places(self._gpu, self._blocks.places, span, question)
        self._block = {"question": question.members, "targets": targets}
        tally[:-1].fill(0)
        has_terms = question.penalized or question.keeper == Reducer.KEEP_MUTUAL
        self._module.run(
            "list_queries",
            thread_each(max(self._count, has_terms * targets["count"])),
            **self._block,
            candidates=self._candidates,
            count=self._count,
            for_guess=int(for_guess),
        )
        return self._count if question.guesses else int(tally.get()[0])

    def compare(self, span: slice, listed: int) -> None:
        """Screens the listed queries, with ever finer screens while that pays, and rechecks."""
        gpu, blocks, candidates = self._gpu, self._blocks, self._candidates
        targets = to_device(gpu, select(gpu, blocks.rows, blocks.order[span]), self._real)
        while True:
            screen = self._screen = self._screen or next(self._screens)
            if self.guesses:
                self._guess(screen, span, targets, listed)
            task = Task(self._question.keeper, candidates, listed, self._question.penalized)
            gpu.run(screen.launches(task, targets))
            given = {"candidates": candidates, "count": listed, "targets": targets.shape[0]}
            self._module.run("count_candidates", gpu.warps_for(listed), **given)
            _, survivors, most, misses = candidates["tally"].get().tolist()
            candidates["tally"][1:-1].fill(0)
            # No screen removes true neighbours, and most of those need no recheck. So go by the
            # share of the last block's survivors that were misses.
            share = misses / self._rechecked if self._rechecked else self.guesses > 0
            waste, pairs = share * (survivors - self.guesses * listed), listed * blocks.most_targets
            if not planning.steps_down(gpu.limits, waste, pairs, self._terms, screen.next_cost):
                break
            self._screen = None
        candidates["tally"].fill(0)
        self._recheck("recheck_candidates", candidates, listed, most)
        self._rechecked, self.guesses = survivors, 0

    def _guess(self, screen: Screen, span: slice, targets: Array, count: int) -> None:
        """Records the `count` listed queries' likeliest targets, and lists them with new limits.

        With two classes per guess, few of the nearest targets share one. Few queries get shorter
        runs, so that more warps have work.
        """
        groups, question = ceil_div(len(targets), GROUP), self._question
        run = TARGET_UNIT // GROUP * max(min(8 * groups // self.guesses, count // 128, 64), 1)
        classes = GROUP * ceil_div(groups, run)
        guesses = {"guesses": cupy.empty((self._count, classes), np.float32), "classes": classes}
        candidates = self._candidates | guesses | {"run": run}
        if question.guesser == Reducer.GUESS_WARD:
            self.list_queries(span, for_guess=True)
        task = Task(question.guesser, candidates, count, question.penalized)
        self._gpu.run(screen.launches(task, targets))
        self._recheck("recheck_guesses", candidates, count, self.guesses, wanted=self.guesses)
        self.list_queries(span)

    def _recheck(self, kernel: str, candidates: Any, listed: int, most: int, **more: int) -> None:
        """No query has over `most` pairs."""
        gpu = self._gpu
        for window in gpu.paced(gpu.limits.windows(listed, most * self._terms, "reference")):
            given = self._block | self._pairs | in_window(candidates, window)
            self._module.run(kernel, gpu.warps_for(window["size"]), **given, **more)


def shuffled(count: int) -> HostArray:
    return np.random.default_rng(0).permutation(np.arange(count, dtype=np.int32))


def _copy_bytes(rows: Rows) -> int:
    """Per row of a block or a batch: the gathered row, its conversion to the centres' type, its CSR
    indices or its screen's copy, and its padding, error terms and classes."""
    real, size = center_dtype(rows.dtype), rows.dtype.itemsize
    value_bytes = size * (rows.dtype != real) + 2 * real.itemsize
    return row_values(rows) * value_bytes + 6 * CHUNK_BYTES


def _working_bytes(gpu: Gpu, rows: Rows) -> int:
    """The usual scratch memory, or more if the rows leave most of the budget unused."""
    held = 2 * described(rows)["values"].nbytes + ROW_BYTES * rows.shape[0]
    return max(gpu.scratch_rows(1), min((gpu.budget - held) // 16, _MOST_SPARE_BYTES))
