"""SciPy's linkage matrix: cutting it into clusters, and checking one that was stored.

Of n rows, merge i joins the clusters in columns 0 and 1, at the height in column 2, into cluster
n + i, whose size is in column 3. Clusters below n are the rows.
"""

import numpy as np

from gpukm.backends.numpy.graphs.edges import roots_of
from gpukm.backends.protocol import HostArray
from gpukm.metrics import SPHERES
from gpukm.neighbors.spanning_tree import numbered_by_first_row

_ANY_PAIR = "euclidean", "cosine", "manhattan", "precomputed"
LINKAGES = {  # and the metrics that each takes
    "ward": ("euclidean", "precomputed", *SPHERES),
    "single": (*_ANY_PAIR, *SPHERES),
    "average": _ANY_PAIR,
    "complete": (*_ANY_PAIR, *SPHERES),
}


def check_cut(k: int | None, distance_threshold: float | None) -> None:
    if k is None and distance_threshold is None:
        raise TypeError(
            "a hierarchy needs the option k, or distance_threshold, to say where to cut"
        )
    if k is not None and distance_threshold is not None:
        raise ValueError("give either k or distance_threshold, but not both")


def clusters_at(merges: HostArray, k: int | None, distance_threshold: float | None) -> int:
    """The number of clusters at a height. As in scikit-learn, a merge at exactly it is not made."""
    if k is not None:
        return k
    assert distance_threshold is not None
    return 1 + int(np.count_nonzero(merges[:, 2] >= distance_threshold))


def labels_at(merges: HostArray, k: int) -> HostArray:
    """The labels before the last k − 1 merges, numbered in the order of their first rows."""
    n, made = len(merges) + 1, len(merges) + 1 - k
    parents = np.arange(n + made)
    parents[merges[:made, :2].astype(np.intp)] = np.arange(n, n + made)[:, None]
    return numbered_by_first_row(roots_of(parents)[:n])[0]


def check_merges(merges: HostArray | None) -> None:
    if merges is None or merges.dtype != np.float64 or merges.shape[1:] != (4,):
        raise ValueError("its linkage_matrix is not four float64 columns")
    n, children, heights = len(merges) + 1, merges[:, :2], merges[:, 2]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    if not each_once or (children >= np.arange(n, 2 * n - 1)[:, None]).any():
        raise ValueError("its linkage_matrix is not a tree")
    sizes = np.append(np.ones(n), merges[:, 3])
    if not np.array_equal(sizes[children.astype(np.intp)].sum(axis=1), merges[:, 3]):
        raise ValueError("its linkage_matrix has sizes that do not add up")
    if not np.isfinite(heights).all() or (np.diff(heights, prepend=0) < 0).any():
        raise ValueError("its linkage_matrix has heights that do not rise from 0")
