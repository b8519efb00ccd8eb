"""The screens for pairs of CSR rows: an inverted index, and a slower merge that does not cancel."""

import math
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries, row_values
from gpukm.backends.cuda.neighbors.search import in_window
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.task import Screen, Task
from gpukm.backends.protocol import Measure

POSTING_BYTES = 56  # per stored value of a target: its copy, its key, and the sort's buffers
_RUN = WARP * WARP
_WARPS_PER_PROCESSOR = 32


def sparse_screens(gpu: Gpu, queries: Csr, measure: Measure) -> Iterator[Screen]:
    if measure != Measure.CHEBYSHEV:  # which is not a sum over columns
        yield _Filter(gpu, queries, measure, inverted=True)
    yield _Filter(gpu, queries, measure, inverted=False)


class _Filter:
    """A screen that has only the reducer KEEP, without penalties."""

    def __init__(self, gpu: Gpu, queries: Csr, measure: Measure, inverted: bool) -> None:
        self.next_cost = planning.DIRECT_COST if inverted else math.inf
        self._gpu, self._queries, self._inverted = gpu, queries, inverted
        self._kernel = "filter_inverted" if inverted else "filter_merged"
        self._module = reference_module(gpu, f"neighbors/{self._kernel}.cu", queries, measure)

    def launches(self, task: Task, centers: Any) -> list[Launch]:
        gpu, queries, n = self._gpu, self._queries, centers.shape[0]
        longest = sum(int(np.diff(each.offsets).max()) for each in (queries, centers))
        given = (
            {"postings": self._postings(centers)}
            if self._inverted
            else {"rows": described(centers)}
        )
        given |= {"queries": described_queries(queries)}
        # A merge's loads are not coalesced.
        terms = n * (row_values(queries) + (not self._inverted) * 8 * row_values(centers))
        launches = []
        for window in gpu.limits.windows(task.n_rows, terms, "memory"):
            most = gpu.limits.processors * _WARPS_PER_PROCESSOR
            config = LaunchConfig(min(window["size"] * ceil_div(n, _RUN), most), WARP)
            launch = self._module.bind(
                self._kernel,
                config if self._inverted else gpu.warps_for(window["size"] * ceil_div(n, WARP)),
                **given,
                **in_window(task.members, window),
                target_count=n,
                tolerance=estimate_tolerance(queries, longest),
            )
            launches.append(launch)
        return launches

    def _postings(self, targets: Csr) -> dict[str, Any]:
        gpu, n, count = self._gpu, targets.shape[0], targets.data.size
        keys = cupy.full(count + 1, np.iinfo(np.int64).max, np.int64)
        norms = cupy.empty(n, targets.dtype)
        self._module.run(
            "key_postings", gpu.warps_for(n), targets=described(targets), keys=keys, norms=norms
        )
        sources = cupy.argsort(keys)
        sorted_keys, values = cupy.empty(count + 1, np.int64), cupy.empty(count, targets.dtype)
        self._module.run(
            "sort_postings",
            gpu.threads_for(count + 1),
            keys=keys,
            values=targets.data,
            sources=sources,
            count=count,
            sorted_keys=sorted_keys,
            sorted_values=values,
        )
        return {"keys": sorted_keys, "values": values, "norms": norms, "count": count}
