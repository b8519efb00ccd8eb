"""The screens of a search in bands. Each marks the pairs that may be within a query's limit."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries
from gpukm.backends.cuda.neighbors.search import short_launches
from gpukm.backends.cuda.neighbors.sparse_markers import InvertedMarker, MergingMarker
from gpukm.backends.cuda.neighbors.tensor_marker import TensorMarker, trusted_tiles
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.protocol import Array, HostArray, Rows

BAND_UNIT = 256  # every marker's tile of rows divides it
# Measuring this share of the pairs takes about as long as the next marker does for them all, going
# by the instructions' peak rates.
MOST_MISSES = {"int8": 1 / 512, "float16": 1 / 16, "inverted": 1 / 16}
LAUNCH_TERMS = 1 << 35  # under a second, at the peak rate of a GPU whose float64 is slow
_DIRECT_TILE = 64, 128  # queries and rows

# It takes a band's rows, the `Marks` of kernels/neighbors/candidates.cuh, and how many queries they list.
Marker = Callable[[HostArray, Mapping[str, Any], int], None]


class Choice(NamedTuple):
    make: Callable[[Rows], Marker]  # for a batch of queries
    most_misses: float = math.inf  # as a share of a full band's pairs; then the next takes over


def markers_for(gpu: Gpu, rows: Rows, manhattan: bool, most_band: int) -> Iterator[Choice]:
    """From the fastest to the finest. None is compiled or tried until it is asked for."""
    if isinstance(rows, Csr):
        yield Choice(partial(InvertedMarker, gpu, rows, manhattan), MOST_MISSES["inverted"])
        yield Choice(partial(MergingMarker, gpu, rows, manhattan))
        return
    for tile in () if manhattan else trusted_tiles(gpu, rows.shape[1]):
        make = partial(TensorMarker, gpu, rows, most_band, tile)
        yield Choice(make, MOST_MISSES[tile.factor.name])
    yield Choice(partial(DirectMarker, gpu, rows, manhattan))


class DirectMarker:
    def __init__(self, gpu: Gpu, rows: Array, manhattan: bool, queries: Array) -> None:
        self._gpu, self._rows, self._queries = gpu, rows, queries
        self._module = reference_module(gpu, "neighbors/filter_direct.cu", rows, manhattan, THREADS=THREADS)

    def __call__(self, band: HostArray, marks: Mapping[str, Any], count: int) -> None:
        rows = to_device(self._gpu, band)
        most = round_up(LAUNCH_TERMS // (len(band) * self._rows.shape[1]), _DIRECT_TILE[0])
        for part, size in short_launches(marks, count, most):
            tiles = ceil_div(size, _DIRECT_TILE[0]) * ceil_div(len(band), _DIRECT_TILE[1])
            self._module.run(
                "mark_direct",
                self._gpu.threads_for(tiles * THREADS),
                rows=described(self._rows),
                queries=described_queries(self._queries),
                band=rows,
                band_count=len(band),
                marks=part,
                count=size,
                tolerance=estimate_tolerance(self._rows),
            )
