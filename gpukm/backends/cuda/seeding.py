"""The k-means++ potential. Its steps are launches alone, so the host never waits for one."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.protocol import STRANDS, Block, HostArray


class CudaPotential:
    def __init__(self, gpu: Gpu, sample: Block, uniforms: HostArray, manhattan: bool) -> None:
        n, (k, candidates, _) = len(sample), uniforms.shape
        self.seeds = cupy.empty(k, np.int32)
        sparse, d = isinstance(sample.rows, Csr), sample.rows.shape[1]
        potential = {
            "weights": sample.weights,
            "nearest": cupy.empty(n, np.float64),
            "trials": cupy.empty((candidates, n), np.float64),
            "totals": cupy.empty(candidates, np.float64),
            "dense": cupy.empty((candidates, d), sample.rows.dtype) if sparse else None,
            "norms": cupy.empty(candidates, np.float64) if sparse else None,
            "candidates": cupy.empty(candidates, np.int32),
            "seeds": self.seeds,
            "step": cupy.zeros(1, np.int32),
            "count": n,
            "candidate_count": candidates,
        }
        module = reference_module(gpu, "seeding.cu", sample.rows, manhattan, STRANDS=STRANDS)
        self._draw = module.bind(
            "draw_candidates",
            LaunchConfig(1, STRANDS),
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
            module.bind("total_trials", LaunchConfig(candidates, STRANDS), potential=potential),
            module.bind("keep_best", gpu.threads_for(n), potential=potential),
        ]
        if sparse:
            spread = module.bind(
                "spread_candidates",
                LaunchConfig(candidates, STRANDS),
                potential=potential,
                rows=described(sample.rows),
            )
            self._keep_best.insert(0, spread)

    def draw(self) -> None:
        self._draw()

    def keep_best(self) -> None:
        for launch in self._keep_best:
            launch()
