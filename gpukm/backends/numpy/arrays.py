"""NumPy's own operations on long arrays, spread over the threads."""

from collections.abc import Callable

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray

_TEMPORARY_BYTES = 16  # per row


def map_arrays(cpu: Cpu, function: Callable[..., HostArray], *arrays: HostArray) -> HostArray:
    """`function(*arrays)`, where each row of the result depends only on that row of the arrays."""
    n, empty = len(arrays[0]), function(*(array[:0] for array in arrays))
    result = np.empty((n, *empty.shape[1:]), empty.dtype)

    def of_span(span: slice) -> None:
        result[span] = function(*(array[span] for array in arrays))

    row_bytes = max(array[:1].nbytes for array in (result, *arrays))
    cpu.map_spans(of_span, n, cpu.span_rows(row_bytes + _TEMPORARY_BYTES))
    return result


def gather(cpu: Cpu, values: HostArray, indices: HostArray) -> HostArray:
    """`values[indices]`"""
    values = np.ascontiguousarray(values)  # or `take` would copy them for each span
    return map_arrays(cpu, lambda some: values.take(some, axis=0), indices)


def scatter(cpu: Cpu, values: HostArray, places: HostArray) -> HostArray:
    """The array that has values[i] at places[i]. `places` is a permutation."""
    result = np.empty_like(values)

    def of_span(span: slice) -> None:
        result[places[span].astype(np.intp, copy=False)] = values[span]

    cpu.map_spans(of_span, len(places), cpu.span_rows(values[:1].nbytes + _TEMPORARY_BYTES))
    return result
