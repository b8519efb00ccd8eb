"""A sweep over the tensor-core screen's tiles."""

import itertools
import warnings
from functools import partial
from typing import Any
from unittest import mock

import cupy
import numpy as np

from bench import data, gpu_peers, measure
from bench.gpu_works import works
from bench.measure import head, row
from gpukm.backends.cuda import CudaBackend, planning


def candidate_tiles(limits: planning.Limits, d: int, k: int) -> list[planning.Tile]:
    widths = {min(planning.round_up(k, 16), width) for width in (64, planning.MOST_TILE_CENTERS)}
    every = itertools.product((4, 8), (16, 32, 48), sorted(widths), (2, 3, 4))
    return [
        tile
        for tile in itertools.starmap(planning.Tile, every)
        if tile.shared_bytes(d, 2) <= limits.shared_bytes and tile.warp_rows * tile.centers <= 4096
    ]


def _centers(X: Any, start: Any, iterations: int) -> Any:
    centers = gpu_peers.ours(X, start, iterations)[0]
    cupy.cuda.runtime.deviceSynchronize()
    return centers


def tiles() -> None:
    chosen = [work for work in works() if "Gaussian" not in work.name]
    head("Work", "Planned tile", "ms", "The best three")
    for work in chosen:
        X, k = work.rows(), work.k
        (n, d), limits = X.shape, CudaBackend().limits
        if planning.choose_screen(limits, d, X.dtype, sparse=False) != "tensor":
            continue
        run = partial(_centers, X, data.some_rows(X, k), work.iterations)
        planned, expected, times = planning.choose_tile(limits, n, d, k, 2), None, {}
        for tile in dict.fromkeys([planned, *candidate_tiles(limits, d, k)]):
            with (
                mock.patch.object(planning, "choose_tile", return_value=tile),
                warnings.catch_warnings(),
            ):
                # Otherwise a tile that fails its trial would be given cuBLAS's time.
                warnings.filterwarnings("error", "the tensor-core kernel")
                centers = run().get()
                expected = centers if expected is None else expected
                assert np.array_equal(centers, expected), f"{tile} gave other centres"
                times[tile] = 1000 * measure.medians({tile: run})[tile]
        best = (f"{tuple(tile)} {times[tile]:.1f}" for tile in sorted(times, key=times.get)[:3])
        row(f"{work.name}, k = {k}", tuple(planned), f"{times[planned]:.1f}", "; ".join(best))
