"""The seam between the algorithms and the data: weighted rows, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Rows, center_dtype
from gpukm.sources.protocol import Source

_STREAM_BYTES = 1 << 25  # long enough to hide a block's fixed costs, short enough to overlap
_BLOCKS_IN_FLIGHT = 4  # being read, uploaded and worked on, and the scratch for that work
_MOST_ROWS = 2**30  # within a block, row numbers and CSR offsets are int32


@dataclass
class Passes:
    """How often all of X has been read."""

    count: int = 0


@dataclass(frozen=True)
class Dataset:
    backend: Backend
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    weights: HostArray | None
    read: Callable[[], Iterable[Block]]
    locate: Callable[[int], str]
    resident: bool  # the blocks stay on the backend, with room for their Assignments
    spare_bytes: int  # what the blocks leave of the budget
    passes: Passes = field(default_factory=Passes)

    @property
    def center_dtype(self) -> np.dtype[Any]:
        return center_dtype(self.dtype)

    def blocks(self) -> Iterable[Block]:
        """One pass. A streamed block is valid only until the next is asked for."""
        return self.read()

    def count_passes(self, passes: int) -> None:
        """For work that goes over resident blocks without asking for them again."""
        self.passes.count += passes

    def sketch(self, shrink: Callable[[Block], Rows], d: int, row_bytes: int, k: int) -> "Dataset":
        """`shrink` of every row: made in one pass if it fits, and otherwise anew in each."""
        n = self.shape[0]

        def read() -> Iterator[Block]:
            for block in self.blocks():
                for part in _split(block, max(1, _MOST_ROWS // self.shape[1])):
                    yield replace(part, rows=shrink(part))

        sketch = replace(
            self,
            shape=(n, d),
            dtype=self.center_dtype,
            locate=lambda row: f"the sketch of {self.locate(row)}",
        )
        if n * (row_bytes + self.backend.state_bytes(d, sketch.dtype, k)) > self.spare_bytes:
            return replace(sketch, read=read, resident=False)
        kept = list(read())
        return replace(
            sketch,
            read=lambda: kept,
            resident=True,
            spare_bytes=self.spare_bytes - n * row_bytes,
            passes=Passes(),
        )


def open_dataset(
    source: Source,
    backend: Backend,
    k: int,
    budget: int,
    weights: HostArray | None = None,
    dtype: np.dtype[Any] | None = None,
) -> Dataset:
    """Keep the rows on the backend if they fit in `budget`, and stream them if not."""
    n, d = source.shape
    dtype = dtype or source.dtype
    row_bytes, state_bytes = d * dtype.itemsize, backend.state_bytes(d, dtype, k)
    block_rows = max(
        1, min(budget // _BLOCKS_IN_FLIGHT, _STREAM_BYTES) // (row_bytes + state_bytes)
    )
    passes = Passes()

    def block(rows: Array, start: int) -> Block:
        span = slice(start, start + len(rows))
        return Block(rows, None if weights is None else backend.to_device(weights[span]), start)

    def streamed(most_rows: int) -> Iterator[Block]:
        start = 0
        for rows in backend.stream(source.pieces(most_rows), (min(most_rows, n), d), dtype):
            yield block(rows, start)
            start += len(rows)

    whole: Any = source.array
    in_place = backend.holds(whole) and whole.dtype == dtype and whole.flags.c_contiguous
    mapped = isinstance(whole, np.memmap)
    held_bytes = 0 if in_place and not mapped else n * row_bytes
    copies_a_map = mapped and backend.holds(whole) and not in_place
    kept = None
    if held_bytes + n * state_bytes <= budget and n <= _MOST_ROWS and not copies_a_map:
        rows = backend.to_device(whole) if in_place else backend.zeros((n, d), dtype)
        for piece in () if in_place else streamed(max(1, block_rows // 4)):
            rows[piece.span] = piece.rows
        kept = block(rows, 0)
    else:
        held_bytes = _BLOCKS_IN_FLIGHT * block_rows * (row_bytes + state_bytes)

    def read() -> Iterator[Block]:
        passes.count += 1
        yield from streamed(block_rows) if kept is None else [kept]

    resident = kept is not None
    spare = budget - held_bytes
    return Dataset(backend, (n, d), dtype, weights, read, source.locate, resident, spare, passes)


def _split(block: Block, most_rows: int) -> Iterator[Block]:
    for start in range(0, len(block), most_rows):
        span = slice(start, start + most_rows)
        weights = None if block.weights is None else block.weights[span]
        yield Block(block.rows[span], weights, block.start + start)
