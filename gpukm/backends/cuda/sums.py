"""Updates the clusters' fixed-point sums for the rows whose label changed."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.protocol import Array, Block, Sums

MOVER_BYTES = 28  # for each row


class Mover:
    """Moves each row from the sum of cluster `before[row]` to that of cluster `labels[row]`.

    It then sets `before` to `labels`. A `before` of -1 means that the row is in no sum yet.
    """

    def __init__(self, gpu: Gpu, block: Block, k: int, before: Array, labels: Array) -> None:
        self.before = before
        self._gpu = gpu
        self._block = block
        self._moves = {
            "before": before,
            "labels": labels,
            "ranks": cupy.empty(2 * len(block), np.uint32),
            "sizes": cupy.zeros(k, np.uint32),
            "starts": cupy.empty(k, np.uint32),
            "total": cupy.empty(1, np.uint32),
            "rows": cupy.empty(2 * len(block), np.int32),
            "clusters": cupy.empty(2 * len(block), np.int32),
        }

    def launches(self, halted: Array, sums: Sums) -> list[Launch]:
        gpu, rows, sum_format = self._gpu, self._block.rows, sums.sum_format
        (n, d), k = rows.shape, sums.limbs.shape[1]
        module = module_for(gpu, "sums.cu", rows, LIMBS=sum_format.limbs)
        common = {"halted": halted, "moves": self._moves}
        return [
            module.bind("count_moves", gpu.threads_for(n), **common, count=n),
            module.bind("place_segments", gpu.threads_for(k), **common, clusters=k),
            module.bind("group_moves", gpu.threads_for(n), **common, count=n),
            module.bind(
                "add_segments",
                gpu.threads_for(n * (WARP if isinstance(rows, Csr) else d + 1)),
                **common,
                rows=described(rows),
                weights=self._block.weights,
                sums={
                    "limbs": sums.limbs,
                    "clusters": k,
                    "value_scale": sum_format.value_scale,
                    "weight_scale": sum_format.weight_scale,
                },
            ),
        ]


def add_rows(gpu: Gpu, block: Block, labels: Array, sums: Sums) -> None:
    nowhere = cupy.full(len(block), -1, np.int32)
    mover = Mover(gpu, block, sums.limbs.shape[1], nowhere, labels)
    for launch in mover.launches(gpu.never_halted, sums):
        launch()
