"""Groups wide rows around pivot rows, so that a search can skip the groups that are far away."""

from typing import NamedTuple

import numpy as np

from gpukm.backends.compiled.assignment import nearest
from gpukm.backends.compiled.centers import compact_order
from gpukm.backends.compiled.device import CompiledCpu
from gpukm.backends.compiled.reference import costs
from gpukm.backends.protocol import HostArray, Measure, center_dtype
from gpukm.backends.randomness import uniform

_CELL_ROWS = 256
_COMPACT_CELLS = 4  # so many in a row are near each other, as a batch of queries may span them
_MOST_PIVOTS = 1024  # so that grouping takes linear time
_OUTLYING = 1.5  # times the median distance to a pivot; farther rows would widen their cell


class Cells(NamedTuple):
    """A cell is a slice of `order`, whose rows are all within its radius of its pivot row."""

    order: HostArray
    ends: HostArray
    pivots: HostArray  # their places in `order`
    radii: HostArray  # not squared

    @classmethod
    def one(cls, n: int) -> "Cells":
        ends, pivots = np.array([[n], [0]], np.int32)
        return cls(np.arange(n, dtype=np.int32), ends, pivots, np.array([np.inf]))


def cells_of(cpu: CompiledCpu, rows: HostArray, measure: Measure) -> Cells:
    n = len(rows)
    if (count := min(n // _CELL_ROWS, _MOST_PIVOTS)) < 2:
        return Cells.one(n)
    pivots = ((np.arange(count) + uniform(0, np.arange(count))) * (n // count)).astype(np.int32)
    centers = rows[pivots].astype(center_dtype(rows.dtype))
    nearby = compact_order(centers, _COMPACT_CELLS)
    pivots, centers = pivots[nearby], centers[nearby]
    # Any pivot will do, so long as the radius is in the search's own measure.
    labels = nearest(cpu, rows, centers, Measure.manhattan_if(measure == Measure.MANHATTAN))
    distances = costs(
        cpu, rows, centers, labels, Measure.EUCLIDEAN if measure.adds_squares else measure
    )

    order = np.argsort(distances)
    order = order[np.argsort(labels[order].astype(np.int16), kind="stable")].astype(np.int32)
    labels, distances, sizes = labels[order], distances[order], np.bincount(labels)
    medians = distances[np.cumsum(sizes) - sizes // 2 - 1]
    cells = 2 * labels + (distances > _OUTLYING * medians[labels])
    lasts = np.flatnonzero(np.diff(cells, append=-1))
    places = np.empty_like(order)
    places[order] = np.arange(n)
    return Cells(
        order, (lasts + 1).astype(np.int32), places[pivots[labels[lasts]]], distances[lasts]
    )
