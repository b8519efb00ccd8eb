"""The columns that are added to a table."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpukm.backends.protocol import HostArray


class Added(NamedTuple):
    names: list[str]
    n: int
    # Each call gives all the rows in blocks, with an array for each column. The first array has
    # labels, and -1 for a row that was left out.
    blocks: Callable[[], Iterator[list[HostArray]]]

    def beside(
        self, batches: Iterable[Any], length: Callable[[Any], int] = lambda batch: len(batch[0])
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Each batch of the table with its part of these columns, null where a row has no label."""
        blocks, done = self.blocks(), 0
        held = next(blocks)
        for batch in batches:
            count = length(batch)
            if (done := done + count) > self.n:
                break
            while len(held[0]) < count:
                held = [np.concatenate(pair) for pair in zip(held, next(blocks), strict=True)]
            dropped = held[0][:count] < 0
            yield batch, [pa.array(column[:count], mask=dropped) for column in held]
            held = [column[count:] for column in held]
        if done != self.n:
            raise ValueError(f"the table no longer has the {self.n:,} rows that were clustered")
