"""Marking pairs of CSR rows: by an inverted index or, where that cancels, by merging each pair."""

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

POSTING_BYTES = 56  # for a band's stored value: its copy, its key, and their sort
LAUNCH_STEPS = 1 << 32  # of merging; a lane takes each alone, with loads of its own
_RUN = WARP * WARP
_WARPS_PER_PROCESSOR = 32


class _SparseMarker:
    file: str

    def __init__(self, gpu: Gpu, rows: Csr, manhattan: bool, queries: Csr) -> None:
        self._gpu, self._rows, self._queries = gpu, rows, queries
        self._module = reference_module(gpu, self.file, rows, manhattan)
        self._longest_query = int(np.diff(queries.offsets).max())

    def _arguments(self, band: HostArray) -> dict[str, Any]:
        longest = int((self._rows.offsets[band + 1] - self._rows.offsets[band]).max())
        return {
            "queries": described_queries(self._queries),
            "band_count": len(band),
            "tolerance": estimate_tolerance(self._rows, longest + self._longest_query),
        }


class InvertedMarker(_SparseMarker):
    file = "neighbors/filter_inverted.cu"

    def __call__(self, band: HostArray, marks: Mapping[str, Any], count: int) -> None:
        most = self._gpu.limits.processors * _WARPS_PER_PROCESSOR
        self._module.run(
            "mark_inverted",
            LaunchConfig(min(count * ceil_div(len(band), _RUN), most), WARP),
            postings=self._postings(select(self._gpu, self._rows, band)),
            marks=marks,
            count=count,
            **self._arguments(band),
        )

    def _postings(self, band: Csr) -> dict[str, Any]:
        gpu, n, count = self._gpu, band.shape[0], band.data.size
        keys = cupy.full(count + 1, np.iinfo(np.int64).max, np.int64)
        norms = cupy.empty(n, band.dtype)
        self._module.run(
            "key_postings", gpu.warps_for(n), band=described(band), keys=keys, norms=norms
        )
        sources = cupy.argsort(keys)
        sorted_keys, values = cupy.empty(count + 1, np.int64), cupy.empty(count, band.dtype)
        self._module.run(
            "sort_postings",
            gpu.threads_for(count + 1),
            keys=keys,
            values=band.data,
            sources=sources,
            count=count,
            sorted_keys=sorted_keys,
            sorted_values=values,
        )
        return {"keys": sorted_keys, "values": values, "norms": norms, "count": count}


class MergingMarker(_SparseMarker):
    file = "neighbors/filter_merged.cu"

    def __call__(self, band: HostArray, marks: Mapping[str, Any], count: int) -> None:
        rows, arguments = to_device(self._gpu, band), self._arguments(band)
        steps = len(band) * (row_values(self._rows) + row_values(self._queries))
        for part, size in short_launches(marks, count, LAUNCH_STEPS // steps):
            self._module.run(
                "mark_merged",
                self._gpu.warps_for(size * ceil_div(len(band), WARP)),
                rows=described(self._rows),
                band=rows,
                marks=part,
                count=size,
                **arguments,
            )
