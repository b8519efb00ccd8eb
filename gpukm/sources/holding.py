"""The rows that one process works on: kept on its backend if they fit, and streamed if not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukm.backends.protocol import Backend, Block, center_dtype

STREAM_BYTES = 1 << 25  # long enough to hide a block's fixed costs, short enough to overlap
BLOCKS_IN_FLIGHT = 5  # being read, converted, uploaded and worked on, and that work's scratch
MOST_ROWS = 2**30  # within a block, row numbers and CSR offsets are int32
_FEW_BLOCKS = 8  # so many cost little in an iteration, and little extra memory to join


@dataclass
class Passes:
    """How often all the rows have been read."""

    count: int = 0
    on_progress: Callable[[int, float], None] | None = None  # a pass's number, and its share done


@dataclass(frozen=True)
class Holding:
    backend: Backend
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    kept: Sequence[Block] | None  # the blocks stay on the backend, with room for Assignments
    stream: Callable[[], Iterable[Block]] = tuple
    spare_bytes: int = 0  # what the blocks and their Assignments leave of the budget
    locate: Callable[[int, str, int], str] = "row {} has {} in column {}".format
    remote: bool = False
    passes: Passes = field(default_factory=Passes)
    sparse: bool = False
    assignment_bytes: int = 0  # the kept blocks' room, which rows derived from them may take

    @classmethod
    def of(cls, backend: Backend, blocks: Sequence[Block]) -> "Holding":
        rows = blocks[0].rows
        return cls(backend, (sum(map(len, blocks)), rows.shape[1]), rows.dtype, blocks)

    def blocks(self) -> Iterator[Block]:
        """One pass. A streamed block is valid only until the next is asked for."""
        if self.kept is None:
            yield from self.stream()
        else:
            yield from self.kept
            self.passes.count += 1

    def outgoing(self, array: Any) -> Any:
        """An array that is for whoever runs the fit, who may have no GPU."""
        return self.backend.to_host(array) if self.remote else array

    def derived(
        self,
        change: Callable[[Block], Block],
        d: int,
        row_bytes: int,
        k: int,
        keep: bool = True,
        sparse: bool | None = None,
    ) -> "Holding":
        """`change` of every row: made in one pass if it fits, and otherwise anew in each.

        `sparse` says whether the new rows are, if they differ from these in that.
        """
        n, dtype = self.shape[0], center_dtype(self.dtype)
        sparse, spare = (
            self.sparse if sparse is None else sparse,
            self.spare_bytes + self.assignment_bytes,
        )
        state_bytes = self.backend.state_bytes(
            min(d, row_bytes), dtype, k, sparse=sparse, prune=keep
        )
        fits = keep and n * (row_bytes + state_bytes) <= spare
        if fits:  # a block may be copied once while it is made
            most_rows = min(MOST_ROWS // row_bytes, max(spare // row_bytes - n, n // 16))
        else:
            room = max(spare, self.backend.budget // 8) // BLOCKS_IN_FLIGHT
            most_rows = min(room, STREAM_BYTES) // (row_bytes + state_bytes)
        most_rows = max(most_rows, 1)

        def stream() -> Iterator[Block]:
            for block in self.blocks():
                yield from map(change, _split(block, most_rows))

        derived = replace(self, shape=(n, d), dtype=dtype, kept=None, stream=stream, sparse=sparse)
        if not fits:
            return replace(derived, spare_bytes=spare, assignment_bytes=0)
        pile = Pile(self.backend, min(n, _FEW_BLOCKS * most_rows))
        for block in stream():
            pile.add(block)
        return replace(
            derived,
            kept=pile.blocks(),
            spare_bytes=spare - n * (row_bytes + state_bytes),
            assignment_bytes=n * state_bytes,
            passes=Passes(),
        )


class Pile:
    """Blocks of about `rows` rows in all, with neighbours joined into a few."""

    def __init__(self, backend: Backend, rows: int) -> None:
        self._backend = backend
        self._enough = rows // _FEW_BLOCKS
        self._joined: list[Block] = []
        self._loose: list[Block] = []
        self._loose_rows = 0

    def add(self, block: Block) -> None:
        if self._loose and (
            self._loose_rows >= self._enough or self._loose[-1].span.stop != block.start
        ):
            self._join()
        self._loose.append(block)
        self._loose_rows += len(block)

    def blocks(self) -> list[Block]:
        if self._loose:
            self._join()
        return self._joined

    def _join(self) -> None:
        backend, loose, weights = self._backend, self._loose, None
        if any(block.weights is not None for block in loose):
            weights = backend.concatenate(
                [np.ones(len(block)) if block.weights is None else block.weights for block in loose]
            )
        rows = backend.concatenate([block.rows for block in loose])
        self._joined.append(Block(rows, weights, loose[0].start))
        self._loose, self._loose_rows = [], 0


def _split(block: Block, most_rows: int) -> Iterator[Block]:
    if len(block) <= most_rows:
        yield block
        return
    for start in range(0, len(block), most_rows):
        span = slice(start, start + most_rows)
        weights = None if block.weights is None else block.weights[span]
        yield Block(block.rows[span], weights, block.start + start)
