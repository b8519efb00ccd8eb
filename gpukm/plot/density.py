"""Pictures for the density methods."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from gpukm.api import data_for, preprocess
from gpukm.backends.numpy.graphs.condensed_tree import CondensedTree
from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.one_hot import places_in_x
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.session import open_session
from gpukm.io.options import ReadOptions
from gpukm.models.density.dbscan import DBSCANClustering
from gpukm.models.density.hdbscan import HDBSCANClustering
from gpukm.models.density.selection import highest_chosen
from gpukm.neighbors.core import core_distances
from gpukm.neighbors.space import Space, all_rows
from gpukm.options import configure
from gpukm.plot.figures import figure_for, model_of
from gpukm.plot.overview import Panel, panels, scatter_panels
from gpukm.plot.places import NOISE_COLOUR
from gpukm.plot.scatter import cluster_colours
from gpukm.run import Run

_LEAST_SHARE = 1 / 2000  # of the rows; a smaller cluster is narrower than a pixel
_STEPS = 48  # in a cluster's outline
_MOST_NUMBERED = 30


def k_distance(
    X: Any,
    min_samples: int = 5,
    *,
    eps: float | None = None,
    metric: str = "euclidean",
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
    figure: Any = None,
) -> Any:
    """Each row's distance to its `min_samples`-th nearest, itself included, in rising order.

    The rows below DBSCAN's `eps` are core, so a good one lies where the curve bends upwards. If
    one is given, it is marked. The other arguments are those of `gpukm.fit`.
    """
    method, run = configure("hdbscan", metric, {"min_samples": min_samples}), Run(None, progress)
    options = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    reading = ReadOptions.of_arguments(categorical=categorical)
    with open_session(X, backend, memory_limit, reading) as session:
        preprocess(method, options, session, None, run)
        with run.fitting(None):
            rows = all_rows(data_for(method, session, None, run), metric == "precomputed")
            space = Space.of(session.backend, rows, metric)
            distances = np.sort(core_distances(space, min_samples, run.show_stage))
    figure = figure_for(figure, 7, 4)
    axes = figure.subplots()
    axes.plot(distances)
    axes.set(xlabel="rows, in order", ylabel=f"distance to nearest row number {min_samples}")
    axes.set_title("Choose eps at the bend")
    largest, median = distances.max(where=distances < np.inf, initial=0), np.median(distances)
    if largest > 20 * median > 0:  # outliers would hide the bend
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(median)))
    axes.set_ylim(bottom=0)
    if eps is not None:
        axes.axhline(eps, color="black", linestyle="--", linewidth=1)
        axes.set_title(f"{np.mean(distances <= eps):.0%} of the rows are core at eps = {eps:g}")
    return figure


def condensed_tree(model: HDBSCANClustering, *, figure: Any = None) -> Any:
    """How clusters lose rows and split as the distance falls. A cluster is as wide as its rows.

    The chosen clusters have the colours that `clusters` gives them.
    """
    model = model_of(model, HDBSCANClustering)
    tree = model._condensed_tree()
    chosen = model._selection(tree).clusters
    labels = np.full(len(tree.parents) + 1, -1)
    labels[chosen] = np.arange(len(chosen))
    labels = labels[highest_chosen(tree, labels[:-1] >= 0)]
    exits = tree.row_exits[(tree.row_exits > 0) & (tree.row_exits < np.inf)]
    least, most = (exits.min() / 1.2, exits.max() * 1.2) if len(exits) else (0.1, 1)
    shown, middles = np.flatnonzero(tree.sizes >= _LEAST_SHARE * tree.sizes[0]), _middles(tree)
    colours = cluster_colours(model, labels[shown])
    colours[labels[shown] < 0] = to_rgba(NOISE_COLOUR)

    figure = figure_for(figure, 7, 5.5)
    axes, outlines = figure.subplots(), _outlines(tree, shown, middles, (least, most))
    axes.add_collection(
        PolyCollection(outlines, facecolors=colours, linewidths=0, antialiased=False)
    )
    if len(chosen) <= _MOST_NUMBERED:
        for label, cluster in enumerate(chosen):
            height = min(tree.births[cluster], most)
            axes.text(middles[cluster], height, str(label), ha="center", va="top", fontsize=8)
    lowest = min(outline[:, 1].min() for outline in outlines)
    axes.set(xlim=(0, tree.sizes[0]), xlabel="rows", yscale="log", ylim=(lowest, most))
    axes.set(ylabel="distance", title=f"Condensed tree: {len(chosen):,} clusters chosen")
    return figure


def _middles(tree: CondensedTree) -> HostArray:
    """Two siblings lie side by side, below the middle of their parent."""
    parents, sizes = tree.parents.tolist(), tree.sizes.tolist()
    middles = [sizes[0] / 2]
    for left in range(1, len(parents), 2):
        middle = middles[parents[left]]
        middles += [middle - sizes[left + 1] / 2, middle + sizes[left] / 2]
    return np.array(middles)


def _outlines(
    tree: CondensedTree, shown: HostArray, middles: HostArray, limits: tuple[float, float]
) -> list[HostArray]:
    order, deaths = np.lexsort((-tree.row_exits, tree.row_clusters)), tree.deaths
    starts, outlines = np.searchsorted(tree.row_clusters[order], np.arange(len(deaths) + 1)), []
    for cluster in shown:
        exits = tree.row_exits[order[starts[cluster] : starts[cluster + 1]]]
        gone = np.unique(np.linspace(0, len(exits), _STEPS).astype(np.intp))
        heights = np.r_[tree.births[cluster], exits, deaths[cluster]].clip(*limits)
        heights = heights[np.column_stack([gone, gone + 1]).ravel()]
        half = np.repeat(tree.sizes[cluster] - gone, 2) / 2
        sides = middles[cluster] + np.r_[-half, half[::-1]]
        outlines.append(np.column_stack([sides, np.r_[heights, heights[::-1]]]))
    return outlines


@panels.register
def _dbscan_panels(model: DBSCANClustering, X: Any) -> list[Panel]:
    curve = partial(
        k_distance,
        X,
        min(model.min_samples, model._n_kept),
        eps=model.eps,
        metric=model.metric,
        categorical=places_in_x(model._categorical),
        categorical_weight=model.categorical_weight,
        scale=model.scale,
        missing=model.missing,
        backend=model._requested_backend,
        memory_limit=model._memory_limit,
    )
    return [*scatter_panels(model, X), curve]


@panels.register
def _hdbscan_panels(model: HDBSCANClustering, X: Any) -> list[Panel]:
    return [*scatter_panels(model, X), partial(condensed_tree, model)]
