"""Hamerly's test, and the lists of rows that pass between an assignment's kernels."""

from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.task import Screen
from gpukm.backends.protocol import Array

WORKLIST_BYTES = 56  # for each row
_ALWAYS = 2**31 - 1


class Bounds:
    """`work` is the `Worklist` struct of kernels/common/worklist.cuh, but for `halted`."""

    def __init__(
        self,
        gpu: Gpu,
        labels: Array,
        k: int,
        real: Any,
        screens: list[Screen],
        scale: Array,
        prune: bool,
    ) -> None:
        n, coarse = len(labels), screens[0].next_cost < planning.DIRECT_COST
        # For how many assignments Hamerly's test and the coarse screen are switched off, plus one,
        # because each assignment starts by counting down. The first has no margins to test yet, and
        # no labels for the axes.
        needs_labels = screens[0].next_cost == planning.INT8_COST
        rests = [2 if prune else _ALWAYS, 1 + needs_labels if coarse else _ALWAYS]
        counters = cupy.asarray(np.array(rests + [0] * 8, np.int32))
        self.work: dict[str, Any] = {
            "labels": labels,
            "margins": cupy.empty(n, np.float32),
            "scale": scale,
            "counters": counters,
            "loads": counters[6:].view(np.uint64),
            "active": cupy.empty(n, np.int32) if prune else None,
            "deferred": cupy.empty(n, np.int32) if coarse else None,
            "doubtful": cupy.empty(n, np.int32),
            "crowded": cupy.empty(n, np.int32),
            "shortlists": cupy.empty((n, planning.QUAD), np.uint64),
            "count": n,
            "centers": k,
            "fine_cost": planning.fine_cost(k),
            "direct_cost": planning.direct_cost(k, real) * (len(screens) > 1),
            "direct_rows": 4 * planning.simt_rows(real, False) * gpu.limits.processors,
        }
        self._gpu, self._prune = gpu, prune
        self._previous: Array | None = None

    def launches(self, work: Any, centers: Array, reserve: float) -> list[Launch]:
        gpu, (k, d) = self._gpu, centers.shape
        if self._previous is None:
            self._previous = cupy.zeros((k, d), centers.dtype)
        module = gpu.module("bounds.cu", Real=centers.dtype, THREADS=THREADS)
        common = {"work": work, "drifts": cupy.empty(k, np.float32)}
        given = {"centers": centers, "width": d, "previous": self._previous}
        track = module.bind("track_centers", gpu.warps_for(k), **common, **given)
        if not self._prune:
            return [track]
        config = gpu.threads_for(ceil_div(work["count"], 4))
        return [track, module.bind("test_bounds", config, **common, reserve=float(reserve))]
