"""The assignment step: Hamerly's test, then a screen, then an exact recheck of the close calls."""

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.cuda.clusters import MOST_UNSEEN_STEPS, CudaClusters
from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import Screen, planning
from gpukm.backends.cuda.screens.bounds import WORKLIST_BYTES, Bounds
from gpukm.backends.cuda.sums import MOVER_BYTES, Mover
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Sums


def state_bytes(
    gpu: Gpu, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
) -> int:
    """Device bytes per row of an assignment.

    It is the figure for dense rows with pruning, which is the largest case.
    """
    dtype = np.dtype(dtype)
    kind = planning.choose_screen(gpu.limits, d, dtype)
    copies = 4 * d if kind == "product" and dtype.itemsize < 4 else 0
    if kind == "tensor":
        copies = (
            2 * round_up(d, 8) * planning.copies_rows(d, dtype, k, planning.has_wgmma(gpu.limits))
        )
        copies += (round_up(d, 16) + 12) * planning.uses_coarse_screen(d, k)
    terms_and_cost = 24
    return WORKLIST_BYTES + MOVER_BYTES + terms_and_cost + copies


class CudaAssignment:
    """The labels of one block of rows, and the kernel launches that update them."""

    def __init__(
        self,
        gpu: Gpu,
        block: Block,
        k: int,
        screen: Screen,
        labels: Array | None = None,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> None:
        self.labels = cupy.full(len(block), -1, np.int32) if labels is None else labels
        self.steps_per_sync = MOST_UNSEEN_STEPS if screen.fused else 1
        self.bounds = Bounds(gpu, self.labels, k, screen.coarse, prune and screen.fused, reserve)
        self._gpu = gpu
        self._block = block
        self._screen = screen
        self._mover: Mover | None = None
        self._followed: Clusters | None = None

    def relabel(self, centers: Array, sums: Sums | None = None) -> None:
        for launch in self._launches(self._gpu.never_halted, centers, sums):
            launch()
        if sums is None and self._mover is not None:
            self._mover.before[...] = self.labels

    def follow(self, clusters: Clusters) -> None:
        assert isinstance(clusters, CudaClusters)
        if clusters is not self._followed:
            self._followed = clusters
            self._step = self._launches(clusters.halted, clusters.centers, clusters.sums)
        for launch in self._step:
            launch()

    def margins(self) -> HostArray:
        return self.bounds.work["margins"].get().astype(np.float64) / self._screen.scale

    def _launches(self, halted: Array, centers: Array, sums: Sums | None) -> list[Launch]:
        launches = self.bounds.launches(halted, centers, self._screen.scale)
        launches += self._screen.launches(halted, self.bounds.work, centers)
        launches += self._recheck(halted, centers)
        if sums is None:
            return launches
        if self._mover is None:
            self._mover = Mover(
                self._gpu, self._block, len(centers), self.labels.copy(), self.labels
            )
        return launches + self._mover.launches(halted, sums)

    def _recheck(self, halted: Array, centers: Array) -> list[Launch]:
        gpu, rows = self._gpu, self._block.rows
        targets = Centers(gpu, rows, centers, self._screen.manhattan)
        recheck = reference_module(
            gpu,
            "common/recheck.cu",
            rows,
            self._screen.manhattan,
            THREADS=THREADS,
            SHORTLISTED=self._screen.shortlists,
        ).bind(
            "recheck",
            gpu.warps_for(len(self._block)),
            halted=halted,
            work=self.bounds.work,
            rows=described(rows),
            centers=targets.described,
            tolerance=estimate_tolerance(rows),
        )
        return [*targets.refresh, recheck]
