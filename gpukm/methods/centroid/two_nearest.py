"""Each row's nearest and second nearest centre, from a table of distances."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray


class TwoNearest(NamedTuple):
    first: HostArray
    second: HostArray
    first_distance: HostArray
    second_distance: HostArray


def two_nearest(tables: Iterable[HostArray]) -> TwoNearest:
    """From [row, centre] tables for consecutive rows, which it overwrites. Ties go to the first."""
    parts = []
    for table in tables:
        each, first = np.arange(len(table)), table.argmin(axis=1)
        least = table[each, first]
        table[each, first] = np.inf
        second = table.argmin(axis=1)
        parts.append((first, second, least, table[each, second]))
    return TwoNearest(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
