"""The screen for CSR rows. Unlike cuSPARSE, it can skip rows and be captured in a CUDA graph."""

from collections.abc import Mapping
from typing import Any

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.operands import Arithmetic, Operands, choose_centering
from gpukm.backends.protocol import Array


class SparseScreen:
    fused = True
    manhattan = False
    shortlists = True
    coarse = False

    def __init__(self, gpu: Gpu, rows: Csr, k: int) -> None:
        centering, tile = choose_centering(gpu, rows), planning.tile_centers(k, planning.GROUP)
        shape = round_up(k, tile), rows.shape[1]
        self.scale = centering.scale
        self._operands = Operands(
            gpu, rows, centering, Arithmetic.of_reals(rows), None, shape, tile
        )
        self._gpu = gpu
        self._rows = rows
        self._tile = tile

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        gpu, rows, operands = self._gpu, self._rows, self._operands
        screen = module_for(
            gpu, "common/screen_sparse.cu", rows, TILE_CENTERS=self._tile, TERMS=2
        ).bind(
            "screen_sparse",
            gpu.threads_for(rows.shape[0] * planning.QUAD),
            halted=halted,
            work=work,
            terms=operands.terms,
            rows=described(rows),
            vectors=operands.vectors,
        )
        return [operands.prepare_centers(halted, centers), screen]
