"""What the tree and the bands share: a question, and the tags that let it skip rows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import cupy
import numpy as np

from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.protocol import Array, HostArray, OnProgress, Queries
from gpukm.backends.spans import spans

ROW_BYTES = 32  # the order, tags by row and by place, and at most a floor and a ceiling


class Question(NamedTuple):
    """A struct of kernels/neighbors/questions.cuh, for one batch of queries."""

    name: str
    members: Mapping[str, Any]
    renew_tags: Launch | None = None  # for a question whose answers change them
    end: int | None = None  # no query wants a row from this place on


class Layout(Protocol):
    """An index's rows in some order, and a way to find those that a question wants."""

    order: HostArray
    passes: list[tuple[int, int]]  # of `Components`: each one's done_span and span

    def batch_size(self, answer_bytes: int) -> int:
        """How many queries to search at once, if each has so many bytes of its own."""

    def search(self, question: Question, queries: Queries, on_progress: OnProgress) -> None:
        """It waits for the device, and reports, after each launch that may be long."""


def is_own(queries: Queries) -> bool:
    return isinstance(queries, np.ndarray) and queries.ndim == 1


def thread_each(count: int, threads: int = THREADS) -> LaunchConfig:
    return LaunchConfig(ceil_div(count, threads), threads)


def short_launches(
    marks: Mapping[str, Any], count: int, most: int
) -> Iterator[tuple[dict[str, Any], int]]:
    """The marks of at most so many listed queries at a time. Ctrl-C is noticed between them."""
    for span in spans(count, most):
        if span.start:
            cupy.cuda.get_current_stream().synchronize()
        yield {**marks, "listed": marks["listed"][span]}, span.stop - span.start


def root_height(count: int) -> int:
    return (ceil_div(count, WARP) - 1).bit_length()


def described_places(gpu: Gpu, order: Array, span: slice, question: Question) -> dict[str, Any]:
    """The `Places` of kernels/neighbors/labels.cuh for this span of the order, with the present tags."""
    rows, tags, summaries = order[span], None, None
    shape = {"count": len(rows), "height": root_height(len(rows))}
    if question.renew_tags:
        question.renew_tags()
    if "tags" in question.members:
        tags = cupy.empty(len(rows), np.int32)
        summaries = cupy.zeros((2 << shape["height"], 2), np.uint32)
        gpu.module("neighbors/labels.cu").run(
            "summarize_tags",
            gpu.threads_for(len(rows)),
            rows=rows,
            **shape,
            tags_by_row=question.members["tags"],
            tags=tags,
            summaries=summaries,
        )
    return {"rows": rows, "tags": tags, "summaries": summaries, "first": span.start, **shape}
