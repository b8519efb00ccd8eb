"""Finding equal rows. Every pair of them ties, so searches are far faster without the copies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import host_beside
from gpukm.backends.protocol import Backend, HostArray, Measure, Rows, center_dtype
from gpukm.backends.randomness import uniform
from gpukm.backends.spans import spans

_BLOCK_VALUES = 1 << 20


class Distinct(NamedTuple):
    rows: HostArray  # the first of each set of equal rows, ascending
    counts: HostArray  # the sets' sizes
    inverse: HostArray  # each row's index in `rows`

    @classmethod
    def of(cls, firsts: HostArray) -> "Distinct":
        """From the index of each row's first copy."""
        every = np.arange(len(firsts))
        if (is_first := firsts == every).all():
            return cls(every, np.ones_like(every), every)
        inverse = (np.cumsum(is_first) - 1)[firsts]
        return cls(np.flatnonzero(is_first), np.bincount(inverse), inverse)


def distinct_rows(backend: Backend, rows: Rows) -> Distinct:
    """Finds duplicates. Only rows at the same distance from a probe point need be compared."""
    n, d = rows.shape
    keys = backend.to_host(backend.costs(rows, _probe(backend, rows), None, Measure.SQUARED))
    with host_beside(backend) as host:
        firsts = host.first_equal(keys)

    copies, seen = np.flatnonzero(firsts != np.arange(n, dtype=np.int32)), dict[bytes, int]()
    width = rows.data.size // n + 1 if rows.size != n * d else d
    for span in spans(len(copies), _BLOCK_VALUES // width):
        chosen = copies[span]
        own, first = (backend.to_host(backend.select(rows, at)) for at in (chosen, firsts[chosen]))
        unequal = np.unique((own != first).nonzero()[0])
        for row, values in zip(chosen[unequal].tolist(), _as_bytes(own[unequal]), strict=True):
            firsts[row] = seen.setdefault(values, row)
    return Distinct.of(firsts)


def _probe(backend: Backend, rows: Rows) -> Rows:
    """A point from which few different rows are equally far: near some rows, but off any grid."""
    n, d = rows.shape
    some = backend.to_host(backend.select(rows, np.arange(0, n, -(-n // 9)))).astype(np.float64)
    offsets = uniform(0, np.arange(d)) + 0.5
    if issparse(some):
        point = offsets * (np.median(np.abs(some.data)) if some.nnz else 1) / np.sqrt(d)
    else:
        middle = np.median(some, axis=0)
        point = middle + offsets * (np.median(np.abs(some - middle).max(axis=1)) or 1)
    dtype = center_dtype(rows.dtype)
    return backend.to_device(point[None].clip(max=np.finfo(dtype).max), dtype)


def _as_bytes(rows: Rows) -> list[bytes]:
    """Equal rows give equal bytes. It may change `rows`."""
    if not issparse(rows):
        return [row.tobytes() for row in rows + rows.dtype.type(0)]  # the sum makes -0.0 into 0.0
    rows.eliminate_zeros()
    columns, values, ends = rows.indices.astype(np.int64), rows.data, rows.indptr.tolist()
    return [columns[a:b].tobytes() + values[a:b].tobytes() for a, b in pairwise(ends)]
