"""Summaries that do not depend on the order of the values."""

import math
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import HostArray, Rows

_UNIT = 1 << 1074  # exact totals count in units of 2**-1074, the smallest float64


def extent(cpu: CompiledCpu, rows: Rows) -> Extent:
    view, dtype = view_of(rows), rows.dtype

    def of_span(span: slice) -> Extent:
        bits = np.array(cpu.kernels.extent_bits(view, span), f"u{dtype.itemsize}")
        largest, smallest = map(float, bits.view(dtype).tolist())
        return Extent(math.inf if math.isnan(largest) else largest, smallest or math.inf)

    return reduce(Extent.merge, cpu.map_tasks(of_span, rows.size, 0.05 * dtype.itemsize), Extent())


def total(cpu: CompiledCpu, values: HostArray, weights: HostArray | None = None) -> Fraction:
    of_span = partial(cpu.kernels.exact_total, packed(values), packed(weights))
    parts = cpu.map_tasks(of_span, len(values), 2)
    return Fraction(sum(int.from_bytes(part, "little") for part in parts), _UNIT)
