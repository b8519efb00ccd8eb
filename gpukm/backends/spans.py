"""Splitting rows into pieces whose temporary arrays stay small."""

from collections.abc import Iterator


def spans(n: int, most_rows: int) -> Iterator[slice]:
    """Consecutive slices that cover n rows. Each has at most `most_rows`, but at least one."""
    step = max(most_rows, 1)
    return (slice(start, min(start + step, n)) for start in range(0, n, step))
