"""A pass over the values that count towards a column's statistics, a few rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.data.local import LocalData
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.stats import LARGEST_VALUE, shown_value, unusable_value

_TILE_VALUES = 1 << 16
_BUDGET_PER_VALUE = 512  # a tile's temporary arrays then take about an eighth of the budget


class Tile(NamedTuple):
    values: HostArray  # [column, row] in float64, with NaN where one is missing and not filled
    weights: HostArray | None  # all above 0
    dropped: HostArray  # the positions of the rows that are left out for a missing value


def tiles(local: LocalData, preprocessing: Preprocessing, width: int = 0) -> Iterator[Tile]:
    """Without the rows that are dropped or weigh 0. The caller needs `width` values for a row."""
    backend = local.backend
    most_values = min(_TILE_VALUES, backend.budget // _BUDGET_PER_VALUE)
    for block in local.blocks():
        weights = None if block.weights is None else backend.to_host(block.weights)
        for span in spans(len(block), most_values // max(width, local.shape[1])):
            rows = preprocessing.filled(backend.to_host(block.rows[span]))
            values = np.array(rows.T, np.float64, order="C")
            start = block.start + span.start
            counted = _checked(local, values, start, preprocessing)
            dropped = start + np.flatnonzero(~counted)
            if weights is not None:
                counted &= weights[span] > 0
            own = None if weights is None else weights[span][counted]
            yield Tile(values if counted.all() else values.compress(counted, axis=1), own, dropped)


def _checked(
    local: LocalData, values: HostArray, start: int, preprocessing: Preprocessing
) -> HostArray:
    """Which rows are kept. An unusable value in one of those is an error."""
    kept = np.ones(values.shape[1], bool)
    if (usable := np.abs(values) <= LARGEST_VALUE).all():
        return kept
    if preprocessing.missing == "drop":
        kept &= ~np.isnan(values).any(axis=0)
        usable |= ~kept
    elif preprocessing.imputes:
        usable |= np.isnan(values)
    if not usable.all():
        row, column = np.argwhere(~usable.T)[0].tolist()
        value = values[column, row]
        raise unusable_value(local.locate(start + row, shown_value(value), column), value)
    return kept
