"""The columns that are added to a table."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.dropped import DroppedRows


class Added(NamedTuple):
    names: list[str]
    dropped: DroppedRows
    # Each call gives all the rows in blocks, with an array for each column.
    blocks: Callable[[], Iterator[list[HostArray]]]

    @property
    def n(self) -> int:
        return self.dropped.n

    def beside(
        self, batches: Iterable[Any], length: Callable[[Any], int] = lambda batch: len(batch[0])
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Each batch of the table with its part of these columns, null where a row was dropped."""
        blocks, done = self.blocks(), 0
        held = next(blocks)
        for batch in batches:
            count = length(batch)
            if (done := done + count) > self.n:
                break
            while len(held[0]) < count:
                held = [np.concatenate(pair) for pair in zip(held, next(blocks), strict=True)]
            dropped = np.zeros(count, bool)
            dropped[self.dropped.within(done - count, done).positions] = True
            yield batch, [pa.array(column[:count], mask=dropped) for column in held]
            held = [column[count:] for column in held]
        if done != self.n:
            raise ValueError(f"the table no longer has the {self.n:,} rows that were clustered")
