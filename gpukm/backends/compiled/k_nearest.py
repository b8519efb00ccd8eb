"""Each row's few nearest centres, by the compiled screens."""

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.centering import centering_of
from gpukm.backends.compiled.centers import prepare, prepare_cached, worth_caching
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import HostArray, Measure, Rows, center_dtype

_TILE_ROWS = 8  # kTileRows in kernels/cpu/common/base.h
_BATCH_TILES = 4, 32  # with fewer, reading the centres takes longer than multiplying them
_BATCH_BYTES = 1 << 19  # of a batch's bounds, which should stay in L2


def k_nearest(
    cpu: CompiledCpu,
    rows: Rows,
    centers: HostArray,
    count: int,
    measure: Measure = Measure.SQUARED,
    prices: HostArray | None = None,
    weights: HostArray | None = None,
    dtype: DTypeLike = np.float64,
) -> tuple[HostArray, HostArray]:
    n, k, values = rows.shape[0], len(centers), row_values(rows)
    manhattan, centers = measure == Measure.MANHATTAN, packed(centers, center_dtype(rows.dtype))
    screen = planning.tile_screen(values, rows.dtype, not isinstance(rows, np.ndarray), manhattan)
    plan = planning.Plan(screen, -(-k // planning.TILE_CENTERS), groups=1)
    if worth_caching(n, centers):
        prepared = prepare_cached(cpu, centers, plan, manhattan)
    else:
        # The leading axes leave several centres for each that is wanted, which eats their gain.
        centering = centering_of(cpu, rows, screen, k - 64 * count)
        prepared = prepare(cpu, centers, plan, centering, manhattan)
    tile_bytes = 4 * _TILE_ROWS * k
    tiles = min(max(_BATCH_BYTES // tile_bytes, _BATCH_TILES[0]), _BATCH_TILES[1])
    batch_rows = _TILE_ROWS * min(tiles, cpu.span_rows(tile_bytes, cpu.budget))

    kernel, view = cpu.kernels_for(rows.dtype).k_nearest, view_of(rows)
    distances, indices = np.empty((n, count)), np.empty((n, count), np.int32)
    given = prepared, int(measure), packed(prices), packed(weights), batch_rows, distances, indices
    row_nanoseconds = planning.row_nanoseconds(screen, values, k) + count * (30 + 0.3 * values)
    cpu.map_tasks(lambda span: kernel(view, span, *given), n, row_nanoseconds)
    return distances.astype(dtype, copy=False), indices
