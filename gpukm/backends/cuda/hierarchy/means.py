"""Agglomerative clustering from each cluster's size and mean (kernels/hierarchy/cluster_means.cu).

The search rules out pairs by dot products or, for up to 8 columns, by bounding boxes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.k_nearest import NO_TERMS
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.neighbors.tree import kd_order
from gpukm.backends.cuda.screens import ProductTile, planning
from gpukm.backends.cuda.screens.choice import products_for
from gpukm.backends.cuda.transfer import take, to_device
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.mean_bound import SHRINK, MeanError, origin_among
from gpukm.backends.protocol import Agglomeration, Array, HostArray, Linkage
from gpukm.backends.spans import spans

_LEAST_TARGETS = 4096  # the fewest clusters to multiply the queries by at a time
_BATCH_PAIRS = 1 << 31  # compared between two synchronisations, at which Ctrl-C is noticed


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
        self._gpu, self._error = gpu, MeanError.of(screened)
        self._has_boxes = planning.choose_screen(gpu.limits, d, screened) == "direct"
        self._module = gpu.module(
            "hierarchy/cluster_means.cu",
            Value=rows.dtype,
            Real=screened,
            FROM_PRODUCTS=not self._has_boxes,
            TERMS=2,
        )
        self._rounded = cupy.empty((m, d), screened)
        self._means = {
            "rows": rows,
            "members": to_device(gpu, members, np.int32),
            "sizes": to_device(gpu, sizes),
            "variances": cupy.zeros(m, np.float64),
            "slots": cupy.zeros(m, np.int32),
            "sums": cupy.zeros((m // 2 + 1, d), np.float64),
            "rounded": self._rounded,
            "origin": to_device(
                gpu, origin_among(take(gpu, rows, centering_rows(len(rows))).get())
            ),
            "width": d,
            "linkage": linkage,
        }
        self._module.run("first_means", gpu.warps_for(m), means=self._means, count=m)
        self._last_slot = cupy.zeros(1, np.int32)
        self._is_live = np.ones(m, bool)
        self._live: HostArray = np.arange(m, dtype=np.int32)
        if self._has_boxes:
            self._live = kd_order(gpu, self._rounded).get()

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        live = self._described_live()
        step = _BATCH_PAIRS // live["leaves" if self._has_boxes else "count"]
        found = [self._search(queries[span], live) for span in spans(len(queries), step)]
        costs, nearest = map(np.concatenate, zip(*found, strict=True))
        return costs, nearest

    def _described_live(self) -> dict[str, Any]:
        gpu, (m, d), count = self._gpu, self._rounded.shape, len(self._live)
        leaves, branches = ceil_div(count, WARP), ceil_div(count, WARP * WARP)
        live = {
            "clusters": to_device(gpu, self._live),
            "count": count,
            "leaves": leaves,
            "branches": branches,
        }
        if not self._has_boxes:
            return live | dict.fromkeys(("places", "leaf_boxes", "branch_boxes"))
        live["places"] = cupy.empty(m, np.int32)
        live["leaf_boxes"] = cupy.empty((2 * d + 2, leaves), np.float64)
        live["branch_boxes"] = cupy.empty((2 * d + 2, branches), np.float64)
        self._module.run("bound_leaves", gpu.warps_for(leaves), means=self._means, live=live)
        self._module.run("bound_branches", gpu.warps_for(branches), live=live, width=d)
        return live

    def _search(self, queries: HostArray, live: Mapping[str, Any]) -> tuple[HostArray, HostArray]:
        gpu, count = self._gpu, len(queries)
        costs, nearest = cupy.empty(count, np.float64), cupy.empty(count, np.int32)
        common = {
            "queries": to_device(gpu, queries),
            "shift_share": self._error.share,
            "shift_tiny": self._error.tiny,
            "shrink": SHRINK,
        }
        whole = [(0, live, None, ProductTile(0, count))]
        steps = whole if self._has_boxes else self._products(queries, live)
        for start, part, screen, tile in steps:
            of_tile = {
                "products": tile.values,
                "row_stride": tile.row_stride,
                "center_stride": tile.center_stride,
                "first": tile.first,
                "count": min(tile.n_rows, count - tile.first),
                "resumes": int(start > 0),
                "unit": screen.scale**-2 if screen else 1.0,
            }
            self._module.run(
                "nearest_mean",
                gpu.warps_for(tile.n_rows),
                means=self._means,
                live=part,
                tile=common | of_tile,
                terms=screen.terms if screen else NO_TERMS,
                costs=costs,
                nearest=nearest,
            )
        return costs.get(), nearest.get()

    def _products(
        self, queries: HostArray, live: Mapping[str, Any]
    ) -> Iterator[tuple[int, Mapping[str, Any], Any, ProductTile]]:
        """Tiles of dot products between the queries and one slice of the live clusters at a time.

        The slices are short, so that the scratch memory holds enough queries to fill the GPU.
        Yields the slice's start, its `Live` struct, the screen and the tile.
        """
        gpu, m = self._gpu, len(self._live)
        size = min(max(gpu.scratch_rows(4 * len(queries)), _LEAST_TARGETS), m)
        # A screen chooses its origin and scale from its rows. A few queries might be outliers, so
        # some evenly spaced clusters are appended.
        padded = np.append(queries, self._live[centering_rows(m)])
        screen = products_for(gpu, take(gpu, self._rounded, padded), size)
        assert screen is not None
        # The last slice overlaps the one before, so that all have the same size.
        for start in (*range(0, m - size, size), m - size):
            span = slice(start, start + size)
            part = {
                "clusters": live["clusters"][span],
                "count": size,
                "leaves": ceil_div(size, WARP),
            }
            for tile in screen.products(take(gpu, self._rounded, self._live[span])):
                if tile.first < len(queries):
                    yield start, {**live, **part}, screen, tile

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
    return CudaClusterMeans(gpu, rows, members, sizes, linkage, screened)


def means_bytes(_: Gpu, d: int, screened: np.dtype[Any]) -> int:
    """Device bytes per cluster.

    It covers half a row of float64 sums, the rounded mean, a search's copy of it as a query, and
    two copies as a target.
    """
    return (4 + 4 * screened.itemsize) * d + 256
