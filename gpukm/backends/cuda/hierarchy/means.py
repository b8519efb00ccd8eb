"""Agglomerative clustering from each cluster's size and mean (kernels/hierarchy/means.cuh).

A cluster's nearest is found by the neighbour search or, for up to 8 columns, by bounding boxes.
"""

from typing import Any

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.neighbors.search import Question
from gpukm.backends.cuda.neighbors.target_blocks import TargetBlocks, shuffled
from gpukm.backends.cuda.neighbors.tree import MOST_COLUMNS, kd_order
from gpukm.backends.cuda.screens.task import Reducer
from gpukm.backends.cuda.transfer import take, to_device
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.mean_bound import SHRINK, MeanError, origin_among
from gpukm.backends.protocol import Agglomeration, Array, HostArray, Linkage, Measure
from gpukm.backends.spans import spans

_BATCH_BOXES = 1 << 31  # pairs of a query and a leaf between two waits, at which Ctrl-C is noticed
_ANSWER_BYTES = 16


class CudaClusterMeans:
    def __init__(
        self,
        gpu: Gpu,
        rows: Array,
        members: HostArray,
        sizes: HostArray,
        linkage: Linkage,
        screened: np.dtype[Any],
    ) -> None:
        m, d = len(sizes), rows.shape[1]
        self._gpu, self._has_boxes, error = gpu, d <= MOST_COLUMNS, MeanError.of(screened)
        self._module = gpu.module("hierarchy/cluster_means.cu", Member=rows.dtype, Real=screened)
        self._rounded = cupy.empty((m, d), screened)
        self._means: dict[str, Any] = {
            "rows": rows,
            "members": to_device(gpu, members, np.int32),
            "sizes": to_device(gpu, sizes),
            "variances": cupy.zeros(m, np.float64),
            "slots": cupy.zeros(m, np.int32),
            "sums": cupy.zeros((m // 2 + 1, d), np.float64),
            "rounded": self._rounded,
            "shifts": cupy.empty(m, np.float64),
            "shift_share": error.share,
            "shift_tiny": error.tiny,
            "shrink": SHRINK,
            "origin": to_device(
                gpu, origin_among(take(gpu, rows, centering_rows(len(rows))).get())
            ),
            "width": d,
            "linkage": linkage,
        }
        self._module.run("first_means", gpu.warps_for(m), means=self._means, count=m)
        self._last_slot = cupy.zeros(1, np.int32)
        self._is_live = np.ones(m, bool)
        self._live = kd_order(gpu, self._rounded).get() if self._has_boxes else shuffled(m)

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        costs = cupy.full(len(queries), np.inf, np.float64)
        nearest = cupy.full(len(queries), 2**31 - 1, np.int32)
        answers = {"queries": to_device(self._gpu, queries), "costs": costs, "nearest": nearest}
        (self._search_boxes if self._has_boxes else self._search_blocks)(queries, answers)
        return costs.get(), nearest.get()

    def _search_blocks(self, queries: HostArray, answers: dict[str, Array]) -> None:
        targets = TargetBlocks(self._gpu, self._rounded, Measure.SQUARED, self._live)
        for span in spans(len(queries), targets.batch_size(_ANSWER_BYTES)):
            question = Question(
                "NearestMean",
                {"means": self._means} | {name: each[span] for name, each in answers.items()},
                guesses=2,  # one may be the query itself
                guesser=Reducer.GUESS_WARD
                if self._means["linkage"] == Linkage.WARD
                else Reducer.GUESS,
                penalized=True,
                file="hierarchy/search_means.cu",
                types={"Member": self._means["rows"].dtype},
            )
            targets.search(question, queries[span])

    def _search_boxes(self, queries: HostArray, answers: dict[str, Array]) -> None:
        gpu, (m, d), count = self._gpu, self._rounded.shape, len(self._live)
        leaves, branches = ceil_div(count, WARP), ceil_div(count, WARP * WARP)
        live = {
            "clusters": to_device(gpu, self._live),
            "places": cupy.empty(m, np.int32),
            "leaf_boxes": cupy.empty((2 * d + 2, leaves), np.float64),
            "branch_boxes": cupy.empty((2 * d + 2, branches), np.float64),
            "count": count,
            "leaves": leaves,
            "branches": branches,
        }
        self._module.run("bound_leaves", gpu.warps_for(leaves), means=self._means, live=live)
        self._module.run("bound_branches", gpu.warps_for(branches), live=live, width=d)
        for span in gpu.paced(spans(len(queries), _BATCH_BOXES // leaves)):
            own, size = {name: each[span] for name, each in answers.items()}, span.stop - span.start
            self._module.run(
                "nearest_mean", gpu.warps_for(size), means=self._means, live=live, count=size, **own
            )

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        gpu = self._gpu
        self._module.run(
            "merge_means",
            gpu.warps_for(len(kept)),
            means=self._means,
            kept=to_device(gpu, kept),
            absorbed=to_device(gpu, absorbed),
            count=len(kept),
            last_slot=self._last_slot,
        )
        self._is_live[absorbed] = False
        self._live = self._live[self._is_live[self._live]]


def cluster_means(
    gpu: Gpu,
    rows: Array,
    members: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    screened: np.dtype[Any],
) -> Agglomeration:
    means = CudaClusterMeans(gpu, rows, members, sizes, linkage, screened)
    spot_checks.merges(gpu, means, rows, members, sizes, linkage, Measure.SQUARED)
    return means


def means_bytes(_: Gpu, d: int, screened: np.dtype[Any]) -> int:
    """Device bytes per cluster: half a row of float64 sums, and the rounded mean."""
    return (4 + screened.itemsize) * d + 256
