"""The option `connectivity`: a graph that says which rows, and so which clusters, may merge."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse

from gpukm.backends.csr import is_device_sparse
from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.neighbors.spanning_tree import numbered_by_first_row
from gpukm.sources.dropped import DroppedRows


class Links(NamedTuple):
    """An undirected graph of n rows, without loops."""

    n: int
    ends: HostArray  # int32 [link, lower or higher row]: each link once, in ascending order

    @classmethod
    def between(cls, n: int, ones: HostArray, others: HostArray) -> "Links":
        """From pairs of rows in any order, which may repeat."""
        differ = ones != others
        keys = np.sort(pair_keys(ones[differ], others[differ]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return cls(n, np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1, dtype=np.int32))

    @classmethod
    def of_matrix(cls, matrix: Any) -> "Links":
        """As scikit-learn reads it: i and j are linked unless [i, j] and [j, i] are both 0."""
        if isinstance(matrix, str):
            raise ValueError(
                "connectivity must be an n x n matrix, or a function of X that returns one, such "
                f"as lambda X: gpukm.knn_graph(X, 15); not {matrix!r}"
            )
        if is_device_sparse(matrix):
            matrix = matrix.get()
        if not issparse(matrix):
            matrix = on_host(matrix, "connectivity")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"connectivity must be an n x n matrix, not of shape {matrix.shape}")
        if issparse(matrix):
            entries = coo_array(matrix)
            values, ends = entries.data, entries.nonzero()
        else:
            values = matrix[ends := matrix.nonzero()]
        if not np.isfinite(values).all():
            raise ValueError("connectivity has NaN or infinity: give 0 where rows are not linked")
        return cls.between(matrix.shape[0], *ends)

    def check_size(self, n: int) -> None:
        if self.n != n:
            raise ValueError(f"connectivity is {self.n} x {self.n}, but X has {n} rows")

    def without(self, dropped: DroppedRows) -> "Links":
        self.check_size(dropped.n)
        ends = dropped.marked(np.arange(dropped.n_kept, dtype=np.int32))[self.ends]
        return Links(dropped.n_kept, ends[ends.min(axis=1) >= 0])

    def matrix(self, values: HostArray) -> csr_array:
        """n x n, with each link's value above the diagonal. A zero is stored too."""
        offsets = np.append(0, np.cumsum(np.bincount(self.ends[:, 0], minlength=self.n)))
        offsets = offsets.astype(np.int32 if len(values) < 2**31 else np.int64)
        return csr_array((values, self.ends[:, 1].copy(), offsets), (self.n, self.n))

    def components(self) -> tuple[HostArray, int]:
        """Each row's connected component, numbered by their first rows; and their count."""
        from scipy.sparse.csgraph import connected_components  # slow to import

        count, labels = connected_components(self.matrix(np.ones(len(self.ends))), directed=False)
        return numbered_by_first_row(labels)[0], int(count)


def pair_keys(ones: HostArray, others: HostArray) -> HostArray:
    """An int64 for each pair of rows, which sorts by the lower row and then by the higher."""
    return np.minimum(ones, others, dtype=np.int64) << 32 | np.maximum(ones, others)


def checked_connectivity(_: str, value: Any) -> Any:
    """`Links`; or a function, which has to wait for the rows."""
    return value if callable(value) or isinstance(value, Links) else Links.of_matrix(value)
