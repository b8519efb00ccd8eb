"""Merging only clusters that a graph links, as scikit-learn does with `connectivity`."""

import warnings
from functools import partial

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Linkage, OnProgress
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.methods.hierarchy.connectivity import Links
from gpukm.methods.hierarchy.distances import link_distances, values_at_once
from gpukm.methods.hierarchy.memory import check_links
from gpukm.neighbors.core import DistinctIndex, OnStage, queries_at_once
from gpukm.neighbors.space import ORTHOGONAL, Space


def merges_along(
    host: NumpyBackend, space: Space, links: Links, linkage: str, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    """Each merge as a link between its clusters, in order; and its cost. The graph is connected."""
    rule, ends = None if linkage == "single" else Linkage[linkage.upper()], links.ends
    if rule is not None and rule.compares_means:
        values = space.backend.to_host(space.rows).astype(np.float64, copy=False)
    else:
        values = link_distances(space, ends, partial(on_stage, "distances"))
    if rule is None:
        host.sort_edges(ends := ends.copy(), values)
        chosen = host.spanning_links(links.n, ends)
        return ends[chosen], values[chosen]
    made, costs = host.linked_merges(links.n, ends, values, rule, partial(on_stage, "merging"))
    return ends[made], costs


def completed(data: Dataset, space: Space, links: Links, on_stage: OnStage) -> tuple[Links, int]:
    """The graph, with a link added for each two of its connected components; and their count."""
    components, count = links.components()
    if count > 1 and issparse(space.rows):
        raise ValueError(
            f"connectivity falls into {count:,} connected components, and to join those takes the "
            "distances between them: pass dense ones, or cluster each component on its own"
        )
    check_links(data, len(links.ends), count)
    if count == 1:
        return links, count
    warnings.warn(
        f"connectivity falls into {count:,} connected components. So that the tree can be "
        "completed, each two of them get a link between their nearest rows",
        UserWarning,  # as in scikit-learn
        stacklevel=5,  # the caller of gpukm.fit
    )
    added = _nearest_pairs(space, components, partial(on_stage, "joining components"))
    return Links.between(links.n, *np.vstack([links.ends, *added]).T), count


def _nearest_pairs(space: Space, components: HostArray, on_progress: OnProgress) -> list[HostArray]:
    """The nearest two rows of each two components. The smaller component searches the larger.

    As in scikit-learn, a tie goes to the lowest row of the later component, and then of the other.
    """
    sizes = np.bincount(components)
    rows = np.lexsort((components, -sizes[components]))
    firsts, pairs = np.flatnonzero(np.diff(components[rows], prepend=-1)), []
    for index, start in enumerate(firsts[1:]):
        targets, queries = rows[firsts[index] : start], rows[start:]
        distances, nearest = _nearest_among(space, queries, targets)
        starts, own = firsts[index + 1 :] - start, components[queries]
        least = np.repeat(np.minimum.reduceat(distances, starts), sizes[own[starts]])
        tied = np.flatnonzero(distances == least)
        later = np.where(own > components[targets[0]], queries, nearest)[tied]
        tied = tied[np.lexsort((later, own[tied]))]
        chosen = tied[np.diff(own[tied], prepend=-1) != 0]
        pairs.append(np.stack([queries[chosen], nearest[chosen]], axis=1, dtype=np.int32))
        on_progress(1 - (1 - start / len(rows)) ** 2)
    return pairs


def _nearest_among(
    space: Space, queries: HostArray, targets: HostArray
) -> tuple[HostArray, HostArray]:
    """Each query's reference distance to the nearest of the ascending `targets`, and that row."""
    distances, places = np.empty(len(queries)), np.empty(len(queries), np.intp)
    if space.metric == "precomputed":
        for span in spans(len(queries), 1 + values_at_once(space) // len(targets)):
            asking = queries[span, None]
            block = space.rows[np.minimum(asking, targets), np.maximum(asking, targets)]
            distances[span], places[span] = block.min(axis=1), block.argmin(axis=1)
        return distances, targets[places]
    backend, search = space.backend, DistinctIndex(space.subset(targets))
    most = min(queries_at_once(1, backend.budget), 1 + values_at_once(space) // space.rows.shape[1])
    for span in spans(len(queries), most):
        found, nearest = search.index.nearest(backend.select(space.rows, queries[span]), 1)
        distances[span], places[span] = found[:, 0], search.distinct.rows[nearest[:, 0]]
    is_zero = np.isin(queries, space.zero_rows)
    distances[is_zero], places[is_zero] = ORTHOGONAL, 0
    return distances, targets[places]
