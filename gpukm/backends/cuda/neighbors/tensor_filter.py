"""The filter on tensor cores. It uses the same error bound as the k-means screen."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import cupy
import numpy as np

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.choice import TRIAL_COLUMNS, is_trusted
from gpukm.backends.cuda.screens.operands import Arithmetic, Operands, choose_centering
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES, QUAD, Tile
from gpukm.backends.cuda.screens.tensor import BLOCK_THREADS, described_operands
from gpukm.backends.cuda.transfer import take, to_device
from gpukm.backends.protocol import Array, HostArray


class TensorFilter:
    """The queries are the tile product's rows, and each target block in turn is its centres."""

    def __init__(
        self, gpu: Gpu, rows: Array, most_targets: int, tile: Tile, queries: Array
    ) -> None:
        centering, d, size = choose_centering(gpu, rows), rows.shape[1], tile.factor.itemsize
        self.most_blocks = gpu.limits.processors
        self._gpu, self._rows, self._tile, self._real = gpu, rows, tile, queries.dtype
        self._operands = Operands(
            gpu,
            queries,
            centering,
            Arithmetic.of_tensor_cores(tile.factor, d),
            round_up(d, 16 // size),
            (round_up(most_targets, tile.centers), round_up(d, CHUNK_BYTES // size)),
            tile.centers,
        )
        norm_error = error_bound.rounding_error(16, np.float32) + 4 * error_bound.float64_error(d)
        self._terms = {
            "norms": self._narrow("norms"),
            "reaches": self._narrow("reaches"),
            "steps": self._narrow("row_steps"),
            "norm_share": 1 - norm_error,
            "scale": centering.scale**2,
        }

    def _narrow(self, name: str) -> Array | None:
        """One of the error terms as float32, which the kernel reads even for float64 rows."""
        terms = self._operands.terms[name]
        return None if terms is None else to_device(self._gpu, terms, np.float32)

    def __call__(self, targets: HostArray, candidates: Mapping[str, Any], count: int) -> None:
        gpu, tile, operands = self._gpu, self._tile, self._operands
        tiles = ceil_div(len(targets), tile.centers)
        # Lane t of a quad gets the products of columns 8f + 2t and 8f + 2t + 1, for f = 0, 1, ...
        # Permute each tile's targets so that those are its t-th quarter, in order.
        places = np.arange(tiles * tile.centers).reshape(tiles, QUAD, -1, 2).swapaxes(1, 2)
        centers = take(gpu, self._rows, targets.take(places.ravel(), mode="clip"))
        operands.prepare_centers(gpu.never_halted, to_device(gpu, centers, self._real))()
        described = described_operands(tile, operands, operands.factors, self._rows.shape[1])
        blocks = min(ceil_div(count, tile.rows), self.most_blocks)
        gpu.module("neighbors/filter_tensor.cu", **tile.definitions).run(
            "filter_tensor",
            LaunchConfig(blocks, BLOCK_THREADS, tile.shared_bytes),
            operands=described | {"terms": self._narrow("centers"), "tiles": tiles},
            terms=self._terms,
            candidates=candidates,
            count=count,
        )


def trusted_tiles(gpu: Gpu, d: int) -> Iterator[Tile]:
    """For each precision, 8 bits first, the fastest tile that passes its trial on this GPU."""
    for factor in planning.filter_factors(gpu.limits, d):
        for wgmma in (True, False) if planning.has_wgmma(gpu.limits) else (False,):
            tile = planning.filter_tile(gpu.limits, d, factor, wgmma)
            if is_trusted(gpu, ("filter", tile), partial(_passes_trial, gpu, d, tile)):
                yield tile
                break


def _passes_trial(gpu: Gpu, d: int, tile: Tile) -> bool:
    """Whether, on a small case, it keeps every pair within the limit and none far beyond it."""
    random, n, k = np.random.default_rng(0), tile.rows + 3, tile.centers + 3
    X, C = (random.integers(0, 16, (m, min(d, TRIAL_COLUMNS))).astype(np.float32) for m in (n, k))
    distances = np.square(X).sum(axis=1)[:, None] + np.square(C).sum(axis=1) - 2 * X @ C.T  # exact
    limits = np.median(distances, axis=1).astype(np.float64)
    pair_filter = TensorFilter(gpu, cupy.asarray(C), k, tile, cupy.asarray(X))
    pair_filter.most_blocks = 1  # so that one block loops over two tiles of queries
    words = 2 * tile.centers // WARP
    bits = cupy.zeros((n, words), np.uint32)
    listed = cupy.asarray(random.permutation(n).astype(np.int32))
    candidates = {"listed": listed, "limits": cupy.asarray(limits), "bits": bits, "words": words}
    pair_filter(np.arange(k), candidates, n)
    marked = np.unpackbits(bits.get().view(np.uint8), axis=1, count=k, bitorder="little")
    shares = distances / limits[:, None]
    return bool(marked[shares <= 1].all() and not marked[shares > 1.125].any())
