"""Each group's totals in the described columns, gathered a batch of rows at a time.

`numpy.add.at` adds the rows one after another, so how they are split into batches changes no bit.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.sources.categories import Categorized, Tally


class NumberTotals:
    """Of d columns. A NaN is left out of its own column's totals only."""

    def __init__(self, groups: int, d: int) -> None:
        self._sums, self._absent = np.zeros((2, groups, d))
        self._masses = np.zeros(groups)
        # The variance is summed about each column's first value, as 0 may be very far away.
        self._origins, (self._offsets, self._squares) = np.full(d, np.nan), np.zeros((2, d))

    def add(self, rows: Any, groups: HostArray, weights: HostArray) -> None:
        """`rows` are float64, and dense or a canonical CSR array."""
        n, d = rows.shape
        if issparse(rows):
            self._origins[:] = 0
            places, columns = np.repeat(np.arange(n), np.diff(rows.indptr)), rows.indices
            values = rows.data
        else:
            if len(unset := np.flatnonzero(np.isnan(self._origins))):
                counted = np.where(weights[:, None] > 0, rows[:, unset], np.nan)
                self._origins[unset] = counted[np.isnan(counted).argmin(axis=0), range(len(unset))]
            places, columns = np.divmod(np.arange(n * d), max(d, 1))
            values = rows.reshape(-1)
        cells, own = groups[places] * d + columns, weights[places]
        is_missing = np.isnan(values)
        np.add.at(self._masses, groups, weights)
        np.add.at(self._absent.reshape(-1), cells[is_missing], own[is_missing])
        np.add.at(self._sums.reshape(-1), cells, own * np.where(is_missing, 0, values))
        offsets = np.nan_to_num(values - self._origins[columns], copy=False)
        np.add.at(self._offsets, columns, own * offsets)
        np.add.at(self._squares, columns, own * offsets * offsets)

    def moments(self) -> tuple[HostArray, HostArray, HostArray]:
        """The groups' means; and the means and the variances of all the rows."""
        masses = self._masses[:, None] - self._absent
        total = masses.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            squares = self._squares / total
            variances = squares - np.square(self._offsets / total)
            variances = np.where(variances > 1e-12 * squares, variances, 0)
            return self._sums / masses, self._sums.sum(axis=0) / total, variances


class CategoryTotals:
    """Of one column. Empty cells are left out."""

    def __init__(self, groups: int) -> None:
        self.tally, self._places = Tally(), dict[str, int]()
        self._masses = np.zeros((0, groups))

    def add(self, part: Categorized, groups: HostArray, weights: HostArray) -> None:
        self.tally.add(part)
        if self.tally.overflows:
            return
        places = np.array(
            [self._places.setdefault(key, len(self._places)) for key in part.keys], int
        )
        if new := len(self._places) - len(self._masses):
            self._masses = np.pad(self._masses, [(0, new), (0, 0)])
        filled = np.flatnonzero(part.indices >= 0)
        cells = places[part.indices[filled]] * self._masses.shape[1] + groups[filled]
        np.add.at(self._masses.reshape(-1), cells, weights[filled])

    def masses(self) -> tuple[tuple[str, ...], HostArray]:
        """The categories that have any weight, and that weight as [group, category]."""
        names = {self._places[key]: name for key, name in self.tally.names().items()}
        names = {place: name for place, name in names.items() if self._masses[place].any()}
        return tuple(names.values()), np.ascontiguousarray(self._masses[list(names)].T)
