"""Which float type holds a source's integers without rounding them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpukm.backends.spans import spans

FLOAT32_BITS, FLOAT64_BITS = 24, 53  # of their significands
_SPAN_VALUES = 1 << 14


def may_be_wide(dtype: np.dtype[Any]) -> bool:
    """Whether this is an integer type with values that float32 cannot hold."""
    return dtype.kind in "iu" and dtype.itemsize > 2


def significand_bits(arrays: Iterable[Any]) -> int:
    """24, 53 or 64: the shortest of these significands that holds all the arrays' integers."""
    bits = FLOAT32_BITS
    for array in arrays:
        if not array.size or max(-int(_host(array.min())), int(_host(array.max()))) <= 1 << bits:
            continue
        values = _host(array).reshape(-1)
        for span in spans(len(values), _SPAN_VALUES):
            sizes = np.abs(values[span].astype(values.dtype.kind + "8")).astype(np.uint64)
            below_lowest_bit = ~sizes & (sizes - 1)
            if (sizes >> FLOAT64_BITS > below_lowest_bit).any():
                return 64
            if (sizes >> FLOAT32_BITS > below_lowest_bit).any():
                bits = FLOAT64_BITS
    return bits


def _host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else array
