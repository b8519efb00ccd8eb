"""A model for each k: from a fit of its own, or all from one tree or one graph."""

import warnings
from dataclasses import replace
from typing import Any

from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.graph.leiden import Communities
from gpukm.methods.graph.method import GraphMethod
from gpukm.methods.hierarchy.method import Agglomerative
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.models.hierarchy import Hierarchy
from gpukm.neighbors.adjacency import pieces_of
from gpukm.run import Run

FittedForEachK = CentroidMethod | GaussianMixture
WithK = FittedForEachK | Agglomerative | GraphMethod


def fits_of(methods: dict[int, WithK], data: Dataset, run: Run) -> dict[int, Any]:
    """Each is the model that `fit` gives with the same seed."""
    if not isinstance(methods[most := max(methods)], FittedForEachK):
        with run.fitting(None):
            model: Any = methods[most].fit(data, run)
        if isinstance(model, Hierarchy):
            return {k: model.cut(k) for k in methods}
        ks = _connected(model, list(methods)) if isinstance(model, Communities) else methods
        return {k: model if k == most else model.select(k, progress=run.progress) for k in ks}
    fits = {}
    for k, method in methods.items():
        assert isinstance(method, FittedForEachK)
        before = data.n_passes
        with run.fitting(method.max_iter):
            model = method.fit(data, run)
        fits[k] = replace(model, n_passes=model.n_passes - before)
    return fits


def _connected(model: Communities, ks: list[int]) -> list[int]:
    """The ks that connected communities can have. Well separated groups rule out the lowest."""
    graph = model._row_graph
    count = pieces_of(graph.of_nodes(graph.links))[1]
    if ks[0] < count:
        warnings.warn(
            f"the graph falls into {count:,} pieces with no link between them, and a community is "
            f"connected, so choose_k leaves out each k below {count:,}",
            RuntimeWarning,
            stacklevel=5,  # the caller of gpukm.choose_k
        )
    return [k for k in ks if k >= count]
