"""Symmetric weights between rows: from their nearest neighbours, or as the user gives them."""

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.protocol import HostArray, Rows
from gpukm.data.stats import LARGEST_VALUE
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.spanning_tree import numbered_by_first_row


def neighbor_links(
    distances: HostArray, neighbors: HostArray, zero_rows: HostArray
) -> tuple[csr_array, HostArray]:
    """The graph of what `nearest_others` found, and each row's number among the distinct rows.

    A link weighs 2 if each of its rows is among the other's nearest, and otherwise 1. Under the
    cosine metric `zero_rows` are near to nothing, so they are treated as copies of one row.
    """
    every = np.arange(len(neighbors), dtype=np.int32)
    firsts = np.where(distances[:, 0] == 0, np.minimum(neighbors[:, 0], every), every)
    firsts[zero_rows], neighbors[zero_rows[1:]] = zero_rows[:1], zero_rows[:1, None]
    while not np.array_equal(firsts, earlier := firsts[firsts]):  # given distances may chain
        firsts = earlier
    is_link = neighbors >= 0
    directed = _from_table(np.ones(np.count_nonzero(is_link)), neighbors[is_link], is_link)
    directed.sum_duplicates()
    return directed + directed.T, numbered_by_first_row(firsts)[0]


def with_copies(neighbors: HostArray, distinct: Distinct, most: int) -> tuple[HostArray, HostArray]:
    """What `neighbor_links` takes, from the neighbours of the distinct rows alone.

    A copy has those of its first row. It also lists that row once for each of its other copies, up
    to `most` times, so that many copies hold together.
    """
    firsts = distinct.rows[distinct.inverse].astype(np.int32)
    times = np.minimum(distinct.counts - 1, most)[distinct.inverse]
    times[distinct.rows] = 0
    own = np.where(np.arange(max(times.max(), 1)) < times[:, None], firsts[:, None], -1)
    others = np.where(neighbors < 0, -1, distinct.rows[neighbors]).astype(np.int32)
    return np.where(times > 0, 0, np.inf)[:, None], np.hstack([own, others[distinct.inverse]])


def given_links(weights: Rows) -> csr_array:
    """A copy of a square matrix on the host, as the mean of itself and its transpose."""
    check_weights(weights.data if issparse(weights) else weights)
    if issparse(weights):
        directed = csr_array(weights, dtype=np.float64)
        links = directed + directed.T
    else:  # SciPy's own conversion takes several times as long, and as much memory
        sums = np.add(weights, weights.T, dtype=np.float64)
        is_link, columns = (
            sums > 0,
            np.broadcast_to(np.arange(len(sums), dtype=np.int32), sums.shape),
        )
        links = _from_table(sums[is_link], columns[is_link], is_link)
    links.data /= 2
    links.eliminate_zeros()
    return links


def _from_table(weights: HostArray, neighbors: HostArray, is_link: HostArray) -> csr_array:
    """`is_link` has a row for each node, and the others are the values at its true entries."""
    offsets, n = np.append(0, np.cumsum(is_link.sum(axis=1))), len(is_link)
    offsets = offsets.astype(np.int32 if offsets[-1] < 2**31 else np.int64)
    return csr_array((weights, neighbors, offsets), (n, n))


def check_weights(weights: HostArray) -> None:
    if (least := float(weights.min(initial=0))) < 0:
        raise ValueError(f"Negative values in data: the graph has a link of weight {least:g}")
    if not (most := float(weights.max(initial=0))) <= LARGEST_VALUE:
        raise ValueError(f"the graph has a link of weight {most:g}")


def pieces_of(links: csr_array) -> tuple[HostArray, int]:
    """Each node's connected component, numbered in the order of their first nodes; and how many."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    # The graph is symmetric, so its strong components are the same, and need no transpose.
    count, pieces = connected_components(links, connection="strong")
    return numbered_by_first_row(pieces)[0], count
