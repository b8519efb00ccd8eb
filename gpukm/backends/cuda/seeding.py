"""The k-means++ potential. Its steps are launches alone, so the host never waits for one."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.loader import Shape
from gpukm.backends.cuda.reference import estimate_tolerance
from gpukm.backends.cuda.rows import described, module_for
from gpukm.backends.protocol import STRANDS, Block, HostArray


class CudaPotential:
    def __init__(self, gpu: Gpu, sample: Block, uniforms: HostArray) -> None:
        n, (k, candidates, _) = len(sample), uniforms.shape
        self.seeds = cupy.empty(k, np.int32)
        potential = {
            "weights": sample.weights,
            "nearest": cupy.empty(n, np.float64),
            "trials": cupy.empty((candidates, n), np.float64),
            "totals": cupy.empty(candidates, np.float64),
            "candidates": cupy.empty(candidates, np.int32),
            "seeds": self.seeds,
            "step": cupy.zeros(1, np.int32),
            "count": n,
            "candidate_count": candidates,
        }
        module = module_for(gpu, "seeding.cu", sample.rows, STRANDS=STRANDS)
        self._draw = module.bind(
            "draw_candidates",
            Shape(1, STRANDS),
            potential=potential,
            uniforms=cupy.asarray(uniforms),
        )
        self._keep_best = [
            module.bind(
                "try_candidates",
                gpu.warps_for(n * candidates),
                potential=potential,
                rows=described(sample.rows),
                tolerance=estimate_tolerance(sample.rows),
            ),
            module.bind("total_trials", Shape(candidates, STRANDS), potential=potential),
            module.bind("keep_best", gpu.threads_for(n), potential=potential),
        ]

    def draw(self) -> None:
        self._draw()

    def keep_best(self) -> None:
        for launch in self._keep_best:
            launch()
