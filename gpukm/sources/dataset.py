"""The seam between the algorithms and the data: weighted rows, in parts that may be far away."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, center_dtype
from gpukm.sources.holding import Holding

T = TypeVar("T")
U = TypeVar("U")
Held = TypeVar("Held", covariant=True)


class Parts(Protocol[Held]):
    """Something that lies beside each part of the rows.

    It may be lost and made anew at any time, so a task's result must not depend on earlier tasks.
    Tasks may be sent to other processes: they hold no backend and no device array.
    """

    def map(self, make: Callable[..., U], *others: "Parts[Any]") -> "Parts[U]": ...

    def reduce(self, task: Callable[[Held], U], merge: Callable[[U, U], U]) -> U: ...

    def per_row(self, task: Callable[[Held], Array], like: HostArray) -> Any:
        """All the parts' arrays as one, in row order; `like` has their type and other axes."""


@dataclass(frozen=True)
class Here(Generic[T]):
    """The one part of data that is in this process."""

    value: T

    def map(self, make: Callable[..., U], *others: Any) -> "Parts[U]":
        return Here(make(self.value, *(other.value for other in others)))

    def reduce(self, task: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        return task(self.value)

    def per_row(self, task: Callable[[T], Array], like: HostArray) -> Array:
        return task(self.value)


@dataclass(frozen=True)
class Dataset:
    backend: Backend  # of this process, where the centres and the samples are
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    row_bytes: int
    weights: HostArray | None
    parts: Parts[Holding]

    @classmethod
    def of(cls, backend: Backend, *blocks: Block) -> "Dataset":
        """Rows that are on the backend already, such as a sample."""
        holding = Holding.of(backend, blocks)
        row_bytes = holding.shape[1] * holding.dtype.itemsize
        return cls(backend, holding.shape, holding.dtype, row_bytes, None, Here(holding))

    @property
    def center_dtype(self) -> np.dtype[Any]:
        return center_dtype(self.dtype)

    @property
    def local(self) -> Holding | None:
        return self.parts.value if isinstance(self.parts, Here) else None

    @property
    def spare_bytes(self) -> int:
        """What this process has left of its budget."""
        return self.backend.budget // 2 if self.local is None else self.local.spare_bytes

    @property
    def n_passes(self) -> int:
        return self.parts.reduce(lambda holding: holding.passes.count, max)

    @property
    def wide_row_bytes(self) -> int:
        """Of a row in the centres' type."""
        return self.row_bytes * self.center_dtype.itemsize // self.dtype.itemsize

    def with_budget(self, freed: int, assigned: bool) -> "Dataset":
        """With so many more bytes of each part's budget to spare. Rows that will be `assigned`
        themselves do not give up that room to rows derived from them."""

        def changed(holding: Holding) -> Holding:
            lent = 0 if assigned else holding.assignment_bytes
            return replace(holding, spare_bytes=holding.spare_bytes + freed, assignment_bytes=lent)

        return replace(self, parts=self.parts.map(changed))

    def derived(
        self,
        prepare: Callable[[Holding], Callable[[Block], Block]],
        d: int,
        row_bytes: int,
        k: int,
        keep: bool = True,
        sparse: bool | None = None,
    ) -> "Dataset":
        """The rows as changed by the function that `prepare` gives for each part."""
        parts = self.parts.map(
            lambda holding: holding.derived(prepare(holding), d, row_bytes, k, keep, sparse)
        )
        shape = self.shape[0], d
        return replace(self, shape=shape, dtype=self.center_dtype, row_bytes=row_bytes, parts=parts)
