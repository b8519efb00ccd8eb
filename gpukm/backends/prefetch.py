"""Reading the next block while the current one is worked on."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """`items`, each made on another thread while the one before it is in use."""
    iterator = iter(items)

    def advance() -> T | None:
        return next(iterator, None)

    with ThreadPoolExecutor(1, "gpukm-reader") as reader:
        upcoming = reader.submit(advance)
        while (item := upcoming.result()) is not None:
            upcoming = reader.submit(advance)
            yield item
