"""The groups of an approximate neighbour search."""

import math

from gpukm.backends.protocol import Block
from gpukm.methods.centroid.groups import even_groups
from gpukm.metrics import OF_PAIRS
from gpukm.neighbors.probes import Probes
from gpukm.neighbors.space import Space

_LEAST_GROUP_ROWS = 512  # with fewer, laying out a query takes longer than searching a group
_TREE_COLUMNS = 8  # up to so many, a k-d tree's exact search is faster
_KEY = 0  # of the groups' random stream, so that the graph depends on the rows alone


def check_probes(probes: int | None, metric: str) -> None:
    if probes is not None and metric in OF_PAIRS:
        raise ValueError(f"probes groups the rows by their columns, so metric cannot be {metric!r}")


def probes_for(space: Space, probes: int | None) -> Probes | None:
    """About √n groups, of which each query searches `probes`; or None for the exact search."""
    n, d = space.rows.shape
    groups = n // max(math.isqrt(n), _LEAST_GROUP_ROWS)
    if probes is None or probes >= groups or d <= _TREE_COLUMNS:
        return None
    return Probes(even_groups(space.backend, Block(space.rows), groups, _KEY), probes)
