"""Margins that let a row keep its label unscreened, and the lists of the rows that cannot."""

from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.frame import SHORTLIST
from gpukm.backends.cuda.planning import ceil_div
from gpukm.backends.cuda.reference import Launch
from gpukm.backends.protocol import Array

WORKLIST_BYTES = 16 + 4 * SHORTLIST  # for each row
_WORTH_SKIPPING = 0.15  # pruning rests after an iteration in which it skips a smaller share
_COUNTERS = ("resting", "active_count", "shortlisted_count", "unranked_count")


class Boundary:
    def __init__(self, gpu: Gpu, labels: Array, prune: bool, reserve: float) -> None:
        n = len(labels)
        # Each assignment first takes one off `resting`; the first has no margins to go by.
        counters = cupy.asarray(np.array([2 if prune else 2**31 - 1, 0, 0, 0], np.int32))
        self.work: dict[str, Any] = {
            name: counters[place : place + 1] for place, name in enumerate(_COUNTERS)
        } | {
            "labels": labels,
            "margins": cupy.empty(n, np.float32),
            "active": cupy.empty(n, np.int32) if prune else None,
            "doubtful": cupy.empty(n, np.int32),
            "shortlists": cupy.empty((n, SHORTLIST), np.int32),
            "count": n,
        }
        self._gpu = gpu
        self._prune = prune
        self._reserve = reserve
        self._previous: Array | None = None

    def launches(self, halted: Array, centers: Array, scale: float) -> list[Launch]:
        gpu, n, (k, d) = self._gpu, self.work["count"], centers.shape
        if self._previous is None:
            self._previous = cupy.zeros((k, d), centers.dtype)
        module = gpu.module("boundary.cu", Real=centers.dtype, THREADS=THREADS)
        common = {"halted": halted, "work": self.work, "drifts": cupy.empty(k, np.float32)}
        track = module.bind(
            "track_centers",
            gpu.warps_for(k),
            **common,
            most_active=int((1 - _WORTH_SKIPPING) * n),
            centers=centers,
            count=k,
            width=d,
            scale=scale,
            previous=self._previous,
        )
        if not self._prune:
            return [track]
        shape = gpu.threads_for(ceil_div(n, 4))
        return [
            track,
            module.bind(
                "boundary_mask",
                shape,
                **common,
                centers=k,
                reserve=min(self._reserve * scale, 1e38),
            ),
        ]
