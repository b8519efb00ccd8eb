"""What the two traversals share: the question that is asked, and the labels that skip rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import cupy
import numpy as np

from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Definition, Launch, LaunchConfig
from gpukm.backends.cuda.screens.task import Reducer
from gpukm.backends.protocol import Array, HostArray, OnProgress, Queries

ROW_BYTES = 32  # per row: the order, two copies of its label, a floor and a ceiling
NEIGHBOR_BYTES = 32  # per neighbour of a query: its entry in the heap, and the classes of a guess


class Question(NamedTuple):
    """A question of kernels/neighbors/question.cuh, for one batch of queries."""

    name: str  # of its struct
    members: Mapping[str, Any]
    renew_labels: Launch | None = None  # for a question whose answers change the labels
    end: int | None = None  # no query needs the rows from this place of the order on
    guesses: int = 0  # for the nearest few: how many targets give a query its first limit
    has_limits: bool = False  # from the start, so the first target blocks need not be small
    guesser: Reducer = Reducer.GUESS
    keeper: Reducer = Reducer.KEEP
    penalized: bool = False
    file: str = "neighbors/search_blocks.cu"
    types: Mapping[str, Definition] = {}  # any further parameters of that file

    @property
    def definitions(self) -> dict[str, Definition]:
        return {"Question": self.name, "PENALIZED": self.penalized, **self.types}


class Layout(Protocol):
    """A traversal: an order of the rows, and a way to answer a question about them."""

    order: HostArray
    passes: list[tuple[int, int]]  # (done_span, span) for each pass of the `Components` question

    def batch_size(self, answer_bytes: int) -> int:
        """How many queries to search at once, if each one's answer takes `answer_bytes`."""

    def search(self, question: Question, queries: Queries, on_progress: OnProgress) -> None:
        """Answers one batch. It waits for each long launch, and reports progress."""


def is_own(queries: Queries) -> bool:
    """Whether the queries are rows of the index, given by their numbers."""
    return isinstance(queries, np.ndarray) and queries.ndim == 1


def thread_each(count: int, threads: int = THREADS) -> LaunchConfig:
    return LaunchConfig(ceil_div(count, threads), threads)


def in_window(candidates: Mapping[str, Any], window: Mapping[str, int]) -> dict[str, Any]:
    """The arguments `candidates` and `count` of a kernel, for a window of the listed queries."""
    listed = candidates["listed"][window["start"] :]
    return {"candidates": {**candidates, "listed": listed}, "count": window["size"]}


def sort_nearest(gpu: Gpu, question: Question) -> None:
    """Sorts the heaps of a `Nearest` question."""
    count = len(question.members["rows"])
    gpu.module("neighbors/sort_nearest.cu", PENALIZED=question.penalized).run(
        "sort_nearest", gpu.threads_for(count), question=question.members, queries=count
    )


def root_height(count: int) -> int:
    return (ceil_div(count, WARP) - 1).bit_length()


def described_places(gpu: Gpu, order: Array, span: slice, question: Question) -> dict[str, Any]:
    """The `Places` struct of kernels/neighbors/labels.cuh for `order[span]`, with fresh labels."""
    rows, labels, summaries = order[span], None, None
    shape = {"count": len(rows), "height": root_height(len(rows))}
    if question.renew_labels:
        question.renew_labels()
    if "labels" in question.members:
        labels = cupy.empty(len(rows), np.int32)
        summaries = cupy.zeros((2 << shape["height"], 2), np.uint32)
        gpu.module("neighbors/labels.cu").run(
            "summarize_labels",
            gpu.threads_for(len(rows)),
            rows=rows,
            **shape,
            labels_by_row=question.members["labels"],
            labels=labels,
            summaries=summaries,
        )
    return {"rows": rows, "labels": labels, "summaries": summaries, "first": span.start, **shape}
