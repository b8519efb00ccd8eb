"""What the models of clusters on a graph share: the graph, and the rule for new rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.numpy.graphs.graph import sums_by
from gpukm.backends.protocol import Backend, HostArray, NeighborIndex, Rows
from gpukm.models.fitted_rows import RowLabeller, RowsModel
from gpukm.neighbors.adjacency import check_weights
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import Space, reported


class RowGraph(NamedTuple):
    """All that is needed to cluster a fit's rows again. Dropped rows are not among them."""

    links: csr_array  # n x n symmetric float64 weights
    nodes: HostArray  # int32: each row's number among the distinct rows
    rows: Rows | None  # on the host; None if X was a table of pairs
    key: int  # of the random streams

    @property
    def n_nodes(self) -> int:
        return int(self.nodes.max()) + 1

    def of_nodes(self, links: csr_array) -> csr_array:
        """`links` with each set of equal rows as one node, so that no cluster parts them."""
        if (count := self.n_nodes) == len(self.nodes):
            return links
        entries = links.tocoo()  # the weights are small whole numbers, so their sums are exact
        return csr_array((entries.data, tuple(self.nodes[e] for e in entries.coords)), (count,) * 2)


@dataclass(frozen=True)
class _ByNeighbors(RowLabeller):
    n_neighbors: int

    @property
    def ranks(self) -> int:
        return self.n_neighbors

    def of_queries(self, index: NeighborIndex, queries: Rows, distinct: Distinct) -> HostArray:
        references, rows = index.nearest(queries, min(self.ranks, len(distinct.rows)))
        distances = references if self.rows is None else reported(references, self.metric)
        # Relative to the nearest, which has the whole vote if it is at distance 0.
        with np.errstate(all="ignore"):
            votes = np.nan_to_num(distances[:, :1] / distances)
        votes[:, 0], votes[rows < 0] = 1, 0
        voters = np.repeat(np.arange(len(rows)), rows.shape[1])
        return _heaviest(voters, self.labels[distinct.rows[rows.ravel()]], votes.ravel(), len(rows))


@dataclass(frozen=True)
class _ByLinks(RowLabeller):
    def _label_rows(
        self,
        backend: Backend,
        rows: Rows,
        space: Space | None,
        index: NeighborIndex,
        distinct: Distinct,
    ) -> HostArray:
        links = csr_array(backend.to_host(rows).astype(np.float64)).tocoo()
        check_weights(links.data)
        return _heaviest(links.row, self.labels[links.col], links.data, links.shape[0])


def _heaviest(rows: HostArray, labels: HostArray, weights: HostArray, n: int) -> HostArray:
    """For each of n rows, the label of greatest total weight, the lowest on a tie; -1 for none."""
    k, heaviest = int(labels.max(initial=0)) + 1, np.full(n, -1, np.int32)
    pairs, inverse = np.unique(rows.astype(np.int64) * k + labels, return_inverse=True)
    totals = sums_by(inverse, weights, len(pairs))
    ranked = np.lexsort((-totals, pairs // k))
    ranked = pairs[ranked[totals[ranked] > 0]]
    found, firsts = np.unique(ranked // k, return_index=True)
    heaviest[found] = ranked[firsts] % k
    return heaviest


@dataclass(frozen=True, kw_only=True, eq=False)
class GraphClustering(RowsModel):
    """What a method on a graph returns: `Communities` or a `SpectralPartition`.

    Clusters are numbered in the order of their first rows, and equal rows share one.

    A new row's `n_neighbors` nearest distinct fitted rows vote for their clusters, each with the
    inverse of its distance. So a fitted row gets its own label. Under `metric="adjacency"` a new
    row holds its weights to the fitted nodes, and those are the votes; without any, it gets -1.

    Attributes:
        labels: Each row's cluster, as int32; -1 for a dropped row.
        n_clusters: How many clusters there are.
        n_neighbors: How many nearest rows each row was linked to; None for a given graph.
    """

    __module__ = "gpukm"  # pickles name the public path
    _private_arrays = (*RowsModel._private_arrays, "_links", "_nodes", "_key", "_kept_labels")

    n_neighbors: int | None
    _links: Any = field(repr=False)
    _nodes: HostArray = field(repr=False)
    _key: HostArray = field(repr=False)  # one uint64
    _kept_labels: HostArray = field(repr=False)  # of the rows that were not dropped

    @property
    def graph(self) -> csr_array:
        """A copy of the symmetric weights that were clustered, without any dropped rows."""
        return self._links.copy()

    @property
    def _row_graph(self) -> RowGraph:
        return RowGraph(self._links, self._nodes, self._rows, int(self._key[0]))

    @property
    def _n_kept(self) -> int:
        return len(self._kept_labels)

    def _labeller(self) -> RowLabeller:
        if self.n_neighbors is None:
            return _ByLinks(None, self._kept_labels, self.metric)
        return _ByNeighbors(self._rows, self._kept_labels, self.metric, self.n_neighbors)

    def _check_stored(self) -> None:
        super()._check_stored()
        n, links, key = np.size(self._kept_labels), self._links, self._key
        if _count_of("labels", self._kept_labels, n) != self.n_clusters:
            raise ValueError(f"its n_clusters cannot be {self.n_clusters}")
        _count_of("nodes", self._nodes, n)
        self._check_stored_rows(n)
        if not issparse(links) or (links.shape, links.dtype) != ((n, n), np.float64):
            raise ValueError(f"its graph is not {n:,} x {n:,} float64 weights")
        check_weights(links.data)
        if not links.data.all() or (links != links.T).nnz:
            raise ValueError("its graph is not symmetric, or has links of no weight")
        if key is None or key.dtype != np.uint64 or key.shape != (1,):
            raise ValueError("its key is not one uint64")
        if (self.n_neighbors is None) != (self.metric == "adjacency") or self.n_neighbors == 0:
            raise ValueError(f"its n_neighbors cannot be {self.n_neighbors}")
        labels = self._of_all_rows(self._kept_labels)
        if self.labels is not None and not np.array_equal(self.labels, labels):
            raise ValueError("its labels are not those of its nodes")


def _count_of(name: str, numbers: HostArray | None, n: int) -> int:
    """How many different numbers a stored array has. They must be 0, 1 and so on."""
    if numbers is None or not n or numbers.dtype != np.int32 or numbers.shape != (n,):
        raise ValueError(f"its {name} are not one int32 for each row")
    if not np.array_equal(present := np.unique(numbers), np.arange(len(present))):
        raise ValueError(f"its {name} are not numbered from 0")
    return len(present)
