"""Tables of distances that are the same on every backend, however far apart their sizes are."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.error_bound import unit_scale
from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Rows, center_dtype

_LEAST_NORMAL = 2.0**-126  # of float32
_SCALE_STEP = 2.0**250  # float32's normal numbers span a little more
_LAST_SCALE = 2.0**760  # a further step would pass float64's range


class ScaledDistances:
    """Reference distances, times a power of two, rounded to float32's 24 bits.

    Where they may span more than float32's range, they are computed at several scales, and each
    is taken from the largest scale at which it does not overflow. Tables are then float64.
    """

    def __init__(self, backend: Backend, rows: Rows, measure: Measure, extent: Extent) -> None:
        """`extent` covers the rows and the points that they will be measured against."""
        self._backend, self._measure = backend, measure
        self._point_dtype = center_dtype(rows.dtype)
        self._scales = _scales(extent, rows.shape[1], self._point_dtype, measure)
        self.dtype = np.dtype(np.float32 if len(self._scales) == 1 else np.float64)

    def table(self, rows: Rows, points: Array) -> HostArray:
        """[row, point], on the host, for some of the rows."""
        backend = self._backend
        points = backend.to_device(points, self._point_dtype)

        def at(scale: float) -> HostArray:
            table = backend.distances(rows, points, self._measure, np.float32, scale)
            return backend.to_host(table).astype(self.dtype, copy=False)

        table = at(self._scales[0])
        if len(self._scales) > 1:
            table /= self._scales[0]
            for scale in self._scales[1:]:
                finer = at(scale)
                np.divide(finer, scale, out=table, where=np.isfinite(finer))
        return table


def _scales(extent: Extent, d: int, dtype: DTypeLike, measure: Measure) -> list[float]:
    """Rising powers of two. In float32, no distance overflows the first or underflows the last."""
    scale = unit_scale(extent.largest, np.float64)
    least = extent.smallest * float(np.finfo(dtype).eps) / 2  # the smallest gap between two values
    if measure in (Measure.SQUARED, Measure.COSINE):
        scale, least = scale * scale, least * least / 2
    scales = [math.ldexp(scale, 125 - d.bit_length())]
    while least * scales[-1] < _LEAST_NORMAL and scales[-1] <= _LAST_SCALE:
        scales.append(scales[-1] * _SCALE_STEP)
    return scales
