"""The correlation metric: the cosine distance of rows less their own means."""

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import host_beside
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.numpy.transfer import row_span
from gpukm.backends.protocol import ZERO_ROW, Backend, Rows, center_dtype

_VALUE_BYTES = 32  # while a row is centred: its float64 copies


def centered_units(backend: Backend, rows: Rows) -> Rows:
    """Dense rows of mean 0 and length 1, in the centres' type. A constant row becomes zeros."""
    given, d = backend.to_host(rows), rows.shape[1]
    units = np.empty(rows.shape, center_dtype(rows.dtype))

    def of_span(span: slice) -> None:
        part = row_span(given, span)
        values = (part.toarray() if issparse(part) else part).astype(np.float64, order="C")
        # Without this, the mean's rounding would give a constant row a direction.
        values -= values[:, :1].copy()
        values -= (ordered_sum(values) / d)[:, None]
        squares = ordered_sum(np.square(values))
        units[span] = values / np.where(squares < ZERO_ROW, np.inf, np.sqrt(squares))[:, None]

    with host_beside(backend) as host:
        host.map_spans(of_span, len(units), host.span_rows(_VALUE_BYTES * d))
    return backend.to_device(units)
