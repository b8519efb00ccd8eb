"""SciPy's linkage matrix: cutting it into clusters, and checking one that was stored.

Of n rows, merge i joins the clusters in columns 0 and 1, at the height in column 2, into cluster
n + i, whose size is in column 3. Clusters below n are the rows.
"""

import numpy as np

from gpukm.backends.numpy.graphs.edges import roots_of
from gpukm.backends.protocol import HostArray
from gpukm.metrics import SPHERES
from gpukm.neighbors.spanning_tree import numbered_by_first_row

_ANY_PAIR = "euclidean", "cosine", "manhattan", "chebyshev", "correlation", "precomputed"
_IN_SPACE = "euclidean", "precomputed", *SPHERES
LINKAGES = {  # and the metrics that each takes
    "ward": _IN_SPACE,
    "single": (*_ANY_PAIR, *SPHERES),
    "average": _ANY_PAIR,
    "complete": (*_ANY_PAIR, *SPHERES),
    "weighted": (*_ANY_PAIR, *SPHERES),
    "centroid": _IN_SPACE,
    "median": _IN_SPACE,
}
OF_MEANS = "ward", "centroid", "median"  # the linkages that compare the clusters' means


def has_inversions(linkage: str, has_connectivity: bool) -> bool:
    """Whether a merge may be lower than an earlier one."""
    return has_connectivity if linkage == "ward" else linkage in OF_MEANS


def check_cut(k: int | None, distance_threshold: float | None) -> None:
    if k is None and distance_threshold is None:
        raise TypeError(
            "a hierarchy needs the option k, or distance_threshold, to say where to cut"
        )
    if k is not None and distance_threshold is not None:
        raise ValueError("give either k or distance_threshold, but not both")


def clusters_at(
    merges: HostArray, linkage: str, k: int | None, distance_threshold: float | None
) -> int:
    """The number of clusters at a height. As in scikit-learn, a merge at exactly it is not made.

    A tree with inversions is cut as by the library that has such trees. For Ward's linkage along
    a graph, scikit-learn counts the merges that reach the threshold. For centroids and medians,
    SciPy's `fcluster` stops at the first.
    """
    if k is not None:
        return k
    assert distance_threshold is not None
    heights = merges[:, 2] if linkage == "ward" else np.maximum.accumulate(merges[:, 2])
    return 1 + int(np.count_nonzero(heights >= distance_threshold))


def labels_at(merges: HostArray, k: int) -> HostArray:
    """The labels before the last k − 1 merges, numbered in the order of their first rows."""
    n, made = len(merges) + 1, len(merges) + 1 - k
    parents = np.arange(n + made)
    parents[merges[:made, :2].astype(np.intp)] = np.arange(n, n + made)[:, None]
    return numbered_by_first_row(roots_of(parents)[:n])[0]


def check_merges(merges: HostArray | None, inversions: bool = False) -> None:
    if merges is None or merges.dtype != np.float64 or merges.shape[1:] != (4,):
        raise ValueError("its linkage_matrix is not four float64 columns")
    n, children, heights = len(merges) + 1, merges[:, :2], merges[:, 2]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    if not each_once or (children >= np.arange(n, 2 * n - 1)[:, None]).any():
        raise ValueError("its linkage_matrix is not a tree")
    sizes = np.append(np.ones(n), merges[:, 3])
    if not np.array_equal(sizes[children.astype(np.intp)].sum(axis=1), merges[:, 3]):
        raise ValueError("its linkage_matrix has sizes that do not add up")
    rises = heights if inversions else np.diff(heights, prepend=0)
    if not np.isfinite(heights).all() or (rises < 0).any():
        raise ValueError("its linkage_matrix has heights that do not rise from 0")
