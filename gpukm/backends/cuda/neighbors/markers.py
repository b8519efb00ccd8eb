"""The screens of a search in bands. Each marks the pairs that may be within a query's limit."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.rows import Csr, described
from gpukm.backends.cuda.neighbors.tensor_marker import TensorMarker, trusted_tiles
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.screens.operands import choose_centering
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.protocol import HostArray, Rows

BAND_UNIT = 256  # every marker's tile of rows divides it
# So many reference distances take about as long as the next marker does for a query and a full
# band, going by the instructions' peak rates.
MOST_MISSES = {"int8": 32, "float16": 1024}
_DIRECT_TILE = 64, 128  # queries and rows

# It takes a band's rows, the `Marks` of kernels/marks.cuh, and how many queries they list.
Mark = Callable[[HostArray, Mapping[str, Any], int], None]


class Marker(NamedTuple):
    prepare: Callable[[Rows, int], Mark]  # for a batch of queries, and bands of up to so many rows
    most_misses: float = math.inf  # for each query; past this, the next marker takes over


def markers_for(gpu: Gpu, rows: Rows, manhattan: bool) -> list[Marker]:
    """From the fastest to the finest."""
    direct = Marker(lambda queries, _: partial(_mark_directly, gpu, rows, manhattan, queries))
    if manhattan or isinstance(rows, Csr):
        return [direct]
    prepare = partial(TensorMarker, gpu, rows, choose_centering(gpu, rows))
    tiles = trusted_tiles(gpu, rows.shape[1])
    return [*(Marker(partial(prepare, t), MOST_MISSES[t.factor.name]) for t in tiles), direct]


def described_queries(queries: Rows) -> dict[str, Any]:
    """The `Queries` of kernels/queries.cuh."""
    return {name: described(queries)[name] for name in ("values", "columns", "offsets")}


def _mark_directly(
    gpu: Gpu,
    rows: Rows,
    manhattan: bool,
    queries: Rows,
    band: HostArray,
    marks: Mapping[str, Any],
    count: int,
) -> None:
    if isinstance(rows, Csr):
        kernel, module = "mark_sparse", reference_module(gpu, "mark_sparse.cu", rows, manhattan)
        config = gpu.warps_for(count * ceil_div(len(band), WARP))
        lengths = rows.offsets[band + 1] - rows.offsets[band]
        terms = int(lengths.max()) + int(np.diff(queries.offsets).max())
    else:
        kernel, terms = "mark_direct", rows.shape[1]
        module = reference_module(gpu, "mark_direct.cu", rows, manhattan, THREADS=THREADS)
        tiles = ceil_div(count, _DIRECT_TILE[0]) * ceil_div(len(band), _DIRECT_TILE[1])
        config = gpu.threads_for(tiles * THREADS)
    module.run(
        kernel,
        config,
        rows=described(rows),
        queries=described_queries(queries),
        band=to_device(gpu, band),
        band_count=len(band),
        marks=marks,
        count=count,
        tolerance=estimate_tolerance(rows, terms),
    )
