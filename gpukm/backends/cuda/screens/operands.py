"""Prepares rows and centres for a screen's product, and computes the terms of its error bound."""

import math
import os
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.cuda.screens.planning import FLOAT16, INT8
from gpukm.backends.cuda.transfer import take
from gpukm.backends.protocol import Array, Rows, center_dtype

# The largest sampled value is scaled to about this, well inside float16's range at both ends.
_HEADROOM = 32


class Arithmetic(NamedTuple):
    """The type that a screen multiplies, and its error constants.

    `Rounding` in kernels/common/operands.cu defines the constants.
    """

    factor: np.dtype[Any]
    floor: float
    residual_share: float
    product_error: float
    score_error: float

    @classmethod
    def of_tensor_cores(cls, factor: np.dtype[Any], d: int) -> "Arithmetic":
        if factor == INT8:
            return cls(INT8, 0.0, 2.0**-7, 0.0, 2.0**-20)
        return cls(FLOAT16, 2.0**-14 * math.sqrt(d), 2.0**-12, (d + 16) * 2.0**-22, 2.0**-20)

    @classmethod
    def of_reals(cls, rows: Rows) -> "Arithmetic":
        """For a product in the centres' own type, by the CSR screen, cuBLAS or cuSPARSE."""
        real = center_dtype(rows.dtype)
        terms = np.diff(rows.offsets).max() if isinstance(rows, Csr) else rows.shape[1]
        floor = 2.0**-480 if real == np.float64 else 2.0**-50
        product_error = error_bound.rounding_error(terms + 16, real)
        # This variable can make cuBLAS use TF32, whatever math mode it is given.
        if real == np.float32 and os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0":
            product_error = 4 * product_error + 2.0**-8
        residual_share = float(np.finfo(real).eps) / 4
        return cls(real, floor, residual_share, product_error, error_bound.rounding_error(8, real))


class Operands:
    """The two sides of a screen's product, and the `Terms` struct of kernels/common/ranking.cuh.

    `factors` are the rows: a rounded copy with `row_pitch` columns, or the original rows if that is
    None. `vectors` are the rounded centres: in tiles of `tile_centers`, or a plain matrix if that
    is 0.
    """

    def __init__(
        self,
        gpu: Gpu,
        rows: Rows,
        centering: error_bound.Centering,
        arithmetic: Arithmetic,
        row_pitch: int | None,
        vector_shape: tuple[int, int],
        tile_centers: int = 0,
    ) -> None:
        (n, d), real, factor = rows.shape, center_dtype(rows.dtype), arithmetic.factor
        (slots, pitch), coded = vector_shape, factor == INT8
        copies = None if row_pitch is None else cupy.empty((n, row_pitch), factor)
        self.factors = rows if copies is None else copies
        self.vectors = cupy.zeros(vector_shape, factor)
        self.terms = {
            "norms": cupy.empty(n, real),
            "reaches": cupy.empty(n, real),
            "row_steps": cupy.empty(n, real) if coded else None,
            "centers": cupy.empty((slots, 4 if coded else 2), real),
            "slacks": cupy.empty(slots, real),
            "product_scale": -2.0 * (centering.scale if copies is None else 1),
            "norm_error": error_bound.rounding_error(16, real) + 4 * error_bound.float64_error(d),
        }
        self._rounding = {
            "origin": centering.origin,
            "scale": centering.scale,
            "floor": arithmetic.floor,
            "residual_share": 0.0 if copies is None else arithmetic.residual_share,
            "product_error": arithmetic.product_error,
            "score_error": arithmetic.score_error,
            "float64_error": 4 * error_bound.float64_error(d),
        }
        self._layout = {"slots": slots, "pitch": pitch, "tile_centers": tile_centers}
        self._gpu = gpu
        self._module = module_for(
            gpu,
            "common/operands.cu",
            rows,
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

    def prepare_centers(self, halted: Array, centers: Array) -> Launch:
        """The launch that recomputes `vectors` and the centres' terms from `centers`."""
        return self._module.bind(
            "prepare_centers",
            self._gpu.warps_for(len(self.vectors)),
            halted=halted,
            centers=centers,
            count=len(centers),
            width=centers.shape[1],
            rounding=self._rounding,
            terms=self.terms,
            vectors={"values": self.vectors, **self._layout},
        )


def choose_centering(gpu: Gpu, rows: Rows) -> error_bound.Centering:
    """Chooses the origin and scale from a small sample. The origin is a device array."""
    if isinstance(rows, Csr):
        sample = error_bound.typical(rows.data[: error_bound.CENTERING_ROWS**2].get()[:, None])
        origin = np.zeros(rows.shape[1])
    else:
        sample = error_bound.typical(take(gpu, rows, error_bound.centering_rows(len(rows))).get())
        origin = sample.mean(axis=0)
        sample -= origin
    scale = error_bound.unit_scale(np.abs(sample).max(initial=0), center_dtype(rows.dtype))
    return error_bound.Centering(cupy.asarray(origin), scale * _HEADROOM)
