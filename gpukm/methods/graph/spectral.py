"""Spectral clustering, and its model, which is here because `select` runs the method again."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy.sparse import csr_array, diags_array

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import key_for
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.methods.graph import assignment, pieces
from gpukm.methods.graph.eigenvectors import block_width, lowest_eigenvectors
from gpukm.methods.graph.method import GraphMethod
from gpukm.methods.option import option
from gpukm.models.graph import GraphClustering, RowGraph
from gpukm.neighbors.adjacency import pieces_of
from gpukm.neighbors.core import OnStage

Assignment = Literal["kmeans", "discretize", "cluster_qr"]

_BLOCKS = 5  # n x width float64 arrays that the eigensolver holds at once


@dataclass(frozen=True, kw_only=True, eq=False)
class SpectralPartition(GraphClustering):
    """What spectral clustering returns. The options are attributes too.

    Attributes:
        n_pieces: How many connected components the graph has, leaving out nodes without a link.
        eigenvalues: Those of the normalised Laplacian whose vectors were used, in rising order.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "spectral"
    _arrays = ("eigenvalues",)

    n_pieces: int
    n_eigenvectors: int | None
    assign_labels: str
    n_init: int
    eigenvalues: Any = field(repr=False)

    def select(
        self,
        k: int,
        *,
        n_eigenvectors: int | None = None,
        assign_labels: Assignment | None = None,
        n_init: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """What a fit with this k and the same seed gives, from the stored graph.

        The other options are by default this model's.
        """
        given = {"n_eigenvectors": n_eigenvectors, "assign_labels": assign_labels, "n_init": n_init}
        options = {name: getattr(self, name) if v is None else v for name, v in given.items()}
        return Spectral.select(self, progress, k=k, **options)

    def _check_stored(self) -> None:
        super()._check_stored()
        if self.assign_labels not in get_args(Assignment):
            raise ValueError(f"its assign_labels cannot be {self.assign_labels!r:.40}")
        values = self.eigenvalues
        if values is None or (values.dtype, values.ndim) != (np.float64, 1):
            raise ValueError("its eigenvalues are not a list of float64")


@dataclass(frozen=True, kw_only=True)
class Spectral(GraphMethod):
    """k clusters of any shape, from the eigenvectors of the nearest-neighbour graph."""

    name = "spectral"
    model = SpectralPartition

    k: int = option("The number of clusters.")
    n_eigenvectors: int | None = option("How many are clustered; by default k.", default=None)
    assign_labels: Assignment = option("How eigenvectors become clusters.", default="kmeans")
    n_init: int = option("How many starts k-means tries on the eigenvectors.", default=10)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.assign_labels != "kmeans" and self.n_eigenvectors not in (None, self.k):
            raise ValueError(
                f"assign_labels {self.assign_labels!r} makes a cluster of each eigenvector, so "
                f"n_eigenvectors must be k, {self.k}, and not {self.n_eigenvectors}"
            )

    def memory(self, shape: DataShape) -> MemoryNeeds:
        needs, width = super().memory(shape), block_width(self.n_eigenvectors or self.k)
        return needs._replace(row_bytes=needs.row_bytes + 8 * _BLOCKS * min(width, shape.n))

    def partition(
        self, host: NumpyBackend, graph: RowGraph, on_stage: OnStage
    ) -> tuple[HostArray, dict[str, Any]]:
        wanted = min(self.n_eigenvectors or self.k, graph.n_nodes)
        links = graph.of_nodes(_without_diagonal(graph.links))
        is_linked = np.diff(links.indptr) > 0
        of_nodes, count = pieces_of(links)
        n_pieces = count - int(np.count_nonzero(~is_linked))
        # A node without a link has no weight in any cut, so it gets no eigenvector of its own,
        # unless there are too few others.
        if np.count_nonzero(is_linked) < max(wanted, self.k):
            links, is_linked = links + diags_array(1.0 * ~is_linked), np.ones_like(is_linked)
        if count - np.count_nonzero(~is_linked) >= self.k:
            labels, values = self._of_pieces(host, graph, of_nodes, n_pieces), np.zeros(self.k)
        else:
            linked = links if is_linked.all() else links[is_linked][:, is_linked]
            embedding, key = np.zeros((len(is_linked), wanted)), key_for(graph.key, "block")
            values, embedding[is_linked] = lowest_eigenvectors(host, linked, wanted, key, on_stage)
            labels, counted = np.zeros(len(graph.nodes), np.int32), is_linked[graph.nodes]
            rows = embedding[graph.nodes[counted]]
            labels[counted] = self._of_embedding(host, graph, rows, on_stage)
        options = {
            name: getattr(self, name) for name in ("n_eigenvectors", "assign_labels", "n_init")
        }
        return labels, options | {"n_pieces": n_pieces, "eigenvalues": values}

    def _of_pieces(
        self, host: NumpyBackend, graph: RowGraph, of_nodes: HostArray, n_pieces: int
    ) -> HostArray:
        of_rows = of_nodes[graph.nodes]
        if of_nodes.max() + 1 == self.k:
            return of_rows
        if graph.rows is not None:
            return pieces.by_gaps(host, graph.rows, self.metric, of_rows, self.k)
        if n_pieces > self.k:
            warnings.warn(
                f"the graph falls into {n_pieces:,} pieces with no link between them, and k is "
                f"{self.k}, so they are grouped by their sizes alone",
                RuntimeWarning,
                stacklevel=6,  # the caller of gpukm.fit
            )
        return pieces.by_size(of_rows, self.k)

    def _of_embedding(
        self, host: NumpyBackend, graph: RowGraph, embedding: HostArray, on_stage: OnStage
    ) -> HostArray:
        if self.assign_labels == "cluster_qr":
            return assignment.by_pivoted_qr(host, embedding)
        if self.assign_labels == "discretize":
            return assignment.by_rotation(host, embedding)
        return assignment.by_kmeans(host, embedding, self.k, self.n_init, graph.key, on_stage)


def _without_diagonal(links: csr_array) -> csr_array:
    """A kernel's diagonal of ones would cut an outlier off from its weak links."""
    return links - diags_array(diagonal) if (diagonal := links.diagonal()).any() else links
