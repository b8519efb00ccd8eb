"""What algorithms ask of the hardware, as small protocols. Every backend gives the same bits."""

from typing import Protocol

from gpukm.backends.protocol.centroid import (
    PARTIAL_SUMS,
    Assignment,
    CentroidOps,
    Clusters,
    Drawn,
    Pairs,
    PairSearch,
    Potential,
    Status,
    Stopping,
    Sums,
)
from gpukm.backends.protocol.device import DeviceOps, TransferOps
from gpukm.backends.protocol.distances import ZERO_ROW, DistanceOps, Measure
from gpukm.backends.protocol.hierarchy import Agglomeration, HierarchyOps, Linkage
from gpukm.backends.protocol.mixture import MixtureOps, Posterior
from gpukm.backends.protocol.neighbors import NeighborIndex, NeighborOps, OnProgress, Queries
from gpukm.backends.protocol.rows import Array, Block, HostArray, Rows, center_dtype
from gpukm.backends.protocol.scores import DistanceSums, Members, PairMetric, ScoreOps, Tile
from gpukm.backends.protocol.search import Groups, GroupSearch, SearchOps
from gpukm.backends.protocol.sketches import Hadamard, SketchOps
from gpukm.backends.protocol.stats import StatsOps

__all__ = [
    "PARTIAL_SUMS",
    "ZERO_ROW",
    "Agglomeration",
    "Array",
    "Assignment",
    "Backend",
    "Block",
    "CentroidOps",
    "Clusters",
    "DeviceOps",
    "DistanceOps",
    "DistanceSums",
    "Drawn",
    "GroupSearch",
    "Groups",
    "Hadamard",
    "HierarchyOps",
    "HostArray",
    "Linkage",
    "Measure",
    "Members",
    "MixtureOps",
    "NeighborIndex",
    "NeighborOps",
    "OnProgress",
    "PairMetric",
    "PairSearch",
    "Pairs",
    "Posterior",
    "Potential",
    "Queries",
    "Rows",
    "ScoreOps",
    "SearchOps",
    "SketchOps",
    "StatsOps",
    "Status",
    "Stopping",
    "Sums",
    "Tile",
    "TransferOps",
    "center_dtype",
]


class Backend(
    DeviceOps,
    TransferOps,
    StatsOps,
    DistanceOps,
    CentroidOps,
    SearchOps,
    NeighborOps,
    HierarchyOps,
    SketchOps,
    MixtureOps,
    ScoreOps,
    Protocol,
):
    """All the operations. A function that needs only one group asks for that."""
