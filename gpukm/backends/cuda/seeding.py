"""The operations of k-means++."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described, row_values
from gpukm.backends.cuda.reference import Centers, estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.choice import search_screens
from gpukm.backends.cuda.screens.task import Reducer, Task, described_candidates
from gpukm.backends.protocol import (
    PARTIAL_SUMS,
    Array,
    Block,
    Drawn,
    HostArray,
    Measure,
    Pairs,
    Rows,
)
from gpukm.backends.spans import spans

_WORD_BYTES = 16  # per 32 pairs: their bitmask, its transpose, its count, and the prefix sum


class CudaPotential:
    """Greedy k-means++ on the device. A step only launches kernels, so the host never waits."""

    def __init__(self, gpu: Gpu, sample: Block, uniforms: HostArray, measure: Measure) -> None:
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
            gpu, "seeding.cu", sample.rows, measure, PARTIAL_SUMS=PARTIAL_SUMS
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
    measure = Measure.manhattan_if(manhattan)
    n, module = rows.shape[0], reference_module(gpu, "pairs.cu", rows, measure)
    runs, terms = ceil_div(n, WARP), row_values(rows)
    # The scratch memory is small enough that a span has under 2**31 pairs, so int32 offsets do.
    size = min(gpu.scratch_rows(2 * runs * _WORD_BYTES), len(centers))
    candidates = described_candidates(n, size) | {"listed": None, "limits": cupy.asarray(limits)}
    screens = search_screens(gpu, rows, size, measure, rows, coarse=False)
    screen, found = next(screens), [(np.zeros(0, np.int32), np.zeros(0))]
    counts = np.zeros(len(centers) + 1, np.int64)
    for span in spans(len(centers), size):
        k = span.stop - span.start
        marks, offsets = cupy.empty(k * runs, np.uint32), cupy.empty(k * runs + 1, np.int32)
        while True:
            gpu.run(screen.launches(Task(Reducer.KEEP, candidates, n), centers[span]))
            offsets[:1].fill(0)
            given = {"candidates": candidates, "rows": n, "centers": k, "marks": marks}
            config = gpu.warps_for(runs * ceil_div(k, WARP))
            module.run("mark_pairs", config, **given, counts=offsets[1:])
            offsets = cupy.cumsum(offsets, dtype=np.int32)
            starts = cupy.ascontiguousarray(offsets[::runs]).get()
            if not planning.steps_down(gpu.limits, starts[-1], n * k, terms, screen.next_cost):
                break
            screen = next(screens)
        targets = Centers(gpu, rows, centers[span], measure).fresh()
        given = {"rows": described(rows), "centers": targets, "marks": marks, "offsets": offsets}
        at_once = min(gpu.limits.launch_terms("reference") // terms, max(2 * most, 1 << 12))
        for part in spans(int(starts[-1]), at_once):
            count = part.stop - part.start
            both = cupy.empty(3 * count, np.int32)  # so that one copy fetches both
            lists = {"distances": both[: 2 * count].view(np.float64), "indices": both[2 * count :]}
            module.run(
                "list_pairs",
                gpu.warps_for(k * runs),
                **given,
                **lists,
                first=part.start,
                count=count,
            )
            both = both.get()
            indices, distances = both[2 * count :], both[: 2 * count].view(np.float64)
            within = np.flatnonzero(distances < limits[indices])
            counts[span.start + 1 : span.stop + 1] += np.diff(
                within.searchsorted(starts - part.start)
            )
            if counts.sum() > most:
                return None
            found.append((indices[within], distances[within]))
    return Pairs(counts.cumsum(), *map(np.concatenate, zip(*found, strict=True)))
