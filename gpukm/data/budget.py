"""Whether the rows fit the memory budget, and the blocks in which they are loaded or streamed."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.csr import MOST_STORED, stores_zeros, without_zeros
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Rows, TransferOps
from gpukm.data.local import (
    BLOCKS_IN_FLIGHT,
    MOST_ROWS,
    LocalData,
    Passes,
    assignment_row_bytes,
    block_bytes,
)
from gpukm.sources.small_pieces import joined_pieces
from gpukm.sources.source import Source

_STREAM_SHARE = 0.4  # of the budget; the rest is for a sketch, batches or boundary rows
_LEAST_ROWS_SHARE = 0.25  # of the budget, whatever else wants it
_SCRATCH_SHARE = 1 / 6  # of the budget, set aside for the backend's temporary arrays
_SCRATCH_BYTES = 1 << 28  # the most that is set aside so
# Below this budget, a block's fixed costs are nearly all of its time, so only few are put up with.
_TINY_BUDGET, _MOST_TINY_BLOCKS = 1 << 16, 1000
_AMPLE_BUDGET = 10**7  # from here on they matter little


class Segment(NamedTuple):
    """Consecutive rows of the data, from `start` on."""

    source: Source
    start: int
    weights: HostArray | None


class DataShape(NamedTuple):
    """What a method knows of X when it says how much memory it needs."""

    n: int
    d: int
    dtype: np.dtype[Any]  # float32 or float64: the type in which rows are computed with
    row_bytes: int  # in that type; on average, for sparse rows
    weighted: bool
    checkpointed: bool = False  # the fit keeps a checkpoint


class MemoryNeeds(NamedTuple):
    """What the work on the rows takes of the budget, beside the rows themselves."""

    fixed_bytes: int = 0  # whatever the number of rows in memory: centres, sums and samples
    row_bytes: int = 0  # for each row in memory
    k: int = 0  # how many centres the rows are assigned to, if any
    rereads: bool = True  # rows that are read only once are not worth loading
    resident_for: str | None = None  # the name of a method that cannot stream
    indexed: bool = False  # the rows get a `NeighborIndex`
    backend_row_bytes: Callable[[Backend], int] | None = None  # more, that the backend decides
    # The most that a method which cannot stream asks for once it has the rows. A refusal of the
    # rows counts it too, so that the limit which it names is enough.
    later_bytes: int = 0
    later_advice: str = ""
    # A sparse row's sums depend on what it stores, so its zeros are dropped, unless they mean
    # something: among precomputed distances, they link equal rows.
    keeps_zeros: bool = False
    block_rows: int = 0  # streamed blocks are made this long if the budget allows, or else as usual


def row_bytes_of(source: Source, dtype: np.dtype[Any]) -> int:
    n, d = source.shape
    if source.stored is None:
        return d * dtype.itemsize
    return 8 + (dtype.itemsize + 4) * -(-source.stored // max(n, 1))


def load_or_stream(
    segments: Sequence[Segment], backend: Backend, dtype: np.dtype[Any], needs: MemoryNeeds
) -> LocalData:
    """Loads the rows onto the backend if they fit its budget, and otherwise plans their blocks."""
    sources = [segment.source for segment in segments]
    n, d = sum(source.shape[0] for source in sources), sources[0].shape[1]
    fixed_bytes = needs.fixed_bytes + sum(copied_bytes(source, backend) for source in sources)
    reserved = fixed_bytes + min(int(_SCRATCH_SHARE * backend.budget), _SCRATCH_BYTES)
    budget = max(backend.budget - reserved, int(_LEAST_ROWS_SHARE * backend.budget))
    row_bytes = max(row_bytes_of(source, dtype) for source in sources)
    sparse = sources[0].stored is not None
    state_bytes = needs.row_bytes + assignment_row_bytes(
        backend, d, row_bytes, dtype, needs.k, sparse, needs.rereads and not needs.resident_for
    )
    state_bytes += backend.index_bytes(d, row_bytes, sparse) if needs.indexed else 0
    state_bytes += needs.backend_row_bytes(backend) if needs.backend_row_bytes else 0
    state_bytes += 8 * (segments[0].weights is not None)
    wanted_bytes = block_bytes(needs.block_rows, row_bytes + state_bytes)
    allowed_bytes = int(_STREAM_SHARE * budget) // BLOCKS_IN_FLIGHT
    block_rows = max(1, min(wanted_bytes, allowed_bytes) // (row_bytes + state_bytes))
    passes = Passes(max(source.opening_passes for source in sources))
    reader = _Reader(backend, dtype, drops_zeros=sparse and not needs.keeps_zeros)

    def stream() -> Iterator[Block]:
        done = 0
        for segment in segments:
            for block in reader.blocks(segment, block_rows):
                yield block
                done += len(block)
                if passes.on_progress:
                    passes.on_progress(passes.count + 1, done / n)
        passes.count += 1

    def locate(row: int, value: str, column: int) -> str:
        source, start, _ = next(each for each in reversed(segments) if each.start <= row)
        return source.locate_value(row - start, value, column)

    loading_bytes = sum(map(reader.loading_bytes, sources))
    needed = n * state_bytes + loading_bytes
    fits = (
        needed <= budget and n <= MOST_ROWS and all((s.stored or 0) <= MOST_STORED for s in sources)
    )
    if needs.resident_for and not fits:
        least = least_budget(needed + fixed_bytes + needs.later_bytes, rows_share=0)
        raise too_large(needs.resident_for, least, backend, needs.later_advice)
    local = partial(
        LocalData,
        backend,
        (n, d),
        dtype,
        stream=stream,
        locate=locate,
        passes=passes,
        sparse=sparse,
        block_rows=needs.block_rows,
    )
    if needs.resident_for or (fits and (needs.rereads or not loading_bytes)):
        blocks = [reader.load(segment, max(1, block_rows // 2)) for segment in segments]
        return local(resident=blocks, spare_bytes=budget - needed, assignment_bytes=n * state_bytes)
    if backend.budget < _TINY_BUDGET and n > _MOST_TINY_BLOCKS * block_rows:
        raise MemoryError(
            f"within a memory limit of {backend.budget:,} bytes, X would be read {block_rows} "
            f"row(s) at a time: raise memory_limit to "
            f"{max(least_budget(fixed_bytes), _AMPLE_BUDGET):,} or more"
        )
    spare = budget - BLOCKS_IN_FLIGHT * block_rows * (row_bytes + state_bytes)
    return local(resident=None, spare_bytes=spare)


def copied_bytes(source: Source, backend: Backend) -> int:
    """What opening the source has taken of the budget. A GPU's does not cover the host."""
    return source.copied_bytes if backend.name == "numpy" else 0


def least_budget(fixed_bytes: int, rows_share: float = _LEAST_ROWS_SHARE) -> int:
    """The least budget that holds `fixed_bytes` beside the shares of the rows and the scratch."""
    rest = 1 - rows_share
    return math.ceil(
        min(fixed_bytes / (rest - _SCRATCH_SHARE), (fixed_bytes + _SCRATCH_BYTES) / rest)
    )


def too_large(method: str, needed: int, backend: Backend, advice: str = "") -> MemoryError:
    return MemoryError(
        f"method {method!r} cannot stream: it needs {needed:,} bytes, and the memory limit is "
        f"{backend.budget:,}. Raise memory_limit, pass fewer rows, or use a method that streams"
        + (advice and f". {advice}")
    )


class _Reader(NamedTuple):
    """Brings rows onto a backend, as `dtype`."""

    backend: TransferOps
    dtype: np.dtype[Any]
    drops_zeros: bool

    def loading_bytes(self, source: Source) -> int:
        """The most that `load` takes at any time; 0 if the user's own array serves."""
        size, array = source.shape[0] * row_bytes_of(source, self.dtype), source.array
        if source.stored is None:
            return 0 if self._lies_in_place(array) else size
        if array is not None and not self.backend.holds(array):
            return size
        if array is not None and self._is_canonical(array):
            return 0 if array.dtype == self.dtype else size
        # Sparse rows that are reordered or joined are held twice, perhaps with 64-bit indices.
        return 3 * size

    def blocks(self, segment: Segment, most_rows: int) -> Iterator[Block]:
        (n, d), first = segment.source.shape, 0
        pieces = map(self._cleaned, joined_pieces(segment.source, min(most_rows, n), self.dtype))
        for rows in self.backend.stream(pieces, (min(most_rows, n), d), self.dtype):
            yield _block(segment, self.backend, rows, first)
            first += rows.shape[0]

    def load(self, segment: Segment, most_rows: int) -> Block:
        source, backend = segment.source, self.backend
        is_sparse = source.stored is not None
        if source.array is not None and (is_sparse or self._lies_in_place(source.array)):
            rows = backend.to_device(self._cleaned(source.array), self.dtype)
        elif is_sparse:
            rows = backend.concatenate([block.rows for block in self.blocks(segment, most_rows)])
        else:
            rows = backend.zeros(source.shape, self.dtype)
            for block in self.blocks(Segment(source, 0, None), most_rows):
                rows[block.span] = block.rows
        return _block(segment, self.backend, rows, 0)

    def _lies_in_place(self, array: Any) -> bool:
        """Whether the backend can work on this dense array without a copy."""
        if not self.backend.holds(array) or array.dtype != self.dtype:
            return False
        return bool(array.flags.c_contiguous and getattr(array.flags, "aligned", True))

    def _is_canonical(self, matrix: Any) -> bool:
        is_sorted = not issparse(matrix) or (matrix.format == "csr" and matrix.has_canonical_format)
        return bool(is_sorted) and not (self.drops_zeros and stores_zeros(matrix))

    def _cleaned(self, rows: Rows) -> Rows:
        if not self.drops_zeros or self._is_canonical(rows):
            return rows
        return without_zeros(self.backend.to_host(rows), self.dtype)


def _block(segment: Segment, backend: TransferOps, rows: Rows, first: int) -> Block:
    weights: Array = segment.weights
    if weights is not None:
        weights = backend.to_device(weights[first : first + rows.shape[0]])
    return Block(rows, weights, segment.start + first)
