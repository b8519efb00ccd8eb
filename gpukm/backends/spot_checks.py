"""Checks of a GPU's results on the host, as the kernels may be new to the user's GPU and driver.

Each kind of result is checked once in a process for each GPU and kind of rows, on a small sample.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends import host_beside, nvml
from gpukm.backends.faults import FAULTS, WrongResult
from gpukm.backends.fixed_point import LIMB_BITS, FixedPointFormat
from gpukm.backends.protocol import (
    Array,
    Block,
    HostArray,
    Linkage,
    Measure,
    Members,
    PairMetric,
    Rows,
    Stopping,
    Sums,
    Tile,
    center_dtype,
)
from gpukm.backends.spans import spans

_ROWS = 32  # that are compared with all the centres
_QUERIES = 4  # that are compared with all the rows
_MOST_VALUES = 1 << 22  # copied to the host at a time
_CLOSE = 1e-7  # the relative difference between two formulas for the same distance
checked: set[tuple[Any, ...]] = set()


def _key(gpu: Any, what: str, rows: Rows) -> tuple[Any, ...]:
    """Rows that differ in these get different variants of the kernels."""
    return gpu.name, what, type(rows), rows.dtype, rows.shape[1] > 8


def is_due(gpu: Any, what: str, rows: Rows) -> bool:
    """True until that check has passed on such rows."""
    return _key(gpu, what, rows) not in checked


def _require(gpu: Any, what: str, rows: Rows, agrees: Any) -> None:
    if not agrees:
        FAULTS[gpu.name] = (
            f"{gpu.name} computed wrong {what} for {rows.shape[0]:,} x {rows.shape[1]:,} "
            f"{rows.dtype} values, so this process no longer uses it (driver: {nvml.driver()}). "
            "Use backend='numpy', with X on the host. Please report this message, with the output "
            "of `gpukm doctor`"
        )
        raise WrongResult(FAULTS[gpu.name])
    checked.add(_key(gpu, what, rows))


def _by(what: str, measure: Measure) -> str:
    """Each reference distance has its own variants of the kernels, and so its own check."""
    return what if measure.adds_squares else f"{what} by {measure.name.title()} distance"


def _spread(count: int, most: int) -> HostArray:
    """Evenly spaced indices. They include the last, as a partial tile is the likeliest fault."""
    return np.unique(np.linspace(0, count - 1, most).astype(np.int64))


def _fetched(gpu: Any, values: Array | None, chosen: HostArray) -> Any:
    return None if values is None else gpu.to_host(values)[chosen]


def by_row(
    gpu: Any, what: str, rows: Rows, found: Array, twin: Callable[[Any, Rows, HostArray], Array]
) -> None:
    """`twin(host, some rows, their indices)` must give those entries of `found`."""
    if is_due(gpu, what, rows):
        chosen = _spread(rows.shape[0], _ROWS)
        with host_beside(gpu) as host:
            expected = twin(host, gpu.to_host(gpu.select(rows, chosen)), chosen)
        _require(
            gpu, what, rows, np.array_equal(_fetched(gpu, found, chosen), expected, equal_nan=True)
        )


def labels(gpu: Any, what: str, rows: Rows, centers: Array, found: Array, measure: Measure) -> None:
    def twin(host: Any, sample: Rows, _: HostArray) -> Array:
        every = gpu.to_host(found)  # a sample would miss a few rows that got no label
        if every.min() < 0 or every.max() >= len(centers):
            _require(gpu, what, rows, False)
        return host.nearest(sample, gpu.to_host(centers), measure)

    by_row(gpu, _by(what, measure), rows, found, twin)


def cluster_sum(gpu: Any, block: Block, labels: Array, sums: Sums, before: Array) -> None:
    """`sums` were `before` until the block's rows were added. Checks the smallest cluster's."""
    labels = gpu.to_host(labels)
    if labels.min() < 0:
        _require(gpu, "labels", block.rows, False)
    sizes = np.bincount(labels)
    members = np.flatnonzero(labels == (cluster := np.where(sizes, sizes, np.inf).argmin()))
    size = max(_MOST_VALUES * len(block) // max(block.rows.size, 1), 1)
    expected = Sums(gpu.to_host(before[:, cluster : cluster + 1]), sums.sum_format)
    weights = _fetched(gpu, block.weights, members)
    with host_beside(gpu) as host:
        for span in spans(len(members), size):
            rows = gpu.to_host(gpu.select(block.rows, members[span]))
            own = Block(rows, None if weights is None else weights[span])
            host.add_rows(own, np.zeros(len(own), np.int32), expected)
    found = gpu.to_host(sums.limbs[:, cluster : cluster + 1])
    difference = 0  # of their values, as the same sum can be split among the limbs in several ways
    for limb in (found - expected.limbs).astype(object):
        difference = (difference << LIMB_BITS) + limb
    _require(gpu, "sums", block.rows, not np.any(difference))


def center(
    gpu: Any, centers: Array, limbs: Array, sum_format: FixedPointFormat, spherical: bool
) -> None:
    """The last centre must be the mean of its sums, or where it was if they give none."""
    found = gpu.to_host(centers[-1:])
    with host_beside(gpu) as host:
        twin = host.clusters(found, sum_format, Stopping(1, 0.0), spherical)
        twin.sums.limbs[...] = gpu.to_host(limbs[:, -1:])
        twin.recenter()
    _require(gpu, "centres", centers, np.array_equal(twin.centers, found))


@contextmanager
def distance_sums(
    gpu: Any, what: str, tile: Tile, points: Tile, metric: PairMetric, dropped_bits: int
) -> Iterator[None]:
    """Around the launch that adds the tile's distances to the points' totals."""
    if not is_due(gpu, what, points.rows):
        yield
        return
    chosen = _spread(points.rows.shape[0], _ROWS)
    expected = np.ascontiguousarray(gpu.to_host(points.totals)[:, chosen])
    yield
    own = Tile(gpu.to_host(tile.rows), Members(*map(gpu.to_host, tile.members or ())))
    with host_beside(gpu) as host:
        sample = Tile(gpu.to_host(gpu.select(points.rows, chosen)), None, expected)
        host.distance_sums(own.rows, metric, dropped_bits).add(own, sample)
    _require(
        gpu, what, points.rows, np.array_equal(gpu.to_host(points.totals)[:, chosen], expected)
    )


def _distances(gpu: Any, rows: Rows, queries: HostArray, measure: Measure) -> HostArray:
    """[query, row], for a few dense queries on the host."""
    n, dense = rows.shape[0], queries.astype(center_dtype(rows.dtype))
    table = np.empty((len(queries), n))
    with host_beside(gpu) as host:
        for span in spans(n, max(min(_MOST_VALUES, gpu.budget // 64) * n // max(rows.size, 1), 1)):
            table[:, span] = host.distances(gpu.to_host(rows[span]), dense, measure, np.float64).T
    return table


def _own_distances(gpu: Any, rows: Rows, chosen: HostArray, measure: Measure) -> HostArray:
    return _distances(gpu, rows, gpu.to_host(gpu.take(rows, chosen)), measure)


def core_distances(
    gpu: Any, rows: Rows, measure: Measure, queries: HostArray, found: HostArray
) -> None:
    """`found` is [query, rank]: the distances from the rows `queries` to their nearest."""
    if len(queries) and is_due(gpu, what := _by("core distances", measure), rows):
        chosen, count = _spread(len(queries), _QUERIES), found.shape[1]
        table = _own_distances(gpu, rows, queries[chosen], measure)
        expected = np.sort(np.partition(table, count - 1)[:, :count])
        _require(gpu, what, rows, np.allclose(found[chosen], expected, _CLOSE, 0))


def neighbor_counts(
    gpu: Any, rows: Rows, measure: Measure, found: HostArray, question: tuple[float, Any, int]
) -> None:
    """`question` has the arguments of `NeighborIndex.weight_within`."""
    if is_due(gpu, what := _by("counts of neighbours", measure), rows):
        (limit, weights, enough), chosen = question, _spread(len(found), _QUERIES)
        table = _own_distances(gpu, rows, chosen, measure)
        within = (table <= limit * factor for factor in (1 - _CLOSE, 1 + _CLOSE))
        total = partial(np.sum, axis=1, dtype=np.float64)
        least, most = (total(each * (1 if weights is None else weights)) for each in within)
        agrees = (np.minimum(least, enough) <= found[chosen]) & (found[chosen] <= most)
        _require(gpu, what, rows, agrees.all())


def merges(
    gpu: Any,
    clusters: Any,
    rows: Array,
    members: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    measure: Measure,
) -> None:
    """Before any merge, the least costs of a few clusters follow from their rows' distances."""
    what = _by(f"merge costs ({type(clusters).__name__})", measure)
    if len(sizes) > 1 and is_due(gpu, what, rows):
        chosen = _spread(len(sizes), _QUERIES).astype(np.int32)
        halves = measure == Measure.COSINE  # unlike `distances`, with no rule for a row of zeros
        table = _own_distances(gpu, rows, members[chosen], Measure.SQUARED if halves else measure)
        costs = table[:, members] / (1 + halves)
        if linkage == Linkage.WARD:
            costs *= 2 / (1 / sizes[chosen, None] + 1 / sizes)
        costs[np.arange(len(chosen)), chosen] = np.inf
        found, nearest = clusters.nearest(chosen)
        named = costs[np.arange(len(chosen)), nearest.clip(0, len(sizes) - 1)]
        _require(gpu, what, rows, np.allclose([found, named], costs.min(axis=1), _CLOSE, 1e-290))
