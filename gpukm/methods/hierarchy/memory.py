"""Which linkages need a table of all the pairs, and what each takes of the memory budget."""

from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.protocol import Backend
from gpukm.data.budget import DataShape, MemoryNeeds, least_budget
from gpukm.data.dataset import Dataset
from gpukm.metrics import ANGULAR, SPHERES
from gpukm.models.merge_tree import OF_MEANS
from gpukm.neighbors.space import compared_bytes
from gpukm.neighbors.spanning_tree import tree_bytes

ON_HOST = "weighted", "centroid", "median"  # they merge one pair at a time, in a table on the host

_ROW_BYTES = 256  # the rounds' arrays, equal rows, the merges and the labels
_LINK_BYTES = 80  # its rows, its distance, and its entries in two lists, a hash table and a heap
# Times n²: while SciPy orders the leaves; and of a table from `pdist`, and of its triangle.
ORDERING_BYTES, SQUARE_BYTES, TRIANGLE_BYTES = 30, 8, 4
_WITHOUT_TABLE = (
    "use a linkage that holds none: 'ward' of the rows themselves, 'single', or 'average' under "
    "'cosine' or 'correlation'"
)


def uses_means(linkage: str, metric: str) -> bool:
    if linkage == "ward":
        return metric != "precomputed"
    return linkage == "average" and metric in ANGULAR


def screened_type(dtype: np.dtype[Any], metric: str) -> np.dtype[Any]:
    """The type in which means are screened. Directions have one scale, so float32 suffices."""
    if metric in SPHERES:  # in float32, it could not tell one street from the next
        return np.dtype(np.float64)
    return np.dtype(np.float32) if metric in ANGULAR else dtype


def memory_needs(shape: DataShape, linkage: str, metric: str, makes_dense: bool) -> MemoryNeeds:
    """The table of pairs is checked later, as its size depends on the number of distinct rows."""
    needs = _linear_needs(shape, linkage, metric, makes_dense)
    if linkage == "single" or uses_means(linkage, metric):
        return needs
    return needs._replace(
        later_bytes=table_bytes(shape.n),
        later_advice=f"That counts a table of all pairs, which is smaller if rows repeat. You can "
        f"also {_WITHOUT_TABLE}",
    )


def linked_needs(shape: DataShape, linkage: str, metric: str, makes_dense: bool) -> MemoryNeeds:
    """With `connectivity`. The links are checked later, as some may be added."""
    needs = _linear_needs(shape, "complete", metric, makes_dense)
    d = 3 if metric in SPHERES else shape.d
    means_bytes = 24 * d * (linkage in OF_MEANS)  # the rows in float64, the first rows and the sums
    return needs._replace(row_bytes=needs.row_bytes + means_bytes)


def link_bytes(count: int) -> int:
    return _LINK_BYTES * count


def table_bytes(m: int) -> int:
    return 4 * m * (m - 1)


def _linear_needs(shape: DataShape, linkage: str, metric: str, makes_dense: bool) -> MemoryNeeds:
    """The memory that is linear in n. The model's copy of the rows reuses what the fit frees."""
    if metric == "precomputed":  # sparse distances need a sorted, symmetric copy
        is_sparse = shape.row_bytes != shape.d * shape.dtype.itemsize
        return MemoryNeeds(row_bytes=tree_bytes(shape.d) + is_sparse * 12 * shape.row_bytes)
    row_bytes = _ROW_BYTES
    if makes_dense:
        shape = shape._replace(row_bytes=shape.d * shape.dtype.itemsize)
        row_bytes += shape.row_bytes
    if metric in ANGULAR:  # its rows are widened first
        wide_bytes = shape.row_bytes * 8 // shape.dtype.itemsize
        shape = shape._replace(dtype=np.dtype(np.float64), row_bytes=wide_bytes)
    row_bytes += compared_bytes(shape, metric)
    if uses_means(linkage, metric):
        d = 3 if metric in SPHERES else shape.d
        means = partial(_means_bytes, d + 1, screened_type(shape.dtype, metric))
        return MemoryNeeds(row_bytes=row_bytes, backend_row_bytes=means)
    row_bytes += shape.row_bytes  # the distinct rows
    if linkage == "single":
        return MemoryNeeds(row_bytes=row_bytes + tree_bytes(shape.d), indexed=True)
    return MemoryNeeds(row_bytes=row_bytes)


def _means_bytes(d: int, screened: np.dtype[Any], backend: Backend) -> int:
    return backend.means_bytes(d, screened)


def check_table(data: Dataset, m: int, linkage: str, metric: str) -> None:
    holds = f"holds the distances of all pairs of the {m:,} distinct rows"
    what = f"{linkage} linkage under the metric {metric!r} {holds}"
    check_room(data, table_bytes(m), what, f"pass fewer rows, or {_WITHOUT_TABLE}")


def check_links(data: Dataset, count: int, components: int) -> None:
    what, added = f"connectivity has {count:,} links", components * (components - 1) // 2
    if added:
        what += f", and {added:,} more join each two of its {components:,} connected components"
    advice = "or pass a graph with fewer " + ("components" if added > count else "links")
    check_room(data, link_bytes(count + added), what, advice)


def check_room(data: Dataset, size: int, what: str, advice: str = "or pass fewer rows") -> None:
    """Refuses `size` bytes that do not fit beside the rows."""
    if size <= data.spare_bytes:
        return
    assert data.local is not None
    needed = least_budget(size + data.local.assignment_bytes + data.shape[0] * data.row_bytes, 0)
    raise MemoryError(
        f"{what}: it needs {needed:,} bytes, and the memory limit is {data.backend.budget:,}. "
        f"Raise memory_limit, {advice}"
    )
