"""The rows of one process: resident on its backend if they fit, and streamed if not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukm.backends.protocol import Backend, Block, CentroidOps, TransferOps, center_dtype
from gpukm.backends.spans import spans

STREAM_BYTES = 1 << 25  # of a block: enough to hide its fixed costs, few enough to overlap
BLOCKS_IN_FLIGHT = 5  # being read, converted, uploaded and worked on, and that work's scratch
MOST_ROWS = 2**30  # within a block, row numbers and CSR offsets are int32
_FEW_BLOCKS = 8  # so many cost little in an iteration, and little extra memory to join


@dataclass
class Passes:
    """How often all the rows have been read."""

    count: int = 0
    on_progress: Callable[[int, float], None] | None = None  # (the pass's number, its share done)


@dataclass(frozen=True)
class LocalData:
    """All the rows, or on a cluster one worker's share of them."""

    backend: Backend
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    resident: Sequence[Block] | None  # the blocks, if they stay on the backend
    stream: Callable[[], Iterable[Block]] = tuple  # otherwise, this reads them anew
    spare_bytes: int = 0  # what the blocks and their Assignments leave of the budget
    locate: Callable[[int, str, int], str] = "row {} has {} in column {}".format  # for errors
    remote: bool = False  # on a worker
    passes: Passes = field(default_factory=Passes)
    sparse: bool = False
    assignment_bytes: int = 0  # set aside for Assignments; derived rows may take it instead
    block_rows: int = 0  # `MemoryNeeds.block_rows`, for derived rows too

    def blocks(self) -> Iterator[Block]:
        """One pass. A streamed block is valid only until the next is asked for."""
        if self.resident is None:
            yield from self.stream()
        else:
            yield from self.resident
            self.passes.count += 1

    def blocks_and_spans(self) -> Iterator[tuple[Block, slice]]:
        """One pass, with each block's place among this process's rows."""
        first = 0
        for block in self.blocks():
            yield block, slice(first, first + len(block))
            first += len(block)

    def outgoing(self, array: Any) -> Any:
        """`array` as a task returns it: from a worker on the host, as the client may lack a GPU."""
        return self.backend.to_host(array) if self.remote else array

    def derived(
        self,
        transform: Callable[[Block], Block],
        d: int,
        row_bytes: int,
        k: int,
        keep: bool = True,
        sparse: bool | None = None,
    ) -> "LocalData":
        """The transformed rows: made once if they fit and `keep` is set, or else in each pass.

        They have `d` columns and `row_bytes` each, and will be assigned to `k` centres. `sparse`
        says whether they are sparse, if the transform changes that.
        """
        n, dtype = self.shape[0], center_dtype(self.dtype)
        sparse = self.sparse if sparse is None else sparse
        spare = self.spare_bytes + self.assignment_bytes
        state_bytes = assignment_row_bytes(self.backend, d, row_bytes, dtype, k, sparse, keep)
        fits = keep and n * (row_bytes + state_bytes) <= spare
        if fits:  # a block may be copied once while it is made
            most_rows = min(MOST_ROWS // row_bytes, max(spare // row_bytes - n, n // 16))
        else:
            room = max(spare, self.backend.budget // 8) // BLOCKS_IN_FLIGHT
            most_rows = min(room, block_bytes(self.block_rows, row_bytes + state_bytes))
            most_rows //= row_bytes + state_bytes
        most_rows = max(most_rows, 1)

        def stream() -> Iterator[Block]:
            for block in self.blocks():
                yield from map(transform, split_block(block, most_rows))

        streamed = replace(
            self, shape=(n, d), dtype=dtype, resident=None, stream=stream, sparse=sparse
        )
        if not fits:
            return replace(streamed, spare_bytes=spare, assignment_bytes=0)
        joiner = BlockJoiner(self.backend, min(n, _FEW_BLOCKS * most_rows))
        for block in stream():
            joiner.add(block)
        return replace(
            streamed,
            resident=joiner.blocks(),
            spare_bytes=spare - n * (row_bytes + state_bytes),
            assignment_bytes=n * state_bytes,
            passes=Passes(),
        )


def block_bytes(wanted_rows: int, row_bytes: int) -> int:
    """The size of a streamed block, where the budget allows it."""
    return max(STREAM_BYTES, min(wanted_rows * row_bytes, MOST_ROWS))


def assignment_row_bytes(
    backend: CentroidOps,
    d: int,
    row_bytes: int,
    dtype: np.dtype[Any],
    k: int,
    sparse: bool,
    prune: bool,
) -> int:
    """What assigning a row to one of k centres takes beside the row; nothing without centres."""
    values = min(d, row_bytes)  # a sparse row stores far fewer than d
    return backend.state_bytes(values, dtype, k, sparse=sparse, prune=prune) if k else 0


class BlockJoiner:
    """Collects small blocks, of about `rows` rows in all, and joins neighbours into a few."""

    def __init__(self, backend: TransferOps, rows: int) -> None:
        self._backend = backend
        self._enough = rows // _FEW_BLOCKS
        self._joined: list[Block] = []
        self._pending: list[Block] = []
        self._pending_rows = 0

    def add(self, block: Block) -> None:
        if self._pending and (
            self._pending_rows >= self._enough or self._pending[-1].span.stop != block.start
        ):
            self._join()
        self._pending.append(block)
        self._pending_rows += len(block)

    def blocks(self) -> list[Block]:
        if self._pending:
            self._join()
        return self._joined

    def _join(self) -> None:
        backend, blocks, weights = self._backend, self._pending, None
        if any(block.weights is not None for block in blocks):
            weights = backend.concatenate(
                [np.ones(len(each)) if each.weights is None else each.weights for each in blocks]
            )
        rows = backend.concatenate([block.rows for block in blocks])
        self._joined.append(Block(rows, weights, blocks[0].start))
        self._pending, self._pending_rows = [], 0


def split_block(block: Block, most_rows: int) -> Iterator[Block]:
    if len(block) <= most_rows:
        yield block
        return
    for span in spans(len(block), most_rows):
        weights = None if block.weights is None else block.weights[span]
        yield Block(block.rows[span], weights, block.start + span.start)
