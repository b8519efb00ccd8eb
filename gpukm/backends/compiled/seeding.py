"""The operations of k-means++, with a screen before the reference distances."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.centering import Centering, centering_of, quantized
from gpukm.backends.compiled.centers import prepare
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.planning import Plan
from gpukm.backends.numpy.seeding import NumpyPotential, drawn_from
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, Drawn, HostArray, Pairs, PairSearch, Rows, center_dtype

_PAIR_BYTES = 16
_LEAST_TASK_ROWS = 32  # a task reads all the centres


class CompiledPotential(NumpyPotential):
    _cpu: CompiledCpu

    def __init__(
        self, cpu: CompiledCpu, sample: Block, uniforms: HostArray, manhattan: bool
    ) -> None:
        super().__init__(cpu, sample, uniforms, manhattan)
        self._manhattan = manhattan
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
        return float(self._cpu.kernels.weighted_total(nearest, self._weights))


def draw_by_cost(cpu: CompiledCpu, block: Block, costs: HostArray, key: int, unit: float) -> Drawn:
    given = packed(costs), packed(block.weights), key, block.start, unit
    found = cpu.map_tasks(lambda span: cpu.kernels.draw_by_cost(span, *given), len(block), 2)
    return drawn_from(block, costs, found)


class CompiledPairSearch:
    """It keeps the rows' 8-bit copy, and the leading axes of the first rows that repay them."""

    def __init__(self, cpu: CompiledCpu, manhattan: bool) -> None:
        self._cpu, self._manhattan = cpu, manhattan
        self._centering: Centering = None

    def keep(self, rows: Rows | None, searched_centers: int = 0) -> None:
        self._rows, self._codes = rows, None
        if rows is None:
            return
        cpu, sparse = self._cpu, not isinstance(rows, np.ndarray)
        self._screen = planning.tile_screen(rows.shape[1], rows.dtype, sparse, self._manhattan)
        if self._centering is None or not self._centering.has_axes:
            self._centering = centering_of(cpu, rows, self._screen, searched_centers)
        if searched_centers:
            self._codes = quantized(cpu, rows, self._centering, self._screen)

    def find(
        self, centers: HostArray, limits: HostArray, batch: Rows, batch_limits: HostArray, most: int
    ) -> tuple[Pairs, Pairs] | None:
        within = self.within(centers, most)
        of_kept = within(self._rows, self._codes, limits)
        of_batch = of_kept and within(batch, None, batch_limits)
        return (of_kept, of_batch) if of_kept and of_batch else None

    def within(self, centers: HostArray, most: int) -> Callable[..., Pairs | None]:
        """A function of rows, their 8-bit copy or None, and their limits."""
        cpu, screen, k = self._cpu, self._screen, len(centers)
        plan = Plan(screen, -(-k // planning.TILE_CENTERS), 1)
        prepared = prepare(cpu, packed(centers), plan, self._centering, self._manhattan)

        def of_rows(rows: Rows, codes: HostArray | None, limits: HostArray) -> Pairs | None:
            values = row_values(rows)
            # Each thread may list a batch's pairs after there are too many already.
            row_bytes = max(values, _PAIR_BYTES * k)
            batch_rows = min(planning.batch_rows(screen), cpu.span_rows(row_bytes, 1 << 26))
            map_tasks = partial(cpu.map_tasks, least_rows=_LEAST_TASK_ROWS)
            loop = map_tasks, planning.row_nanoseconds(screen, values, k)
            given = view_of(rows), prepared, codes, packed(limits), batch_rows, most
            found = cpu.kernels_for(rows.dtype).pairs_within(*loop, *given)
            return found and Pairs(*found)

        return of_rows


def pair_search(cpu: CompiledCpu, manhattan: bool) -> PairSearch:
    return CompiledPairSearch(cpu, manhattan)


def pairs_within(
    cpu: CompiledCpu, rows: Rows, centers: HostArray, limits: HostArray, manhattan: bool, most: int
) -> Pairs | None:
    search = CompiledPairSearch(cpu, manhattan)
    search.keep(rows)
    return search.within(packed(centers, center_dtype(rows.dtype)), most)(rows, None, limits)
