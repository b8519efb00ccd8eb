"""Each row's few nearest centres: the neighbour search, with the centres as its targets."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.cuda.neighbors.search import NEIGHBOR_BYTES, Question, sort_nearest
from gpukm.backends.cuda.neighbors.target_blocks import TargetBlocks
from gpukm.backends.cuda.reference import reference_module
from gpukm.backends.cuda.transfer import to_host
from gpukm.backends.protocol import Array, HostArray, Measure, Rows
from gpukm.backends.spans import spans


def k_nearest(
    gpu: Gpu,
    rows: Rows,
    centers: Array,
    count: int,
    measure: Measure = Measure.SQUARED,
    prices: Array | None = None,
    weights: Array | None = None,
    dtype: DTypeLike = np.float64,
) -> tuple[Array, Array]:
    n = rows.shape[0]
    distances = cupy.full((n, count), np.inf, np.float64)
    indices = cupy.full((n, count), -1, np.int32)
    targets = TargetBlocks(gpu, centers, measure, like=rows)
    for span in spans(n, targets.batch_size(count * NEIGHBOR_BYTES)):
        heaps = {
            "distances": distances[span],
            "rows": indices[span],
            "weights": None if weights is None else weights[span],
            "prices": prices,
            "numbers": None,
            "count": count,
        }
        penalized = prices is not None or weights is not None
        question = Question("Nearest", heaps, guesses=count, penalized=penalized)
        targets.search(question, rows[span])
        sort_nearest(gpu, question)

    def twin(host: Any, sample: Rows, chosen: HostArray) -> Array:
        own = None if weights is None else weights.get()[chosen]
        return host.k_nearest(sample, centers.get(), count, measure, to_host(gpu, prices), own)[1]

    spot_checks.by_row(gpu, "nearest centres", rows, indices, twin)
    narrow = None if np.dtype(dtype) == np.float64 else cupy.empty((n, count), dtype)
    reference_module(gpu, "common/reference.cu", rows, measure).run(
        "finish_distances",
        gpu.warps_for(n),
        rows=described(rows),
        count=count,
        measure=measure,
        distances=distances,
        narrow=narrow,
    )
    return distances if narrow is None else narrow, indices
