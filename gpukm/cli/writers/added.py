"""The columns that are added to a table."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from gpukm.backends.protocol import HostArray


class Added(NamedTuple):
    names: list[str]
    columns: list[HostArray]  # the first has labels, and -1 for a row that was left out

    def beside(
        self, batches: Iterable[Any], length: Callable[[Any], int] = lambda batch: len(batch[0])
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Each batch of the table with its part of these columns, null where a row has no label."""
        start, n = 0, len(self.columns[0])
        for batch in batches:
            span = slice(start, start := start + length(batch))
            if start > n:
                break
            dropped = self.columns[0][span] < 0
            yield batch, [pa.array(column[span], mask=dropped) for column in self.columns]
        if start != n:
            raise ValueError(f"the table no longer has the {n:,} rows that were clustered")
