"""The rows that are left out: by `missing="drop"`, or as the totals of a table."""

from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray


class DroppedRows(NamedTuple):
    n: int  # of all the rows
    positions: HostArray  # ascending

    @classmethod
    def none(cls, n: int) -> "DroppedRows":
        return cls(n, np.zeros(0, np.int64))

    @property
    def n_kept(self) -> int:
        return self.n - len(self.positions)

    def within(self, start: int, stop: int) -> "DroppedRows":
        """Those of a range of rows, numbered from its start."""
        first, end = self.positions.searchsorted([start, stop])
        return DroppedRows(stop - start, self.positions[first:end] - start)

    def kept(self, values: HostArray) -> HostArray:
        return np.delete(values, self.positions, axis=0) if len(self.positions) else values

    def among_all(self, rows: HostArray) -> HostArray:
        """Numbers among the kept rows, as numbers among all."""
        kept_before = self.positions - np.arange(len(self.positions))
        return rows + kept_before.searchsorted(rows, "right")

    def among_kept(self, rows: HostArray) -> HostArray:
        """The reverse of `among_all`."""
        return rows - self.positions.searchsorted(rows)

    def marked(self, results: HostArray) -> HostArray:
        """A result for every row, with -1, NaN or False for the dropped ones.

        `results` are those of the kept rows, or of all the rows; then they are changed in place.
        """
        if len(results) < self.n:
            is_kept = np.ones(self.n, bool)
            is_kept[self.positions] = False
            given, results = results, np.empty((self.n, *results.shape[1:]), results.dtype)
            results[is_kept] = given
        results[self.positions] = {"f": np.nan, "b": False}.get(results.dtype.kind, -1)
        return results
