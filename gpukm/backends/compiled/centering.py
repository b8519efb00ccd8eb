"""What the screens learn from a sample of the rows, and the rows' 8-bit copy."""

from typing import Any

import numpy as np

from gpukm.backends import axes
from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.compiled.library import uses_optional_product
from gpukm.backends.compiled.planning import Screen
from gpukm.backends.protocol import HostArray, Rows

Centering = Any  # the extension's class: an origin, a scale, and perhaps leading axes

_TERMS_BYTES = 24  # `QuantizedTerms` in kernels/cpu/common/quantize.h


def centering_of(cpu: CompiledCpu, rows: Rows, screen: Screen, targets: float = 0) -> Centering:
    """`targets` is how many vectors each row will meet in all, which decides whether axes pay."""
    n, d = rows.shape
    sampled = axes.sample_rows(n, d, targets, cpu.budget) if screen == Screen.INT8 else None
    leading = None if sampled is None else axes.leading_axes(rows[sampled])
    return centering_with(cpu, rows, leading, centred=screen != Screen.SPARSE)


def centering_with(
    cpu: CompiledCpu, rows: Rows, leading: HostArray | None, centred: bool = True
) -> Centering:
    """With these leading axes, if any, and for the 8-bit product of the CPU's path."""
    centering = cpu.kernels.Centering(view_of(rows), centred, leading)
    if uses_optional_product(cpu.path):
        centering.use_optional_product()
    return centering


def coded_bytes(d: int) -> int:
    """The most that the 8-bit copy takes for a row."""
    return -(-d // 16) * 16 + _TERMS_BYTES + axes.may_project(d) * (axes.AXES + _TERMS_BYTES)


def allocate_codes(centering: Centering, n: int) -> HostArray:
    return np.empty(centering.coded_bytes(n), np.int8)


def quantized(
    cpu: CompiledCpu, rows: Rows, centering: Centering, screen: Screen
) -> HostArray | None:
    """The 8-bit copy of the rows, if the screen needs one."""
    if screen != Screen.INT8:
        return None
    (n, d), view = rows.shape, view_of(rows)
    codes = allocate_codes(centering, n)
    cpu.map_tasks(lambda span: centering.quantize(view, span, codes), n, d / 2)
    return codes
