"""The tensor-core screen, in float16 or in 8 bits."""

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.operands import Arithmetic, Centering, Operands
from gpukm.backends.cuda.screens.planning import CHUNK_BYTES, INT8, Tile
from gpukm.backends.cuda.screens.task import Task
from gpukm.backends.protocol import Array

BLOCK_THREADS = 384


class TensorScreen:
    """For up to k centres."""

    def __init__(
        self,
        gpu: Gpu,
        rows: Array,
        k: int,
        tile: Tile,
        centering: Centering,
        given_error: float = 0.0,
    ) -> None:
        d, size = rows.shape[1], tile.factor.itemsize
        self.next_cost = planning.FLOAT16_COST if tile.factor == INT8 else planning.DIRECT_COST
        self.most_blocks = gpu.limits.processors
        self._gpu, self._tile = gpu, tile
        self._operands = Operands(
            gpu,
            rows,
            centering,
            Arithmetic.of_tensor_cores(tile.factor, d)._replace(given_error=given_error),
            round_up(d, 16 // size) if tile.copies else None,
            (round_up(k, tile.centers), round_up(d, CHUNK_BYTES // size)),
            tile.centers,
        )
        self.terms = dict(self._operands.terms)

    def launches(self, task: Task, centers: Array) -> list[Launch]:
        gpu, tile, operands, (k, d) = self._gpu, self._tile, self._operands, centers.shape
        tile = tile.for_guesses if task.reducer.guesses else tile
        module = gpu.module("common/screen_tensor.cu", **tile.definitions, **task.definitions)
        described = {
            "rows": operands.factors,
            "centers": operands.vectors,
            "terms": operands.terms["centers"],
            "row_pieces": operands.factors.shape[1] * tile.stored.itemsize // 16,
            "tiles": ceil_div(k, tile.centers),
            "chunks": tile.chunks(d),
            "row_buffers": tile.row_buffers,
        }
        launches = [operands.prepare_centers(task, centers)]
        for window in gpu.limits.windows(task.n_rows, k * d, "tensor"):
            blocks = min(ceil_div(window["size"], tile.rows), self.most_blocks)
            config = LaunchConfig(blocks, BLOCK_THREADS, tile.shared_bytes, more_will_do=True)
            given = {"task": task.members, "window": window, "terms": self.terms}
            launches.append(module.bind("screen_tensor", config, **given, operands=described))
        return launches
