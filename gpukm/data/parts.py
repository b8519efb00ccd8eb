"""Running tasks where the rows are: in this process, or on each worker of a cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from gpukm.backends.protocol import Array, HostArray

T = TypeVar("T")
U = TypeVar("U")
Value = TypeVar("Value", covariant=True)

LABELS = np.zeros(0, np.int32)  # pass this as `like` for a result of one label for each row


class Parts(Protocol[Value]):
    """One value for each process that has rows, such as its `LocalData` or its rows' labels.

    A cluster may lose a value and make it again at any time, so a task's result must not depend
    on earlier tasks. Tasks may be pickled: they must hold no backend and no device array.
    """

    def map(self, make: Callable[..., U], *others: "Parts[Any]") -> "Parts[U]":
        """`make(value, *other values)` in each process. The results stay there."""

    def reduce(self, task: Callable[[Value], U], merge: Callable[[U, U], U]) -> U:
        """`task(value)` in each process. The results are merged, in any order, and returned."""

    def each(self, tasks: Iterable[Callable[[Value], U]]) -> list[U]:
        """A task of its own for each process. The processes always come in the same order."""

    def per_row(self, task: Callable[[Value], Array], like: HostArray) -> Any:
        """The tasks' arrays joined in row order. `like` has their type and trailing axes."""


@dataclass(frozen=True)
class LocalPart(Generic[T]):
    """`Parts` without a cluster: the one value, in this process."""

    value: T

    def map(self, make: Callable[..., U], *others: Any) -> "Parts[U]":
        return LocalPart(make(self.value, *(other.value for other in others)))

    def reduce(self, task: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        return task(self.value)

    def each(self, tasks: Iterable[Callable[[T], U]]) -> list[U]:
        return [next(iter(tasks))(self.value)]

    def per_row(self, task: Callable[[T], Array], like: HostArray) -> Array:
        return task(self.value)


def add_pairs(one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
    """A `merge` for tasks that return two totals."""
    return one[0] + other[0], one[1] + other[1]
