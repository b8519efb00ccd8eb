"""Helpers for CSR matrices, shared by the backends."""

from typing import Any

from numpy.typing import DTypeLike
from scipy.sparse import csr_array

MOST_STORED = 2**31 - 1  # in one block on a GPU, whose offsets are int32


def is_device_sparse(array: Any) -> bool:
    return type(array).__module__.startswith("cupyx.scipy.sparse")


def canonical(matrix: Any, dtype: DTypeLike | None = None) -> csr_array:
    """CSR with sorted columns and no duplicates. It may share the input's arrays, unchanged."""
    rows = csr_array(matrix, dtype=dtype)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def stores_zeros(matrix: Any) -> bool:
    """Whether a compressed matrix, on the host or on a GPU, has an explicit zero."""
    none = matrix.data.all()
    return not (none.get() if hasattr(none, "get") else none)


def without_zeros(matrix: Any, dtype: DTypeLike) -> csr_array:
    """`canonical`, and with no stored zero, whether given or left by repeats that cancel."""
    if stores_zeros(rows := canonical(matrix, dtype)):
        rows = rows.copy()
        rows.eliminate_zeros()
    return rows


def check_stored_count(count: int) -> None:
    if count > MOST_STORED:
        raise ValueError(
            f"a block of {count:,} stored values is more than the {MOST_STORED:,} that a GPU takes "
            "at once: pass X as a list of smaller matrices, with a lower memory_limit"
        )
