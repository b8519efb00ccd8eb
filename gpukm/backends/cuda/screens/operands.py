"""Prepares rows and centres for a screen's product, and computes the terms of its error bound."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import Launch, LaunchConfig
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.cuda.reference import measure_definitions
from gpukm.backends.cuda.screens.planning import FLOAT16, INT8
from gpukm.backends.cuda.screens.task import Task
from gpukm.backends.protocol import Array, Measure, Rows

# The `Terms` struct of kernels/common/terms.cuh, for a screen that uses no products.
NO_TERMS: Mapping[str, Any] = {
    **dict.fromkeys(("norms", "reaches", "row_steps", "centers", "slacks")),
    "norm_error": 0.0,
    "copied": 0,
}


class Centering(NamedTuple):
    """Products are taken of (x - origin) * scale. Both are float64 arrays on the device."""

    origin: Array | None
    scale: Array


class Arithmetic(NamedTuple):
    """The type that a screen multiplies, and its error constants.

    `Rounding` in kernels/common/operands.cu defines the constants.
    """

    factor: np.dtype[Any]
    floor: float
    residual_share: float
    product_error: float
    score_error: float
    manhattan: bool = False
    given_error: float = 0.0  # that the vectors have already, as a share of |x|^2 + |c|^2

    @classmethod
    def of_tensor_cores(cls, factor: np.dtype[Any], d: int) -> "Arithmetic":
        if factor == INT8:
            return cls(INT8, 0.0, 2.0**-7, 0.0, 2.0**-20)
        return cls(FLOAT16, 2.0**-14 * math.sqrt(d), 2.0**-12, (d + 16) * 2.0**-22, 2.0**-20)

    @classmethod
    def of_csr(cls, rows: Csr, manhattan: bool) -> "Arithmetic":
        """For sums in the rows' own type. Manhattan's whole error is in `score_error`."""
        real, terms = rows.dtype, int(np.diff(rows.offsets).max())
        floor = 2.0**-480 if real == np.float64 else 2.0**-50
        product_error = error_bound.rounding_error(terms + 16, real)
        score_error = error_bound.rounding_error(8, real)
        if manhattan:
            score_error += 2 * product_error + error_bound.float64_error(rows.shape[1])
        return cls(real, floor, 0.0, product_error, score_error, manhattan)


class Operands:
    """The two sides of a screen's product, and the `Terms` struct of kernels/common/terms.cuh.

    `factors` are the rows: a rounded copy with `row_pitch` columns, or the original rows if that is
    None. `vectors` are the rounded centres: in tiles of `tile_centers`.
    """

    def __init__(
        self,
        gpu: Gpu,
        rows: Rows,
        centering: Centering,
        arithmetic: Arithmetic,
        row_pitch: int | None,
        vector_shape: tuple[int, int],
        tile_centers: int,
    ) -> None:
        (n, d), factor = rows.shape, arithmetic.factor
        real = factor if isinstance(rows, Csr) else np.dtype(np.float32)  # of a score
        (slots, pitch), coded = vector_shape, factor == INT8
        copies = None if row_pitch is None else cupy.empty((n, row_pitch), factor)
        other_error = 4 * error_bound.float64_error(d) + arithmetic.given_error
        self.factors = rows if copies is None else copies
        self.vectors = cupy.zeros(vector_shape, factor)
        self.terms = {
            "norms": cupy.empty(n, real),
            "reaches": cupy.empty(n, real),
            "row_steps": cupy.empty(n, real) if coded else None,
            "centers": cupy.empty((slots, 4 if coded else 2), real),
            "slacks": cupy.empty(slots, real),
            "scale": centering.scale,
            "tolerance": 0.0,
            "copied": int(copies is not None),
            "norm_error": error_bound.rounding_error(16, real) + other_error,
        }
        self._rounding = {
            "origin": centering.origin,
            "floor": arithmetic.floor,
            "residual_share": 0.0 if copies is None else arithmetic.residual_share,
            "product_error": arithmetic.product_error,
            "score_error": arithmetic.score_error,
            "float64_error": other_error,
        }
        self._layout = {"slots": slots, "pitch": pitch, "tile_centers": tile_centers}
        self._gpu = gpu
        self._module = module_for(
            gpu,
            "common/operands.cu",
            rows,
            **measure_definitions(Measure.manhattan_if(arithmetic.manhattan)),
            Score=real,
            Factor=factor,
            COPIES_ROWS=bool(row_pitch),
            TERMS=self.terms["centers"].shape[1],
        )
        self._module.run(
            "prepare_rows",
            gpu.warps_for(n),
            rows=described(rows),
            rounding=self._rounding,
            terms=self.terms,
            copies=copies,
            pitch=row_pitch or 0,
        )

    def prepare_centers(self, task: Task, centers: Array) -> Launch:
        """The launch that recomputes `vectors` and the centres' terms from `centers`."""
        return self._module.bind(
            "prepare_centers",
            self._gpu.warps_for(len(self.vectors)),
            halted=task.members.get("halted", self._gpu.never_halted),
            centers=centers,
            count=len(centers),
            width=centers.shape[1],
            rounding=self._rounding,
            terms=self.terms,
            vectors={"values": self.vectors, **self._layout},
        )


def choose_centering(gpu: Gpu, rows: Rows) -> Centering:
    centering = Centering(cupy.zeros(rows.shape[1], np.float64), cupy.empty(1, np.float64))
    module_for(gpu, "common/centering.cu", rows).run(
        "choose_centering", LaunchConfig(1, 512), rows=described(rows), **centering._asdict()
    )
    return centering
