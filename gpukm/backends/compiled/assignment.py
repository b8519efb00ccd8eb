"""Exact labels by the compiled screens, with Hamerly's or Yinyang's bounds between steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.centering import allocate_codes, centering_of, coded_bytes
from gpukm.backends.compiled.centers import Prepared, prepare, prepare_cached, update, worth_caching
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.planning import Screen
from gpukm.backends.compiled.reference import costs
from gpukm.backends.compiled.sums import as_arguments, move_rows, suit_each_thread
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, Clusters, HostArray, Measure, Rows, Sums, center_dtype

_LARGEST_RESERVE = 1e38  # the kernel takes it as a float32
_STEPS_WORTH = 8  # a pruned fit screens about as many pairs as so many steps without pruning
_ROUNDING_SLACK = 1 + 2**-30  # covers the roundings of a reference distance


class PairCounts(NamedTuple):
    """How many (row, centre) pairs each stage of a search worked on."""

    screened: int
    refined: int
    rechecked: int


def state_bytes(
    _: CompiledCpu, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
) -> int:
    coded = prune and planning.tile_screen(d, dtype, sparse, manhattan=False) == Screen.INT8
    return 32 + 4 * planning.most_groups(d, dtype, k) + coded * coded_bytes(d)


def nearest(
    cpu: CompiledCpu, rows: Rows, centers: HostArray, measure: Measure = Measure.SQUARED
) -> HostArray:
    manhattan = measure == Measure.MANHATTAN
    assignment = CompiledAssignment(cpu, Block(rows), len(centers), manhattan=manhattan)
    assignment.relabel(centers)
    return assignment.labels


class CompiledAssignment:
    """With pruning it keeps an 8-bit copy of the rows; otherwise it quantises batch by batch."""

    steps_per_sync = 1

    def __init__(
        self,
        cpu: CompiledCpu,
        block: Block,
        k: int,
        labels: HostArray | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
        manhattan: bool = False,
    ) -> None:
        rows, n = block.rows, len(block)
        values, sparse = row_values(rows), not isinstance(rows, np.ndarray)
        self.labels = np.full(n, -1, np.int32) if labels is None else labels
        self._cpu, self._block, self._view = cpu, block, view_of(rows)
        self._prune, self._reserve, self._manhattan = prune, reserve, manhattan
        self._plan = plan = planning.plan(
            values, rows.dtype, k, sparse=sparse, manhattan=manhattan, prune=prune
        )
        self._upper, self._lower = np.empty(n, np.float32), np.empty((n, plan.groups), np.float32)
        self._codes: HostArray | None = None
        self._row_nanoseconds = planning.row_nanoseconds(plan.screen, values, k)
        # At worst, every centre is on every row's shortlist.
        self._batch_rows = min(
            planning.batch_rows(plan.screen), cpu.span_rows(24 * k + values, 1 << 26)
        )
        self._centers: Prepared = None
        self._counts = 0, 0, 0

    def follow(self, clusters: Clusters) -> None:
        self.relabel(clusters.centers, clusters.sums)

    def relabel(self, centers: HostArray, sums: Sums | None = None) -> None:
        bounded = self._prune and self._centers is not None
        self._given_centers = packed(centers, center_dtype(self._block.rows.dtype))
        self._prepare_centers(self._given_centers)
        if sums is None:
            self._assign(bounded)
        elif suit_each_thread(self._cpu, sums, len(self.labels)):
            self._assign(bounded, sums)
        else:
            old = self.labels.copy()
            self._assign(bounded)
            move_rows(self._cpu, self._block, old, self.labels, sums)

    def _assign(self, bounded: bool, sums: Sums | None = None) -> None:
        """`bounded` means that the stored bounds were valid for the previous centres."""
        cpu = self._cpu
        kernel = cpu.kernels_for(self._block.rows.dtype).assign
        reserve = min(self._reserve * self._centers.scale, _LARGEST_RESERVE)
        state = self.labels, self._upper, self._lower, reserve, bounded, self._codes
        moves = (packed(self._block.weights), *as_arguments(sums), cpu.threads) if sums else ()
        loop = cpu.map_tasks, self._row_nanoseconds
        self._counts = kernel(*loop, self._view, self._centers, *state, self._batch_rows, *moves)

    def margins(self) -> HostArray:
        scale, upper = self._centers.scale, self._upper
        if self._plan.screen == Screen.INT8 and self._cpu.path == "avx2":
            # With AVX2 the centres have 7-bit codes, so the bounds are looser and FEKM would keep
            # more rows. The exact distance to a row's own centre makes up for that.
            own = costs(self._cpu, self._block.rows, self._given_centers, self.labels)
            upper = np.minimum(upper, np.sqrt(own) * (scale * _ROUNDING_SLACK))
        gap = self._lower.min(axis=1).astype(np.float64) - upper
        return np.asarray(np.maximum(gap, 0) / scale)

    @property
    def pair_counts(self) -> PairCounts:
        """The work done by the last `relabel`."""
        return PairCounts(*self._counts)

    def _prepare_centers(self, centers: HostArray) -> None:
        cpu, plan = self._cpu, self._plan
        if not self._prune and worth_caching(len(self.labels), centers):
            self._centers = prepare_cached(cpu, centers, plan, self._manhattan)
        elif self._centers is None:
            rows, steps = self._block.rows, _STEPS_WORTH if self._prune else 1
            centering = centering_of(cpu, rows, plan.screen, steps * len(centers))
            self._centers = prepare(cpu, centers, plan, centering, self._manhattan)
            if self._prune and plan.screen == Screen.INT8:
                self._codes = allocate_codes(centering, len(self.labels))
        else:
            update(cpu, self._centers, centers)
