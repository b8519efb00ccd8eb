"""The operations of k-means++, with a screen before the reference distances."""

import numpy as np

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.centering import centering_of, quantized
from gpukm.backends.compiled.centers import prepare
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.planning import Plan
from gpukm.backends.numpy.seeding import NumpyPotential, PairList, collect_pairs, drawn_from
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, Drawn, HostArray, Pairs, Rows, center_dtype

_PAIR_BYTES = 16


class CompiledPotential(NumpyPotential):
    _cpu: CompiledCpu

    def __init__(
        self, cpu: CompiledCpu, sample: Block, uniforms: HostArray, manhattan: bool
    ) -> None:
        super().__init__(cpu, sample, uniforms, manhattan)
        rows, (n, d) = sample.rows, sample.rows.shape
        screen = planning.tile_screen(d, rows.dtype, not isinstance(rows, np.ndarray), manhattan)
        self._kernels, self._view = cpu.kernels_for(rows.dtype), view_of(rows)
        self._plan, self._centering = Plan(screen, 1, 1), centering_of(cpu, rows, screen)
        self._codes = quantized(cpu, rows, self._centering, screen)
        self._weights = packed(self._weights)
        self._trial_buffer = np.empty((uniforms.shape[1], n))
        self._row_nanoseconds = planning.row_nanoseconds(screen, row_values(rows), 16)

    def draw(self) -> None:
        uniforms, nearest = (
            packed(self._uniforms[self._step]),
            self._nearest if self._step else None,
        )
        self._candidates = np.empty(len(uniforms), np.int64)
        self._cpu.kernels.draw_rows(nearest, self._weights, uniforms, self._candidates)

    def _trials(self, candidates: HostArray) -> HostArray:
        centers = packed(candidates, center_dtype(candidates.dtype))
        prepared = prepare(self._cpu, centers, self._plan, self._centering, self._manhattan)
        trials, try_seeds = self._trial_buffer[: len(centers)], self._kernels.try_seeds
        self._cpu.map_tasks(
            lambda span: try_seeds(self._view, span, prepared, self._codes, self._nearest, trials),
            len(self._nearest),
            self._row_nanoseconds,
        )
        return trials

    def _total(self, nearest: HostArray) -> float:
        return float(self._cpu.kernels.strand_total(nearest, self._weights))


def draw_by_cost(cpu: CompiledCpu, block: Block, costs: HostArray, key: int, unit: float) -> Drawn:
    given = packed(costs), packed(block.weights), key, block.start, unit
    found = cpu.map_tasks(lambda span: cpu.kernels.draw_by_cost(span, *given), len(block), 2)
    return drawn_from(block, costs, found)


def pairs_within(
    cpu: CompiledCpu, rows: Rows, centers: HostArray, limits: HostArray, manhattan: bool, most: int
) -> Pairs | None:
    (n, d), k = rows.shape, len(centers)
    screen = planning.tile_screen(d, rows.dtype, not isinstance(rows, np.ndarray), manhattan)
    plan = Plan(screen, -(-k // planning.TILE_CENTERS), 1)
    centers, limits = packed(centers, center_dtype(rows.dtype)), packed(limits)
    prepared = prepare(cpu, centers, plan, centering_of(cpu, rows, screen, k), manhattan)
    kernel, view = cpu.kernels_for(rows.dtype).pairs_within, view_of(rows)
    batch_rows = min(planning.batch_rows(screen), cpu.span_rows(row_values(rows), 1 << 26))

    def of_span(span: slice, room: int) -> PairList:
        return kernel(view, span, prepared, limits, batch_rows, room)

    span_rows = cpu.task_rows(n, planning.row_nanoseconds(screen, row_values(rows), k))
    span_rows = min(max(span_rows, batch_rows // 4), cpu.span_rows(_PAIR_BYTES * k, 1 << 26))
    return collect_pairs(cpu, of_span, (n, k), span_rows, most)
