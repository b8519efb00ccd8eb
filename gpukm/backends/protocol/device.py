"""A device and its memory. Each backend has these in device.py, batch.py and transfer.py."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from numpy.typing import DTypeLike

from gpukm.backends.protocol.rows import Array, HostArray, Rows

T = TypeVar("T")


class DeviceOps(Protocol):
    name: str  # "numpy" or "cuda:N"
    budget: int  # the bytes that a call may use
    batch_bytes: int  # of those, what larger batches may take to save waits for the device

    def release(self) -> None:
        """Give memory that is no longer in use back to the system."""

    def activate(self) -> AbstractContextManager[Any]:
        """The context in which every other operation is called."""

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        """Returns a function of a count, which runs `step` that many times.

        A GPU runs it as a CUDA graph, so `step` must never wait for the device.
        """

    def run_together(self, tasks: Sequence[Callable[[Any], T]], most: int) -> list[T]:
        """Runs up to `most` fits at once. Each is given a backend with its share of the budget.

        They share a CPU's threads, or the launches of a GPU's `repeat`.
        """


class TransferOps(Protocol):
    def holds(self, array: Any) -> bool:
        """Whether `array` lies in this backend's memory."""

    def adopt(self, array: Any) -> Array:
        """Another library's array in this backend's memory, shared through DLPack.

        A sparse matrix with unsorted or repeated columns comes back as SciPy's, on the host.
        """

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def to_device(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """A C-ordered array or canonical CSR on this backend, not copied if it is one already."""

    def to_host(self, array: Rows) -> Any: ...

    def stream(
        self, pieces: Iterable[Any], most_shape: tuple[int, int], dtype: DTypeLike
    ) -> Iterator[Array]:
        """Each piece on the backend, valid until the next is asked for. It reads one ahead."""

    def take(self, rows: Rows, indices: HostArray) -> Array:
        """A dense copy of the chosen rows."""

    def select(self, rows: Rows, indices: HostArray) -> Rows:
        """A copy of the chosen rows, sparse if they are."""

    def concatenate(self, parts: list[Any]) -> Rows:
        """Rows from this backend or from the host, one part below another."""
