"""A weighted graph, as the kernels take it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.protocol import HostArray


class Graph(NamedTuple):
    """Undirected, in CSR form: each link is stored at both of its ends."""

    offsets: HostArray  # int64
    neighbors: HostArray  # int32
    weights: HostArray  # float64
    degrees: HostArray  # each node's total weight, with any links that `aggregate` has hidden in it

    @classmethod
    def of(cls, matrix: csr_array, degrees: HostArray | None = None) -> Self:
        offsets, n = matrix.indptr.astype(np.int64), matrix.shape[0]
        if degrees is None:
            degrees = sums_by(np.repeat(np.arange(n), np.diff(offsets)), matrix.data, n)
        return cls(offsets, matrix.indices.astype(np.int32, copy=False), matrix.data, degrees)

    @property
    def n(self) -> int:
        return len(self.degrees)

    @property
    def sources(self) -> HostArray:
        """The node that each link leaves."""
        return np.repeat(np.arange(self.n), np.diff(self.offsets))


def sums_by(groups: HostArray, values: HostArray, count: int) -> HostArray:
    """Each group's values, added from first to last."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)  # int64 if empty
