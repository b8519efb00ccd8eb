"""The search among groups of centres, by kernels/group_search.cu."""

from typing import Any

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.rows import Csr, described
from gpukm.backends.cuda.neighbors.search import Question, sort_nearest
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.cuda.screens.planning import simt_rows
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.group_search import PlainGroupSearch
from gpukm.backends.protocol import Array, Groups, GroupSearch, HostArray, Measure, Rows
from gpukm.backends.spans import spans

_VISIT_BYTES = 8  # beside its estimates: its rank, and its place in the list


class CudaGroupSearch:
    """For dense rows."""

    def __init__(self, gpu: Gpu, rows: Array) -> None:
        self._gpu, self._rows = gpu, rows
        self._module = reference_module(
            gpu, "group_search.cu", rows, Measure.SQUARED, TILE_CENTERS=WARP, PENALIZED=False
        )

    def nearest(
        self, centers: Array, groups: Groups, probes: Array, count: int = 1
    ) -> tuple[Array, Array]:
        gpu, rows, (n, each), d = self._gpu, self._rows, probes.shape, centers.shape[1]
        distances = cupy.full((n, count), np.inf, np.float64)
        indices = cupy.full((n, count), -1, np.int32)
        members, offsets = _in_whole_tiles(groups)
        tiled = {"members": to_device(gpu, members), "offsets": to_device(gpu, offsets)}
        tiled["count"], stride = len(offsets) - 1, WARP * max(int(np.diff(offsets).max()), 1)
        vectors = cupy.empty((len(members), d), centers.dtype)
        given = {"groups": tiled, "centers": centers, "width": d, "vectors": vectors}
        self._module.run("lay_out_groups", gpu.threads_for(vectors.size), **given)
        # At worst, every centre that a row meets is rechecked.
        batch_rows = min(
            gpu.scratch_rows(each * (stride * centers.dtype.itemsize + _VISIT_BYTES)),
            gpu.limits.windows(n, each * stride * d, "reference")[0]["size"],
        )
        for span in gpu.paced(spans(n, batch_rows)):
            heaps = {"distances": distances[span], "rows": indices[span], "count": count}
            question = Question("Nearest", heaps | dict.fromkeys(("weights", "prices", "numbers")))
            visits = self._listed(probes[span], tiled["count"], stride, centers.dtype)
            common = {"visits": visits, "groups": tiled, "rows": described(rows[span])}
            warps = len(visits["listed"]) // simt_rows(centers.dtype, sparse=False)
            self._module.run("screen_visits", gpu.warps_for(warps), **common, vectors=vectors)
            self._module.run(
                "recheck_visits",
                gpu.warps_for(span.stop - span.start),
                **common,
                question=question.members,
                centers=Centers(gpu, rows, centers, Measure.SQUARED).fresh(),
                tolerance=estimate_tolerance(rows),
            )
            sort_nearest(gpu, question)

        def twin(host: Any, sample: Rows, chosen: HostArray) -> Array:
            search = host.group_search(sample)
            return search.nearest(centers.get(), groups, probes.get()[chosen], count)[1]

        if len(centers) > 1:  # or any kernel would pass
            what = f"nearest centre{'s' * (count > 1)} in {'groups' if each > 1 else 'a group'}"
            spot_checks.by_row(gpu, what, rows, indices, twin)
        return distances, indices

    def _listed(self, probes: Array, groups: int, stride: int, real: Any) -> dict[str, Any]:
        """The `Visits` struct, with the visits listed by group."""
        gpu, count = self._gpu, probes.size
        padding = min(groups, count) * simt_rows(real, sparse=False)
        visits = {
            "probes": probes,
            "ranks": cupy.empty(count, np.uint32),
            "sizes": cupy.zeros(groups, np.uint32),
            "total": cupy.zeros(1, np.uint32),
            "listed": cupy.full(count + padding, -1, np.int32),
            "estimates": cupy.empty((count, stride), real),
            "each": probes.shape[1],
            "stride": stride,
        }
        steps = ("count_visits", count), ("place_groups", groups), ("list_visits", count)
        for kernel, items in steps:
            self._module.run(kernel, gpu.threads_for(items), visits=visits, count=items)
        return visits


def _in_whole_tiles(groups: Groups) -> tuple[HostArray, HostArray]:
    """The members, with each group padded by -1 to a multiple of 32, and the offsets in tiles."""
    sizes = np.diff(groups.offsets)
    offsets = np.append(0, np.cumsum(-(-sizes // WARP))).astype(np.int32)
    members = np.full(WARP * max(int(offsets[-1]), 1), -1, np.int32)
    shifts = np.repeat(WARP * offsets[:-1] - groups.offsets[:-1], sizes)
    members[np.arange(len(shifts)) + shifts] = groups.members
    return members, offsets


def group_search(gpu: Gpu, rows: Rows, targets: float = 0) -> GroupSearch:
    return PlainGroupSearch(gpu, rows) if isinstance(rows, Csr) else CudaGroupSearch(gpu, rows)
