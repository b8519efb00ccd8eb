"""Distances that the host merges by: those of all the pairs of rows, or of a graph's links."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray, Measure, OnProgress, center_dtype
from gpukm.backends.spans import spans
from gpukm.data.stats import LARGEST_VALUE
from gpukm.methods.hierarchy.connectivity import pair_keys
from gpukm.metrics import METRICS
from gpukm.neighbors.space import ORTHOGONAL, Space, reported

_BLOCK_VALUES = 1 << 21


def values_at_once(space: Space) -> int:
    return min(_BLOCK_VALUES, space.backend.budget // 256)


def condensed_distances(space: Space, on_progress: OnProgress, squared: bool = False) -> HostArray:
    """As `pdist` orders them, of dense rows. `squared` is for Euclidean distances and chords."""
    m, backend, rows = len(space), space.backend, space.rows
    table, done = np.empty(m * (m - 1) // 2), 0
    is_zero = np.isin(np.arange(m), space.zero_rows)
    if space.metric != "precomputed":
        rows = backend.to_device(rows, center_dtype(rows.dtype))
    for span in spans(m - 1, min(1 + values_at_once(space) // m, 16 + m // 16)):
        later = slice(span.start + 1, m)
        if space.metric == "precomputed":
            block = np.maximum(rows[span, later], 0, dtype=np.float64)
            block = np.square(block) if squared else block
        else:
            block = backend.distances(rows[span], rows[later], _reference(space), np.float64)
            block = backend.to_host(block)
            block[np.ix_(is_zero[span], is_zero[later])] = ORTHOGONAL
            block = block if squared else reported(block, space.metric)
        for place, row in enumerate(block):
            start, done = done, done + len(row) - place
            table[start:done] = row[place:]
        on_progress(done / len(table))
    return table


def link_distances(space: Space, ends: HostArray, on_progress: OnProgress) -> HostArray:
    """Of `Links.ends`. The rows are dense, unless they are precomputed distances."""
    backend, rows = space.backend, space.rows
    if space.metric == "precomputed":
        given = _stored_distances(rows, ends) if issparse(rows) else rows[ends[:, 0], ends[:, 1]]
        return np.maximum(given, 0, dtype=np.float64)
    references = np.empty(len(ends))
    for span in spans(len(ends), 1 + values_at_once(space) // rows.shape[1]):
        lower, higher = (backend.select(rows, each) for each in ends[span].T.copy())
        own = backend.to_device(np.arange(span.stop - span.start, dtype=np.int32))
        higher = backend.to_device(higher, center_dtype(rows.dtype))
        references[span] = backend.to_host(backend.costs(lower, higher, own, _reference(space)))
        on_progress(span.stop / len(ends))
    if len(space.zero_rows):
        references[np.isin(ends, space.zero_rows).all(axis=1)] = ORTHOGONAL
    return reported(references, space.metric)


def _reference(space: Space) -> Measure:
    return METRICS[space.metric].reference


def _stored_distances(table: Any, ends: HostArray) -> HostArray:
    """The lesser of each link's two entries. SciPy's indexing would give 0 for a missing one."""
    entries, keys = table.tocoo(), np.append(pair_keys(*ends.T), [np.iinfo(np.int64).max])
    stored = pair_keys(*entries.coords)
    places, distances = keys.searchsorted(stored), np.full(len(ends), np.inf)
    is_link = keys[places] == stored
    np.minimum.at(distances, places[is_link], entries.data[is_link].astype(np.float64))
    if len(missing := ends[distances == np.inf]):
        raise ValueError(
            f"connectivity links rows {missing[0, 0]} and {missing[0, 1]}, but the sparse "
            "distances have none stored between them"
        )
    return distances


def distances_by_scipy(rows: HostArray, metric: Any) -> HostArray:
    """n x n, under a metric that only `pdist` has."""
    from scipy.spatial.distance import pdist, squareform  # slow to import

    table = np.asarray(squareform(pdist(rows.astype(np.float64, copy=False), metric)))
    if not 0 <= table.max() <= LARGEST_VALUE:  # a NaN is its maximum
        one, other = np.unravel_index(table.argmax(), table.shape)
        raise ValueError(
            f"under the metric {metric!r}, the distance between rows {one} and {other} is "
            f"{table[one, other]:g}; it must be finite, and at most {LARGEST_VALUE:g}"
        )
    return table


def is_upper_triangle(table: HostArray) -> bool:
    """Whether distances are given above the diagonal alone, which is all scikit-learn reads."""
    return not any(row[:number].any() for number, row in enumerate(table))
