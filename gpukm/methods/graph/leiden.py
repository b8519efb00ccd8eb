"""Leiden's method, and its model, which is here because `select` runs the method again."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from gpukm import checks
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.methods.graph.method import GraphMethod
from gpukm.methods.graph.modularity import Partition, leiden, whole_weights, with_k_communities
from gpukm.methods.option import option
from gpukm.models.graph import GraphClustering, RowGraph
from gpukm.neighbors.adjacency import pieces_of
from gpukm.neighbors.core import OnStage

_MOST_RESOLUTION = 1e100  # far beyond where every node is alone; its products cannot overflow


@dataclass(frozen=True, kw_only=True, eq=False)
class Communities(GraphClustering):
    """What Leiden's method returns. Each cluster is connected in `graph`.

    Attributes:
        resolution: As given to `fit`; with a k, that of the communities before any were merged.
        modularity: That of the clusters, at that resolution.
        n_iterations: As given to `fit`.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "leiden"

    resolution: float
    modularity: float
    n_iterations: int

    def select(
        self,
        k: int | None = None,
        *,
        resolution: float | None = None,
        n_iterations: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """What a fit with this k or resolution and the same seed gives, from the stored graph."""
        if k is None and resolution is None:
            raise TypeError("select needs k or resolution")
        n_iterations = self.n_iterations if n_iterations is None else n_iterations
        return Leiden.select(self, progress, k=k, resolution=resolution, n_iterations=n_iterations)


def _resolution(name: str, value: Any) -> float:
    if (resolution := checks.non_negative(name, value)) > _MOST_RESOLUTION:
        raise ValueError(f"{name} must be at most {_MOST_RESOLUTION:g}, not {value}")
    return resolution


@dataclass(frozen=True, kw_only=True)
class Leiden(GraphMethod):
    """Communities of the nearest-neighbour graph, for embeddings and images; it needs no k."""

    name = "leiden"
    model = Communities

    k: int | None = option("Find exactly so many clusters, by trying resolutions.", default=None)
    resolution: float = option(
        "A higher one gives more and smaller clusters. With k, it is only the first that is tried.",
        default=1.0,
        check=_resolution,
    )
    n_iterations: int = option("The most times that the algorithm improves its result.", default=3)

    def partition(
        self, host: NumpyBackend, graph: RowGraph, on_stage: OnStage
    ) -> tuple[HostArray, dict[str, Any]]:
        links = graph.of_nodes(graph.links)
        whole = whole_weights(links)

        def at_resolution(resolution: float) -> Partition:
            on_progress = partial(on_stage, f"communities at resolution {resolution:.3g}")
            return leiden(host, whole, resolution, self.n_iterations, graph.key, on_progress)

        if self.k is None:
            found = at_resolution(self.resolution)
        else:
            pieces, count = pieces_of(links)
            if count > self.k:
                advice = "link them" if self.metric == "adjacency" else "raise n_neighbors"
                raise ValueError(
                    f"k is {self.k}, but the graph falls into {count:,} pieces with no link "
                    f"between them, and a community is connected: give a k of {count:,} or more, "
                    f"{advice}, or use method 'spectral', which joins pieces"
                )
            if count == self.k:
                found = Partition(pieces, host.aggregate(whole, pieces, count), 0.0)
            else:
                found = with_k_communities(host, at_resolution, self.k, self.resolution or 1.0)
        return found.labels[graph.nodes], {
            "resolution": found.resolution,
            "modularity": found.modularity,
            "n_iterations": self.n_iterations,
        }
