"""Rows and centres as a screen multiplies them, with the terms of the error bound."""

import math
import os
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpukm.backends import error_bound
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.reference import Launch
from gpukm.backends.cuda.rows import Csr, described, module_for
from gpukm.backends.cuda.transfer import take
from gpukm.backends.protocol import Array, Rows, center_dtype

SHORTLIST = 8
_HEADROOM = 32  # float16 then has about as many binades above a typical value as below


class Arithmetic(NamedTuple):
    """How a screen multiplies. The errors are those of `Frame` in kernels/frame.cu."""

    factor: np.dtype[Any]
    floor: float
    product_error: float
    score_error: float

    @classmethod
    def of_tensor_cores(cls, d: int) -> "Arithmetic":
        return cls(np.dtype(np.float16), 2.0**-14 * math.sqrt(d), (d + 16) * 2.0**-22, 2.0**-17)

    @classmethod
    def of_library(cls, terms: int, real: np.dtype[Any]) -> "Arithmetic":
        floor = 2.0**-480 if real == np.float64 else 2.0**-50
        product_error = error_bound.rounding_error(terms + 16, real)
        if real == np.float32 and os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0":
            product_error = (
                4 * product_error + 2.0**-8
            )  # it overrules the mode that cuBLAS is given
        return cls(real, floor, product_error, error_bound.rounding_error(8, real))


class Framed:
    """`factors` are the rows to multiply: a copy `row_pitch` wide, or else the rows themselves."""

    def __init__(
        self,
        gpu: Gpu,
        rows: Rows,
        arithmetic: Arithmetic,
        row_pitch: int | None,
        vector_shape: tuple[int, int],
    ) -> None:
        (n, d), real, factor = rows.shape, center_dtype(rows.dtype), arithmetic.factor
        origin, self.scale = _choose_frame(gpu, rows)
        copies = None if row_pitch is None else cupy.zeros((n, row_pitch), factor)
        self.factors = rows if copies is None else copies
        self.vectors = cupy.zeros(vector_shape, factor)
        self.terms = {
            "norms": cupy.empty(n, real),
            "reaches": cupy.empty(n, real),
            "bias_and_slope": cupy.empty((len(self.vectors), 2), real),
            "slacks": cupy.empty(len(self.vectors), real),
            "product_scale": -2.0 * (self.scale if copies is None else 1),
            "norm_error": error_bound.rounding_error(16, real) + 4 * error_bound.float64_error(d),
        }
        self._frame = {
            "origin": cupy.asarray(origin),
            "scale": self.scale,
            "floor": arithmetic.floor,
            "residual_share": 0.0 if copies is None else float(np.finfo(factor).eps) / 4,
            "product_error": arithmetic.product_error,
            "score_error": arithmetic.score_error,
            "float64_error": 4 * error_bound.float64_error(d),
        }
        self._gpu = gpu
        self._module = module_for(
            gpu, "frame.cu", rows, Factor=factor, COPIES_ROWS=bool(row_pitch), SHORTLIST=SHORTLIST
        )
        self._module.run(
            "frame_rows",
            gpu.warps_for(n),
            rows=described(rows),
            frame=self._frame,
            terms=self.terms,
            copies=copies,
            pitch=row_pitch or 0,
        )

    def aim(self, halted: Array, centers: Array) -> Launch:
        """The launch that renews `vectors` and the centres' terms."""
        slots, pitch = self.vectors.shape
        return self._module.bind(
            "frame_centers",
            self._gpu.warps_for(slots),
            halted=halted,
            centers=centers,
            count=len(centers),
            width=centers.shape[1],
            frame=self._frame,
            terms=self.terms,
            vectors=self.vectors,
            slots=slots,
            pitch=pitch,
        )


def _choose_frame(gpu: Gpu, rows: Rows) -> error_bound.Centering:
    if isinstance(rows, Csr):
        sample = error_bound.typical(rows.data[: error_bound.CENTERING_ROWS**2].get()[:, None])
        origin = np.zeros(rows.shape[1])
    else:
        sample = error_bound.typical(take(gpu, rows, error_bound.centering_rows(len(rows))).get())
        origin = sample.mean(axis=0)
        sample -= origin
    scale = error_bound.unit_scale(np.abs(sample).max(initial=0), center_dtype(rows.dtype))
    return error_bound.Centering(origin, scale * _HEADROOM)
