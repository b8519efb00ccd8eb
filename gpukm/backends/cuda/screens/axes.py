"""The screen on the leading axes: the float16 screen, on rows projected to 64 columns."""

import cupy
import numpy as np
from scipy.linalg import hadamard

from gpukm.backends import axes as principal
from gpukm.backends.axes import AXES
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described
from gpukm.backends.cuda.reference import estimate_tolerance, reference_module
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.operands import Centering
from gpukm.backends.cuda.screens.task import Reducer, Task
from gpukm.backends.cuda.screens.tensor import TensorScreen
from gpukm.backends.cuda.transfer import take
from gpukm.backends.protocol import Array, Measure, Rows

PROJECTED_BYTES = 6 * AXES + 8  # per row: in float32 and in float16, with its terms


def choose_axes(gpu: Gpu, rows: Rows, targets: int) -> Array | None:
    """The axes of kernels/common/axes.cu, if they may pay where each row meets so many targets."""
    n, d = rows.shape
    if isinstance(rows, Csr) or not planning.tries_axes(gpu.limits, n, d, targets):
        return None
    sampled = principal.sample_rows(n, d, np.inf, gpu.budget)
    axes = None if sampled is None else principal.leading_axes(take(gpu, rows, sampled).get())
    if axes is None:
        return None
    axes = axes @ hadamard(AXES, np.float64)  # undoes their rotation, so that the last is the least
    axes[:, -1] = 0
    # The norm must be at most 1. Rounding to float32 adds at most 8 * 2**-24 to it.
    return cupy.asarray(
        (axes * ((1 - 2.0**-19) / np.linalg.norm(axes, 2))).astype(np.float32, order="C")
    )


class AxesScreen:
    next_cost = planning.INT8_COST

    def __init__(
        self, gpu: Gpu, rows: Array, k: int, tile: planning.Tile, centering: Centering, axes: Array
    ) -> None:
        self._gpu, self._rows, self._error = gpu, rows, 9 * (rows.shape[1] + 16) * 2.0**-24
        self._given = {**centering._asdict(), "axes": axes, "inflation": 1 + 3 * self._error}
        narrow, self._centers = (cupy.empty((n, AXES), np.float32) for n in (len(rows), k))
        self._projection(rows, narrow)()
        centred = Centering(cupy.zeros(AXES, np.float64), gpu.one)
        self._screen = TensorScreen(
            gpu, narrow, k, tile._replace(projected=True), centred, 8 * self._error
        )
        self._screen.terms["scale"] = centering.scale

    def launches(self, task: Task, centers: Array) -> list[Launch]:
        narrow = self._centers[: len(centers)]
        launches = [self._projection(centers, narrow)]
        if task.reducer == Reducer.LABEL:
            given = {"work": task.members, "rows": described(self._rows), "centers": centers}
            module = reference_module(self._gpu, "common/axes.cu", self._rows, Measure.SQUARED)
            config, tolerance = self._gpu.warps_for(task.n_rows), estimate_tolerance(self._rows)
            launches.append(module.bind("bound_own", config, **given, tolerance=tolerance))
        return launches + self._screen.launches(task, narrow)

    def _projection(self, rows: Array, narrow: Array) -> Launch:
        module = reference_module(self._gpu, "common/axes.cu", rows, Measure.SQUARED)
        config = self._gpu.warps_for(ceil_div(len(rows), 8))
        return module.bind(
            "project_rows", config, rows=described(rows), **self._given, narrow=narrow
        )
