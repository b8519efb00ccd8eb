"""The screen whose dot products come from cuBLAS or cuSPARSE."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr
from gpukm.backends.cuda.screens import ProductTile, planning
from gpukm.backends.cuda.screens.operands import Arithmetic, Operands, choose_centering
from gpukm.backends.protocol import Array, Rows, center_dtype


class ProductScreen:
    """cuBLAS or cuSPARSE multiplies as many rows at a time as the scratch memory allows."""

    fused = False
    manhattan = False
    shortlists = True
    coarse = False

    def __init__(self, gpu: Gpu, rows: Rows, k: int) -> None:
        (n, d), real = rows.shape, center_dtype(rows.dtype)
        centering, pitch = choose_centering(gpu, rows), d if rows.dtype.itemsize < 4 else None
        self._operands = Operands(gpu, rows, centering, Arithmetic.of_reals(rows), pitch, (k, d))
        self.scale = centering.scale
        self.terms = self._operands.terms
        self._gpu = gpu
        step = min(n, gpu.scratch_rows(k * real.itemsize))
        scratch, vectors = gpu.scratch(k * step, real), self._operands.vectors
        self._tiles: list[tuple[int, Array, Launch]] = []
        for first in range(0, n, step):
            end = min(first + step, n)
            products = scratch[: k * (end - first)].reshape(k, end - first)
            if not isinstance(rows, Csr):
                multiply = partial(_gemm, gpu, self._operands.factors[first:end], vectors, products)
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
        module = self._gpu.module("common/screen_product.cu", Real=centers.dtype, TERMS=2)
        launches = [self._operands.prepare_centers(halted, centers)]
        for first, products, multiply in self._tiles:
            rank = module.bind(
                "screen_product",
                self._gpu.threads_for(products.shape[1] * planning.QUAD),
                halted=halted,
                work=work,
                terms=self.terms,
                products=products,
                first=first,
                count=products.shape[1],
            )
            launches += [multiply, rank]
        return launches

    def products(self, centers: Array) -> Iterator[ProductTile]:
        self._operands.prepare_centers(self._gpu.never_halted, centers)()
        for first, products, multiply in self._tiles:
            multiply()
            yield ProductTile(first, products.shape[1], products, 1, products.shape[1])


def _gemm(gpu: Gpu, rows: Array, vectors: Array, products: Array) -> None:
    # Unlike cupy.matmul, this ignores CUPY_TF32, under which the error bound would not hold.
    gpu.library("cupy.cublas").gemm("N", "T", vectors, rows, out=products)


def _spmm(gpu: Gpu, rows: Any, vectors: Array, products: Array) -> None:
    # cuSPARSE multiplies the old contents by beta = 0, which gives NaN if they were infinite.
    products.fill(0)
    if rows.data.size:
        gpu.library("cupyx.cusparse").spmm(rows, vectors.T, c=products.T)
