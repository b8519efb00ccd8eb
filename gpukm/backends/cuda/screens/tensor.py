"""The screen on tensor cores, which stores no product."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.screens.operands import Arithmetic, Operands, choose_centering
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES, Tile
from gpukm.backends.protocol import Array

BLOCK_THREADS = 384


class TensorScreen:
    """`tiles` are the float16 screen's, after the 8-bit screen's if there is one.

    Unless it `copies` them, the float16 screen reads the rows as they are.
    """

    fused = True
    manhattan = False
    shortlists = True

    def __init__(self, gpu: Gpu, rows: Array, k: int, tiles: Sequence[Tile], copies: bool) -> None:
        centering, d = choose_centering(gpu, rows), rows.shape[1]
        self.scale = centering.scale
        self.coarse = len(tiles) > 1
        self.most_blocks = gpu.limits.processors
        self._gpu = gpu
        self._steps = []
        for tile in tiles:
            size = tile.factor.itemsize
            operands = Operands(
                gpu,
                rows,
                centering,
                Arithmetic.of_tensor_cores(tile.factor, d),
                round_up(d, 16 // size) if copies or tile is not tiles[-1] else None,
                (round_up(k, tile.centers), round_up(d, CHUNK_BYTES // size)),
                tile.centers,
            )
            self._steps.append((tile, operands))

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        launches = []
        for tile, operands in self._steps:
            n, pitch = operands.factors.shape
            module = self._gpu.module("screen_tensor.cu", Real=centers.dtype, **tile.definitions)
            blocks = min(ceil_div(n, tile.rows), self.most_blocks)
            screen = module.bind(
                "screen_tensor",
                LaunchConfig(blocks, BLOCK_THREADS, tile.shared_bytes),
                halted=halted,
                work=work,
                terms=operands.terms,
                operands={
                    "rows": operands.factors,
                    "centers": operands.vectors,
                    "terms": operands.terms["centers"],
                    "row_pieces": pitch * tile.stored.itemsize // 16,
                    "tiles": len(operands.vectors) // tile.centers,
                    "chunks": tile.chunks(centers.shape[1]),
                    "row_buffers": tile.row_buffers,
                },
            )
            launches += [operands.prepare_centers(halted, centers), screen]
        return launches
