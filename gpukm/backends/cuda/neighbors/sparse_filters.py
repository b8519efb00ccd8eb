"""The filters for CSR rows: an inverted index, and a slower merge that does not cancel."""

from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries, row_values
from gpukm.backends.cuda.neighbors.search import short_launches
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.transfer import select, to_device
from gpukm.backends.protocol import HostArray

POSTING_BYTES = 56  # per stored value of a target: its copy, its key, and the sort's buffers
LAUNCH_STEPS = 1 << 32  # merge steps per launch; each is slow, as its loads are not coalesced
_RUN = WARP * WARP
_WARPS_PER_PROCESSOR = 32


class _SparseFilter:
    file: str

    def __init__(self, gpu: Gpu, rows: Csr, manhattan: bool, queries: Csr) -> None:
        self._gpu, self._rows, self._queries = gpu, rows, queries
        self._module = reference_module(gpu, self.file, rows, manhattan)
        self._longest_query = int(np.diff(queries.offsets).max())

    def _arguments(self, targets: HostArray) -> dict[str, Any]:
        longest = int((self._rows.offsets[targets + 1] - self._rows.offsets[targets]).max())
        return {
            "queries": described_queries(self._queries),
            "target_count": len(targets),
            "tolerance": estimate_tolerance(self._rows, longest + self._longest_query),
        }


class InvertedFilter(_SparseFilter):
    file = "neighbors/filter_inverted.cu"

    def __call__(self, targets: HostArray, candidates: Mapping[str, Any], count: int) -> None:
        most = self._gpu.limits.processors * _WARPS_PER_PROCESSOR
        self._module.run(
            "filter_inverted",
            LaunchConfig(min(count * ceil_div(len(targets), _RUN), most), WARP),
            postings=self._postings(select(self._gpu, self._rows, targets)),
            candidates=candidates,
            count=count,
            **self._arguments(targets),
        )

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


class MergingFilter(_SparseFilter):
    file = "neighbors/filter_merged.cu"

    def __call__(self, targets: HostArray, candidates: Mapping[str, Any], count: int) -> None:
        rows, arguments = to_device(self._gpu, targets), self._arguments(targets)
        steps = len(targets) * (row_values(self._rows) + row_values(self._queries))
        for part, size in short_launches(candidates, count, LAUNCH_STEPS // steps):
            self._module.run(
                "filter_merged",
                self._gpu.warps_for(size * ceil_div(len(targets), WARP)),
                rows=described(self._rows),
                targets=rows,
                candidates=part,
                count=size,
                **arguments,
            )
