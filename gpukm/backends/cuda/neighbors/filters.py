"""The filters of the brute-force search, and the order in which they are tried.

A filter sets a bit for each pair of a query and a target that may be within the query's limit.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from gpukm.backends.cuda.device import THREADS, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.rows import Csr, described, described_queries
from gpukm.backends.cuda.neighbors.search import short_launches
from gpukm.backends.cuda.neighbors.sparse_filters import InvertedFilter, MergingFilter
from gpukm.backends.cuda.neighbors.tensor_filter import TensorFilter, trusted_tiles
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.protocol import Array, HostArray, Rows

TARGET_UNIT = 256  # a multiple of every filter's tile of targets
# When a filter's false positives exceed this fraction of all pairs, rechecking them takes about as
# long as running the next filter would. The figures come from the instructions' peak rates.
MOST_MISSES = {"int8": 1 / 512, "float16": 1 / 16, "inverted": 1 / 16}
LAUNCH_TERMS = 1 << 35  # per launch: under a second at the peak rate of a slow float64 unit
_DIRECT_TILE = 64, 128  # queries and targets, as in filter_direct.cu

# Takes the targets' row numbers, the `Candidates` struct of kernels/neighbors/candidates.cuh, and
# the number of listed queries.
Filter = Callable[[HostArray, Mapping[str, Any], int], None]


class Choice(NamedTuple):
    make: Callable[[Rows], Filter]  # builds the filter for a batch of queries
    most_misses: float = math.inf  # as a fraction of the pairs in a full-sized target block


def filters_for(gpu: Gpu, rows: Rows, manhattan: bool, most_targets: int) -> Iterator[Choice]:
    """The filters, from the fastest to the most precise. Each is compiled at its first use."""
    if isinstance(rows, Csr):
        yield Choice(partial(InvertedFilter, gpu, rows, manhattan), MOST_MISSES["inverted"])
        yield Choice(partial(MergingFilter, gpu, rows, manhattan))
        return
    for tile in () if manhattan else trusted_tiles(gpu, rows.shape[1]):
        make = partial(TensorFilter, gpu, rows, most_targets, tile)
        yield Choice(make, MOST_MISSES[tile.factor.name])
    yield Choice(partial(DirectFilter, gpu, rows, manhattan))


class DirectFilter:
    def __init__(self, gpu: Gpu, rows: Array, manhattan: bool, queries: Array) -> None:
        self._gpu, self._rows, self._queries = gpu, rows, queries
        self._module = reference_module(
            gpu, "neighbors/filter_direct.cu", rows, manhattan, THREADS=THREADS
        )

    def __call__(self, targets: HostArray, candidates: Mapping[str, Any], count: int) -> None:
        rows = to_device(self._gpu, targets)
        most = round_up(LAUNCH_TERMS // (len(targets) * self._rows.shape[1]), _DIRECT_TILE[0])
        for part, size in short_launches(candidates, count, most):
            tiles = ceil_div(size, _DIRECT_TILE[0]) * ceil_div(len(targets), _DIRECT_TILE[1])
            self._module.run(
                "filter_direct",
                self._gpu.threads_for(tiles * THREADS),
                rows=described(self._rows),
                queries=described_queries(self._queries),
                targets=rows,
                target_count=len(targets),
                candidates=part,
                count=size,
                tolerance=estimate_tolerance(self._rows),
            )
