"""The operations of k-means++."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import THREADS, WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.protocol import PARTIAL_SUMS, Array, Block, Drawn, HostArray, Pairs, Rows
from gpukm.backends.spans import spans

TILE_CENTERS = 64  # that a block of `mark_pairs` compares with 32 rows
_WORD_BYTES = 12  # per 32 pairs: their bitmask, its count of bits, and the prefix sum


class CudaPotential:
    """Greedy k-means++ on the device. A step only launches kernels, so the host never waits."""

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
        module = reference_module(
            gpu, "seeding.cu", sample.rows, manhattan, PARTIAL_SUMS=PARTIAL_SUMS
        )
        self._draw = module.bind(
            "draw_candidates",
            LaunchConfig(1, PARTIAL_SUMS),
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
            module.bind(
                "total_trials", LaunchConfig(candidates, PARTIAL_SUMS), potential=potential
            ),
            module.bind("keep_best", gpu.threads_for(n), potential=potential),
        ]
        if sparse:
            spread = module.bind(
                "spread_candidates",
                LaunchConfig(candidates, PARTIAL_SUMS),
                potential=potential,
                rows=described(sample.rows),
            )
            self._keep_best.insert(0, spread)

    def draw(self) -> None:
        self._draw()

    def keep_best(self) -> None:
        for launch in self._keep_best:
            launch()


def draw_by_cost(gpu: Gpu, block: Block, costs: Array, key: int, unit: float) -> Drawn:
    module, words = gpu.module("draw.cu"), ceil_div(len(block), WARP)
    draw = {
        "costs": costs,
        "weights": block.weights,
        "key": key,
        "first_row": block.start,
        "unit": unit,
        "count": len(block),
    }
    counts = cupy.zeros(words + 1, np.int32)
    module.run("count_drawn", gpu.warps_for(words), draw=draw, counts=counts[1:])
    offsets = cupy.cumsum(counts, dtype=np.int32)
    count = int(offsets[-1:].get()[0])
    if not count:
        return Drawn(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
    drawn = cupy.empty((count, 3), np.float64)
    module.run("list_drawn", gpu.warps_for(words), draw=draw, offsets=offsets, drawn=drawn)
    indices, own_costs, weights = drawn.get().T
    return Drawn(indices.astype(np.int64), own_costs, weights)


def pairs_within(
    gpu: Gpu, rows: Rows, centers: Array, limits: HostArray, manhattan: bool, most: int
) -> Pairs | None:
    module = reference_module(
        gpu, "pairs.cu", rows, manhattan, THREADS=THREADS, TILE_CENTERS=TILE_CENTERS
    )
    words, on_device = ceil_div(rows.shape[0], WARP), cupy.asarray(limits)
    found, listed = [], 0
    # The scratch memory is small enough that a span has under 2**31 pairs, so int32 offsets do.
    for span in spans(len(centers), gpu.scratch_rows(words * _WORD_BYTES)):
        k = span.stop - span.start
        targets = Centers(gpu, rows, centers[span], manhattan)
        for launch in targets.refresh:
            launch()
        marks, counts = cupy.empty(k * words, np.uint32), cupy.zeros(k * words + 1, np.int32)
        common = {"rows": described(rows), "centers": targets.described, "marks": marks}
        module.run(
            "mark_pairs",
            gpu.threads_for(words * ceil_div(k, TILE_CENTERS) * THREADS),
            **common,
            limits=on_device,
            tolerance=estimate_tolerance(rows),
            counts=counts[1:],
        )
        offsets = cupy.cumsum(counts, dtype=np.int32)
        ends = cupy.ascontiguousarray(offsets[words::words]).get().astype(np.int64)
        if listed + (count := int(ends[-1])) > most:
            return None
        indices, distances = cupy.empty(count, np.int32), cupy.empty(count, np.float64)
        module.run(
            "list_pairs",
            gpu.warps_for(k * words),
            **common,
            offsets=offsets,
            indices=indices,
            distances=distances,
        )
        found.append((listed + ends, indices.get(), distances.get()))
        listed += count
    ends, indices, distances = map(np.concatenate, zip(*found, strict=True))
    return Pairs(np.append(0, ends), indices, distances)
