"""The `data` that a method sees: weighted rows in blocks, wherever they live."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, center_dtype
from gpukm.data.budget import MemoryNeeds, row_bytes_of
from gpukm.data.local import LocalData
from gpukm.data.parts import LABELS, LocalPart, Parts
from gpukm.data.sample import FoundRows, SampleIndices
from gpukm.data.session import Session
from gpukm.data.stats import DataStats, compute_stats

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """n x d rows that are in memory, streamed from their source, or on a cluster's workers."""

    backend: Backend  # this process's, which holds the centres and the samples
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    row_bytes: int  # on average, for sparse rows
    weights: HostArray | None
    parts: Parts[LocalData]
    session: Session | None = None  # None for rows that are not the user's X, such as a sample

    @classmethod
    def load(
        cls,
        session: Session,
        needs: MemoryNeeds,
        weights: HostArray | None = None,
        dtype: np.dtype[Any] | None = None,
        on_progress: Callable[[int, float], None] | None = None,
    ) -> "Dataset":
        """The session's rows, as `dtype` if given. They are streamed unless they fit in memory."""
        source = session.source
        dtype = source.dtype if dtype is None else dtype
        row_bytes = row_bytes_of(source, dtype)
        parts = session.place_rows(needs, weights, dtype, row_bytes, on_progress)
        return cls(session.backend, source.shape, dtype, row_bytes, weights, parts, session)

    @classmethod
    def of(cls, backend: Backend, block: Block) -> "Dataset":
        """Rows that are on the backend already, such as a sample."""
        shape, dtype = (len(block), block.rows.shape[1]), block.rows.dtype
        local = LocalData(backend, shape, dtype, [block])
        return cls(backend, shape, dtype, shape[1] * dtype.itemsize, None, LocalPart(local))

    @property
    def center_dtype(self) -> np.dtype[Any]:
        return center_dtype(self.dtype)

    @property
    def local(self) -> LocalData | None:
        """All the rows, unless they are on a cluster."""
        return self.parts.value if isinstance(self.parts, LocalPart) else None

    @property
    def spare_bytes(self) -> int:
        """What this process has left of its memory budget."""
        return self.backend.budget // 2 if self.local is None else self.local.spare_bytes

    @property
    def n_passes(self) -> int:
        earlier = 0 if self.session is None else self.session.preprocessing_passes
        return earlier + self.parts.reduce(lambda local: local.passes.count, max)

    @property
    def wide_row_bytes(self) -> int:
        """The size of a row once it is converted to the centres' type."""
        return self.row_bytes * self.center_dtype.itemsize // self.dtype.itemsize

    def stats(
        self,
        *,
        variance: bool = False,
        fingerprint: bool = False,
        samples: Sequence[SampleIndices] = (),
    ) -> DataStats:
        """One pass that refuses values which are not finite, and gathers the `samples`."""
        return compute_stats(
            self.backend, self.parts, self.shape, self.dtype, variance, fingerprint, samples
        )

    def gather(self, sample: SampleIndices) -> Block:
        """The sample's rows. It takes a pass only if the rows are streamed."""

        def find(local: LocalData) -> FoundRows:
            blocks = local.resident or local.blocks()
            return [found for block in blocks for found in sample.found_in(local, block)]

        return sample.block(self.backend, self.parts.reduce(find, operator.add))

    def reduce_blocks(
        self, work: Callable[..., T], merge: Callable[[T, T], T], *arrays: HostArray
    ) -> T:
        """One pass that merges `work(local, block, *arrays)` over the blocks, in any order.

        The `arrays`, such as centres, are copied to each process's backend once.
        """
        return self.parts.reduce(partial(_reduce_blocks, work, merge, arrays), merge)

    def map_rows(
        self, work: Callable[..., Array], *arrays: HostArray, like: HostArray = LABELS
    ) -> Parts[Array]:
        """One pass in which `work(local, block, *arrays)` gives a result for each row.

        `like` is an empty array with the results' dtype and the shape of one row's result. The
        results stay on a GPU only if X is there.
        """
        return self.parts.map(partial(_map_rows, work, arrays, like, self._on_device))

    def map_rows_to_several(
        self, work: Callable[..., Sequence[Array]], *arrays: HostArray, likes: Sequence[HostArray]
    ) -> list[Parts[Array]]:
        """The same, for `work` that gives an array for each of `likes`."""
        every = self.parts.map(partial(_map_rows_to_several, work, arrays, likes, self._on_device))
        return [every.map(operator.itemgetter(index)) for index in range(len(likes))]

    @property
    def _on_device(self) -> bool:
        return self.session is not None and self.session.on_device

    def with_budget(self, freed: int, assigned: bool) -> "Dataset":
        """The same rows, with `freed` more bytes to spare in each process.

        Pass `assigned=False` if only rows derived from these will be assigned to centres. The
        derived rows may then use the memory that was set aside for these rows' `Assignment`s.
        """

        def changed(local: LocalData) -> LocalData:
            lent = 0 if assigned else local.assignment_bytes
            return replace(local, spare_bytes=local.spare_bytes + freed, assignment_bytes=lent)

        return replace(self, parts=self.parts.map(changed))

    def derived(
        self,
        make_transform: Callable[[LocalData], Callable[[Block], Block]],
        d: int,
        row_bytes: int,
        k: int,
        keep: bool = True,
        sparse: bool | None = None,
    ) -> "Dataset":
        """The rows after a transform, such as a projection, which each process makes once.

        The other arguments are those of `LocalData.derived`.
        """
        parts = self.parts.map(
            lambda local: local.derived(make_transform(local), d, row_bytes, k, keep, sparse)
        )
        shape = self.shape[0], d
        return replace(self, shape=shape, dtype=self.center_dtype, row_bytes=row_bytes, parts=parts)


def _reduce_blocks(
    work: Callable[..., T],
    merge: Callable[[T, T], T],
    arrays: Sequence[HostArray],
    local: LocalData,
) -> T:
    arguments = [local.backend.to_device(array) for array in arrays]
    return reduce(merge, (work(local, block, *arguments) for block in local.blocks()))


def _map_rows(
    work: Callable[..., Array],
    arrays: Sequence[HostArray],
    like: HostArray,
    on_device: bool,
    local: LocalData,
) -> Array:
    return _map_rows_to_several(lambda *each: [work(*each)], arrays, [like], on_device, local)[0]


def _map_rows_to_several(
    work: Callable[..., Sequence[Array]],
    arrays: Sequence[HostArray],
    likes: Sequence[HostArray],
    on_device: bool,
    local: LocalData,
) -> list[Array]:
    backend = local.backend
    arguments = [backend.to_device(array) for array in arrays]
    allocate: Callable[..., Array] = backend.zeros if on_device else np.empty
    results = [allocate((local.shape[0], *like.shape[1:]), like.dtype) for like in likes]
    for block, span in local.blocks_and_spans():
        for result, values in zip(results, work(local, block, *arguments), strict=True):
            result[span] = backend.to_device(values) if on_device else backend.to_host(values)
    return results
