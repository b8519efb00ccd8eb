"""The assignment step: Hamerly's test, the screens, and an exact recheck of the close calls."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends import spot_checks
from gpukm.backends.cuda.clusters import MOST_UNSEEN_STEPS, CudaClusters
from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described, row_values
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.axes import PROJECTED_BYTES, AxesScreen
from gpukm.backends.cuda.screens.bounds import WORKLIST_BYTES, Bounds
from gpukm.backends.cuda.screens.operands import Centering
from gpukm.backends.cuda.screens.task import Reducer, Screen, Task
from gpukm.backends.cuda.sums import MOVER_BYTES, Mover
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Measure, Sums, center_dtype

_QUEUED_LAUNCHES = 4  # the most full launches between two waits, at which Ctrl-C is noticed
_ON_AXES = "labels on the leading axes"


def state_bytes(
    gpu: Gpu, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
) -> int:
    """Device bytes per row of an assignment.

    It is the figure for dense rows with pruning, which is the largest case.
    """
    factors, wgmma = planning.tensor_factors(gpu.limits, d, k), planning.has_wgmma(gpu.limits)
    copies = (round_up(d, 16) + 12) * (planning.INT8 in factors)
    if factors and planning.may_use_axes(d, k):
        copies = max(copies, PROJECTED_BYTES)
    if factors and planning.copies_rows(d, np.dtype(dtype), k, wgmma):
        copies += 2 * round_up(d, 8)
    terms_and_cost = 24
    return WORKLIST_BYTES + MOVER_BYTES + terms_and_cost + copies


class CudaAssignment:
    """The labels of one block of rows, and the kernel launches that update them."""

    def __init__(
        self,
        gpu: Gpu,
        block: Block,
        k: int,
        screens: list[Screen],
        centering: Centering,
        labels: Array | None = None,
        prune: bool = False,
        reserve: float = 0.0,
        measure: Measure = Measure.SQUARED,
    ) -> None:
        self.labels = cupy.full(len(block), -1, np.int32) if labels is None else labels
        # As many iterations as would take a few launches' time if every row stepped down.
        real, terms = center_dtype(block.rows.dtype), len(block) * k * row_values(block.rows)
        pipeline = "memory" if isinstance(block.rows, Csr) else real.name
        self._queued = _QUEUED_LAUNCHES * gpu.limits.launch_terms(pipeline) // terms
        self.steps_per_sync = min(max(self._queued, 1), MOST_UNSEEN_STEPS)
        self.bounds = Bounds(gpu, self.labels, k, real, screens, centering.scale, prune)
        self._gpu, self._block, self._screens = gpu, block, screens
        self._reserve, self._measure = reserve, measure
        self.is_new, self._is_unlabelled = True, labels is None  # the first step may be checked
        self._checks_axes = False  # they first serve in the second step, which is then checked too
        self._mover: Mover | None = None
        self._followed: CudaClusters | None = None

    def relabel(self, centers: Array, sums: Sums | None = None) -> None:
        self._run(self._launches(self._gpu.never_halted, centers, sums), centers, sums)
        if sums is None and self._mover is not None:
            self._mover.before[...] = self.labels

    def follow(self, clusters: Clusters) -> None:
        assert isinstance(clusters, CudaClusters)
        if clusters is not self._followed:
            self._followed = clusters
            self._step = self._launches(clusters.halted, clusters.centers, clusters.sums)
        self._run(self._step, clusters.centers, clusters.sums)

    def _run(self, launches: list[Launch], centers: Array, sums: Sums | None) -> None:
        gpu, block, checks, self.is_new = self._gpu, self._block, self.is_new, False
        adds_all = checks and self._is_unlabelled
        before = (
            sums.limbs.copy()
            if sums and adds_all and spot_checks.is_due(gpu, "sums", block.rows)
            else None
        )
        for launch in launches:
            launch()
        if checks:
            spot_checks.labels(gpu, "labels", block.rows, centers, self.labels, self._measure)
        elif self._checks_axes and not (self._followed and self._followed.halted.get().any()):
            spot_checks.labels(gpu, _ON_AXES, block.rows, centers, self.labels, self._measure)
        has_axes = checks and isinstance(self._screens[0], AxesScreen)
        self._checks_axes = has_axes and spot_checks.is_due(gpu, _ON_AXES, block.rows)
        if self._checks_axes:
            gpu.wait()  # so that the next step is not captured in a graph
        if sums and before is not None:
            spot_checks.cluster_sum(gpu, block, self.labels, sums, before)

    def margins(self) -> HostArray:
        return (
            self.bounds.work["margins"].get().astype(np.float64) / self.bounds.work["scale"].get()
        )

    def _launches(self, halted: Array, centers: Array, sums: Sums | None) -> list[Launch]:
        work = self.bounds.work | {"halted": halted}
        launches = self.bounds.launches(work, centers, self._reserve)
        for screen in self._screens:
            launches += screen.launches(Task(Reducer.LABEL, work, len(self._block)), centers)
        launches += self._recheck(work, centers)
        if not self._queued:  # even one iteration is long, so wait after each launch
            launches = [each for launch in launches for each in (launch, self._gpu.wait)]
        if sums is None:
            return launches
        if self._mover is None:
            self._mover = Mover(
                self._gpu, self._block, len(centers), self.labels.copy(), self.labels
            )
        return launches + self._mover.launches(halted, sums)

    def _recheck(self, work: Any, centers: Array) -> list[Launch]:
        gpu, rows = self._gpu, self._block.rows
        targets = Centers(gpu, rows, centers, self._measure)
        module = reference_module(gpu, "common/recheck.cu", rows, self._measure, THREADS=THREADS)
        given = {"work": work, "rows": described(rows), "centers": targets.described}
        # At worst, every centre ties for every row.
        windows = gpu.limits.windows(rows.shape[0], len(centers) * row_values(rows), "reference")
        return targets.refresh + [
            module.bind(
                "recheck",
                gpu.warps_for(each["size"]),
                **given,
                window=each,
                tolerance=estimate_tolerance(rows),
            )
            for each in windows
        ]
