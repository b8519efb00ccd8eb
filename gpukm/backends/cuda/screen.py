"""The screens. Each settles the rows it is certain of, and lists the rest for the recheck."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.frame import SHORTLIST, Arithmetic, Framed
from gpukm.backends.cuda.loader import LaunchConfig
from gpukm.backends.cuda.planning import CHUNK, Tile, ceil_div, round_up
from gpukm.backends.cuda.reference import Launch, estimate_tolerance, reference_module
from gpukm.backends.cuda.rows import Csr, described
from gpukm.backends.protocol import Array, Rows, center_dtype

_THREAD_ROWS = 4
_ROW_LANES = 4
MANHATTAN_TILE_ROWS = 128


class Screen(Protocol):
    scale: float  # of the margins that it leaves
    fused: bool  # made of our own kernels, which can skip rows and do nothing once halted
    manhattan: bool

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]: ...


class TensorScreen:
    fused = True
    manhattan = False

    def __init__(self, gpu: Gpu, rows: Array, k: int, tile: Tile, copies: bool) -> None:
        d = rows.shape[1]
        vector_shape = round_up(k, tile.centers), round_up(d, CHUNK)
        pitch = round_up(d, 8) if copies else None
        self._framed = Framed(gpu, rows, Arithmetic.of_tensor_cores(d), pitch, vector_shape)
        self.scale = self._framed.scale
        self._gpu = gpu
        self._tile = tile

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        framed, tile = self._framed, self._tile
        (n, pitch), stored = framed.factors.shape, framed.factors.dtype
        module = self._gpu.module(
            "screen_tensor.cu",
            Real=centers.dtype,
            Stored=stored,
            SHORTLIST=SHORTLIST,
            **tile.definitions,
        )
        screen = module.bind(
            "screen_tensor",
            LaunchConfig(
                ceil_div(n, tile.rows), tile.warps * WARP, tile.shared_bytes(pitch, stored.itemsize)
            ),
            halted=halted,
            work=work,
            terms=framed.terms,
            rows=framed.factors,
            row_pieces=pitch * stored.itemsize // 16,
            centers=framed.vectors,
            tiles=len(framed.vectors) // tile.centers,
            chunks=framed.vectors.shape[1] // CHUNK,
        )
        return [framed.aim(halted, centers), screen]


class ProductScreen:
    """cuBLAS or cuSPARSE multiplies as many rows at a time as the scratch memory allows."""

    fused = False
    manhattan = False

    def __init__(self, gpu: Gpu, rows: Rows, k: int, copies: bool) -> None:
        (n, d), real = rows.shape, center_dtype(rows.dtype)
        offsets = rows.offsets if isinstance(rows, Csr) else None
        arithmetic = Arithmetic.of_library(d if offsets is None else np.diff(offsets).max(), real)
        self._framed = Framed(gpu, rows, arithmetic, d if copies else None, (k, d))
        self.scale = self._framed.scale
        self._gpu = gpu
        step = min(n, gpu.scratch_rows(k * real.itemsize))
        scratch, vectors = gpu.scratch(k * step, real), self._framed.vectors
        self._tiles: list[tuple[int, Array, Launch]] = []
        for first in range(0, n, step):
            end = min(first + step, n)
            products = scratch[: k * (end - first)].reshape(k, end - first)
            if offsets is None:
                multiply = partial(_gemm, gpu, self._framed.factors[first:end], vectors, products)
            else:
                multiply = partial(_spmm, gpu, self._csr_tile(rows[first:end]), vectors, products)
            self._tiles.append((first, products, multiply))

    def _csr_tile(self, rows: Csr) -> Any:
        arrays = tuple(
            array if array.data.ptr % 16 == 0 else array.copy()  # cuSPARSE loads 16 bytes at once
            for array in (rows.data, rows.indices, rows.indptr)
        )
        tile = self._gpu.library("cupyx.scipy.sparse").csr_matrix(arrays, shape=rows.shape)
        tile.has_canonical_format = True
        return tile

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        module = self._gpu.module("screen_product.cu", Real=centers.dtype, SHORTLIST=SHORTLIST)
        launches = [self._framed.aim(halted, centers)]
        for first, products, multiply in self._tiles:
            rank = module.bind(
                "screen_product",
                self._gpu.threads_for(products.shape[1] * _ROW_LANES),
                halted=halted,
                work=work,
                terms=self._framed.terms,
                products=products,
                first=first,
                count=products.shape[1],
                centers=len(centers),
            )
            launches += [multiply, rank]
        return launches


def _gemm(gpu: Gpu, rows: Array, vectors: Array, products: Array) -> None:
    # Unlike cupy.matmul, this ignores CUPY_TF32, under which the error bound would not hold.
    gpu.library("cupy.cublas").gemm("N", "T", vectors, rows, out=products)


def _spmm(gpu: Gpu, rows: Any, vectors: Array, products: Array) -> None:
    products.fill(0)  # cuSPARSE scales what is there, and zero times an overflow is NaN
    if rows.data.size:
        gpu.library("cupyx.cusparse").spmm(rows, vectors.T, c=products.T)


class DirectScreen:
    fused = True
    manhattan = False
    scale = 1.0

    def __init__(self, gpu: Gpu, rows: Array) -> None:
        self._gpu = gpu
        self._rows = rows

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        n, d = self._rows.shape
        module = reference_module(
            self._gpu,
            "screen_direct.cu",
            self._rows,
            self.manhattan,
            WIDTH=d,
            THREAD_ROWS=_THREAD_ROWS,
        )
        screen = module.bind(
            "screen_direct",
            LaunchConfig(ceil_div(n, THREADS * _THREAD_ROWS), THREADS),
            halted=halted,
            work=work,
            rows=described(self._rows),
            centers={"values": centers, "norms": None, "count": len(centers)},
            tolerance=estimate_tolerance(self._rows),
        )
        return [screen]


class ManhattanScreen:
    fused = True
    manhattan = True
    scale = 1.0

    def __init__(self, gpu: Gpu, rows: Rows) -> None:
        self._gpu = gpu
        self._rows = rows

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        module = reference_module(
            self._gpu,
            "screen_manhattan.cu",
            self._rows,
            self.manhattan,
            TILE_ROWS=MANHATTAN_TILE_ROWS,
        )
        screen = module.bind(
            "screen_manhattan",
            LaunchConfig(ceil_div(self._rows.shape[0], MANHATTAN_TILE_ROWS), MANHATTAN_TILE_ROWS),
            work=work,
            rows=described(self._rows),
            centers={"values": centers, "norms": None, "count": len(centers)},
            tolerance=estimate_tolerance(self._rows),
        )
        return [screen]
