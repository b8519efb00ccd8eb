"""The few centres nearest each row, and the few rows nearest each centre."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows
from gpukm.backends.spans import spans
from gpukm.data.inputs import on_host
from gpukm.data.local import LocalData
from gpukm.data.sample import host_weights
from gpukm.data.session import Session
from gpukm.data.stats import checked_extent
from gpukm.models.labelling import Labeller, check_room_for

_TILE_BYTES = 1 << 25  # of the rows, or the distances, that are ranked for exemplars at a time


def centers(labeller: Labeller, session: Session, count: int) -> tuple[Any, Any]:
    count = _checked_count(count, len(labeller.centers), "centres")
    data = labeller.load(session, row_bytes=20 * count)
    likes = np.zeros((0, count), data.center_dtype), np.zeros((0, count), np.int32)
    both = np.zeros((0, count), [("distance", data.center_dtype), ("index", np.int32)])
    check_room_for(data, both, "ask for fewer centres, or for fewer rows at a time")
    work = partial(_nearest, labeller, count)
    distances, indices = data.map_rows_to_several(work, labeller.centers_for(data), likes=likes)
    return session.output_rows(distances, likes[0]), session.output_rows(indices, likes[1])


def distance_to_center(labeller: Labeller, session: Session, labels: Any, least_label: int) -> Any:
    """`least_label` is -1 if the model drops rows. That label's distance is NaN."""
    if labels is None:
        return centers(labeller, session, 1)[0][:, 0]
    labels, n, k = on_host(labels, "labels"), session.source.shape[0], len(labeller.centers)
    if labels.shape != (n,) or labels.dtype.kind not in "iu":
        raise ValueError(f"labels must be {n} integers, not {labels.dtype} of shape {labels.shape}")
    if (outside := (labels < least_label) | (labels >= k)).any():
        raise ValueError(f"labels has {labels[outside.argmax()]}, and there are {k} centres")
    data = labeller.load(session, row_bytes=20)
    like, work = np.zeros(0, data.center_dtype), partial(_own, labeller, labels.astype(np.int32))
    return session.output_rows(data.map_rows(work, labeller.centers_for(data), like=like), like)


def exemplars(labeller: Labeller, session: Session, count: int) -> Any:
    count = _checked_count(count, session.source.shape[0], f"rows of {session.source.name}")
    data = labeller.load(session)
    work, merge = partial(_exemplars, labeller, count), partial(_merged, count)
    rows = data.reduce_blocks(work, merge, labeller.centers_for(data)).rows
    return session.output(rows if session.dropped is None else session.dropped.among_all(rows))


def _checked_count(count: Any, most: int, of_what: str) -> int:
    if (number := checks.whole_number("count", count)) > most:
        raise ValueError(f"count = {number} is more than the {most} {of_what}")
    return number


def _nearest(
    labeller: Labeller, count: int, local: LocalData, block: Block, centers: Array
) -> tuple[Array, Array]:
    backend, measure, zero = local.backend, labeller.distance_measure, labeller.zero_centers
    if labeller.precomputed is not None:
        return _least(labeller.block_distances(local, block, centers), count)
    checked_extent(local, block)
    if not len(zero):
        near, order = backend.k_nearest(block.rows, centers, count, measure, dtype=centers.dtype)
        return labeller.reported(backend, near), order
    # A cosine centre of zeros is at distance 1 from every row, and first for a row of zeros.
    indices = np.tile(zero[:count], (len(block), 1))
    distances, keys = np.ones(indices.shape), np.ones(indices.shape)
    keys[host_weights(backend, block) == 0] = 0
    if len(others := np.delete(np.arange(len(centers)), zero)):
        found = backend.k_nearest(
            block.rows, backend.take(centers, others), min(count, len(others)), measure
        )
        near, places = map(backend.to_host, found)
        distances, keys = np.hstack([near, distances]), np.hstack([near, keys])
        indices = np.hstack([others[places], indices])
    order = _least(keys, count)[1]
    return (
        np.take_along_axis(distances, order, axis=1).astype(centers.dtype),
        np.take_along_axis(indices, order, axis=1).astype(np.int32),
    )


def _least(table: HostArray, count: int) -> tuple[HostArray, HostArray]:
    """Each row's smallest values and their columns; ties go to the lowest column."""
    order = np.argsort(table, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(table, order, axis=1), order.astype(np.int32)


def _own(
    labeller: Labeller, labels: HostArray, local: LocalData, block: Block, centers: Array
) -> HostArray:
    backend, own = local.backend, labels[block.span].clip(min=0)
    if labeller.precomputed is not None:
        return labeller.block_distances(local, block, centers)[np.arange(len(own)), own]
    checked_extent(local, block)
    costs = backend.costs(block.rows, centers, backend.to_device(own), labeller.distance_measure)
    distances = backend.to_host(labeller.reported(backend, costs)).astype(centers.dtype)
    if labeller.measure == Measure.COSINE:
        distances[(host_weights(backend, block) == 0) | np.isin(own, labeller.zero_centers)] = 1
    distances[labels[block.span] < 0] = np.nan
    return distances


class _Nearest(NamedTuple):
    """For each centre, its nearest rows so far, in order: [centre, rank]."""

    keys: HostArray
    rows: HostArray


def _merged(count: int, one: _Nearest, other: _Nearest) -> _Nearest:
    keys, rows = (np.hstack(pair) for pair in zip(one, other, strict=True))
    order = np.lexsort((rows, keys))[:, :count]
    return _Nearest(*(np.take_along_axis(each, order, axis=1) for each in (keys, rows)))


def _exemplars(
    labeller: Labeller, count: int, local: LocalData, block: Block, centers: Array
) -> _Nearest:
    backend, (k, d) = local.backend, centers.shape
    checked_extent(local, block)
    measure = Measure.MANHATTAN if labeller.measure == Measure.MANHATTAN else Measure.SQUARED
    # Under cosine a zero row counts as orthogonal: its squared distance must be 2, and not 1.
    extra = (host_weights(backend, block) == 0).astype(np.float64)
    best = _Nearest(np.zeros((k, 0)), np.zeros((k, 0), np.int64))
    row_bytes = 16 * (k if local.sparse else d) + 256
    for span in spans(len(block), max(min(_TILE_BYTES, backend.budget // 8) // row_bytes, 64)):
        rows, own = block.rows[span], min(count, span.stop - span.start)
        if labeller.precomputed is not None:
            keys, places = _least(backend.to_host(rows)[:, labeller.precomputed].T, own)
        else:
            rank = _among_sparse if local.sparse else _among_dense
            keys, places = rank(backend, rows, centers, own, measure, extra[span])
        best = _merged(count, best, _Nearest(keys, places + np.int64(block.start + span.start)))
    return best


def _among_dense(
    backend: Backend, rows: Array, centers: Array, count: int, measure: Measure, extra: HostArray
) -> tuple[HostArray, HostArray]:
    """The reference distance is symmetric, so this searches with rows and centres swapped."""
    rows, prices = backend.to_device(rows, centers.dtype), backend.to_device(extra)
    found = backend.k_nearest(centers, rows, count, measure, prices if extra.any() else None)
    distances, places = map(backend.to_host, found)
    return distances + extra[places], places


def _among_sparse(
    backend: Backend, rows: Rows, centers: Array, count: int, measure: Measure, extra: HostArray
) -> tuple[HostArray, HostArray]:
    """Screens by float32 distances, and ranks the few pairs left by the reference distance."""
    rough = backend.to_host(backend.distances(rows, centers, measure, np.float32)).T
    nonzero = np.where(extra > 0, np.inf, rough)
    limit = np.partition(nonzero, count - 1, axis=1)[:, count - 1 : count]
    # Rows of zeros are all alike, so only the first few can rank.
    center, row = np.nonzero(np.where(extra > 0, extra.cumsum() <= count, rough <= limit))
    keys = np.full(rough.shape, np.inf)
    for span in spans(len(row), len(extra)):
        labels = backend.to_device(center[span], np.int32)
        costs = backend.costs(backend.select(rows, row[span]), centers, labels, measure)
        keys[center[span], row[span]] = backend.to_host(costs) + extra[row[span]]
    return _least(keys, count)
