"""The tensor-core screen, which labels rows without writing the dot products to memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.screens import ProductTile
from gpukm.backends.cuda.screens.operands import Arithmetic, Operands, choose_centering
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES, Tile
from gpukm.backends.protocol import Array
from gpukm.backends.spans import spans

BLOCK_THREADS = 384


class TensorScreen:
    """`tiles` has the 8-bit screen's tile, if there is one, and then the float16 screen's.

    If `copies` is false, the float16 screen reads the original rows instead of a rounded copy.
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
        self.terms = operands.terms  # the float16 screen's

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]:
        launches = []
        for tile, operands in self._steps:
            module = self._gpu.module(
                "common/screen_tensor.cu", Real=centers.dtype, **tile.definitions
            )
            screen = module.bind(
                "screen_tensor",
                self._config(tile, len(operands.factors)),
                halted=halted,
                work=work,
                terms=operands.terms,
                operands=described_operands(tile, operands, operands.factors, centers.shape[1]),
            )
            launches += [operands.prepare_centers(halted, centers), screen]
        return launches

    def products(self, centers: Array) -> Iterator[ProductTile]:
        """The float16 dot products, for as many rows at a time as fit in the scratch memory."""
        gpu, (tile, operands) = self._gpu, self._steps[-1]
        operands.prepare_centers(gpu.never_halted, centers)()
        module, slots = (
            gpu.module("common/store_products.cu", **tile.definitions),
            len(operands.vectors),
        )
        for span in spans(len(operands.factors), gpu.scratch_rows(4 * slots)):
            rows = operands.factors[span]
            products = gpu.scratch(len(rows) * slots, centers.dtype)
            module.run(
                "store_products",
                self._config(tile, len(rows)),
                operands=described_operands(tile, operands, rows, centers.shape[1]),
                count=len(rows),
                products=products,
            )
            yield ProductTile(span.start, len(rows), products, slots, 1)

    def _config(self, tile: Tile, n: int) -> LaunchConfig:
        blocks = min(ceil_div(n, tile.rows), self.most_blocks)
        return LaunchConfig(blocks, BLOCK_THREADS, tile.shared_bytes, more_will_do=True)


def described_operands(tile: Tile, operands: Operands, rows: Array, d: int) -> dict[str, Any]:
    """The `Operands` struct of kernels/common/tile_product.cuh.

    `rows` is `operands.factors`, or a slice of it.
    """
    return {
        "rows": rows,
        "centers": operands.vectors,
        "terms": operands.terms["centers"],
        "row_pieces": rows.shape[1] * tile.stored.itemsize // 16,
        "tiles": len(operands.vectors) // tile.centers,
        "chunks": tile.chunks(d),
        "row_buffers": tile.row_buffers,
    }
