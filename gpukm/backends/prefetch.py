"""Reading the next block while the current one is worked on."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T]) -> Generator[T]:
    """`items`, each made on another thread while the one before it is in use."""
    iterator = iter(items)
    context = copy_context()  # it holds NumPy's error state

    def advance() -> T | None:
        return next(iterator, None)

    with ThreadPoolExecutor(1, "gpukm-reader") as reader:
        upcoming = reader.submit(context.run, advance)
        while (item := upcoming.result()) is not None:
            upcoming = reader.submit(context.run, advance)
            yield item
