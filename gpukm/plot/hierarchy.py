"""The top of a hierarchy's tree, which stays readable however many rows there are."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.models.hierarchy import Hierarchy
from gpukm.models.merge_tree import labels_at
from gpukm.plot.figures import figure_for
from gpukm.plot.overview import Panel, panels, scatter_panels
from gpukm.plot.scatter import cluster_colours

_MOST_NAMES = 60
_ABOVE_CUT = 0.15, 0.15, 0.15, 1.0


class _Branch(NamedTuple):
    x: float
    height: float
    row: int  # one of its rows


def dendrogram(model: Hierarchy, *, leaves: int = 40, figure: Any = None) -> Any:
    """The last merges, down to so many `leaves`. Each shows its row, or in brackets its size.

    The branches below the cut have their clusters' colours, as in `clusters`.
    """
    model = getattr(model, "result_", model)
    if not isinstance(model, Hierarchy):
        raise TypeError(
            "a dendrogram needs the model of fit(X, k, method='agglomerative'), and not "
            f"{type(model).__name__}; for a linkage matrix, use SciPy's dendrogram"
        )
    merges, n, k = model._merges, model._n_kept, model.n_clusters
    tips = _tips(merges, min(checks.whole_number("leaves", leaves), n))
    branches = {tip: _Branch(x, 0, _row_of(merges, tip)) for x, tip in enumerate(tips)}
    labels, links, colours = labels_at(merges, k), [], []
    for merge in range(n - len(tips), n - 1):
        left, right = (branches[int(child)] for child in merges[merge, :2])
        height = merges[merge, 2]
        branches[n + merge] = _Branch((left.x + right.x) / 2, height, left.row)
        for child, branch in zip(merges[merge, :2], (left, right), strict=True):
            colour = cluster_colours(model, labels[branch.row])
            links += [
                [branch[:2], (branch.x, height)],
                [(branch.x, height), branches[n + merge][:2]],
            ]
            colours += [colour if node < 2 * n - k else _ABOVE_CUT for node in (child, n + merge)]

    figure = figure_for(figure, 9, 5)
    axes = figure.subplots()
    axes.add_collection(LineCollection(links, colors=colours, capstyle="projecting"))
    if 1 < k <= len(tips):
        made, undone = merges[: n - k, 2].max(initial=0), merges[n - k :, 2].min()
        if made <= undone:  # with inversions, no line may pass between the two
            given = model.distance_threshold
            height = (made + undone) / 2 if given is None else given
            axes.axhline(height, color="grey", linestyle="--", linewidth=1)
    named = tips if len(tips) <= _MOST_NAMES else []
    rows = np.flatnonzero(model._of_all_rows(labels) >= 0)
    names = [str(rows[tip]) if tip < n else f"({merges[tip - n, 3]:,.0f})" for tip in named]
    axes.set_xticks(range(len(named)), names, rotation=90, fontsize="x-small")
    axes.set(
        xlim=(-1, len(tips)),
        ylim=(0, 1.05 * merges[:, 2].max(initial=0) or 1),
        xlabel="row, or (rows in the branch)" if named else f"{len(tips):,} branches",
        ylabel="height",
        title=f"{model.linkage.capitalize()} linkage of {n:,} rows: {k:,} cluster{'s' * (k > 1)}",
    )
    return figure


def _tips(merges: HostArray, count: int) -> list[int]:
    """The clusters that the last count − 1 merges join, from left to right."""
    n = len(merges) + 1
    tips, waiting = [], [2 * n - 2]
    while waiting:
        if (cluster := waiting.pop()) < 2 * n - count:
            tips.append(cluster)
        else:
            waiting += [int(child) for child in merges[cluster - n, 1::-1]]
    return tips


def _row_of(merges: HostArray, cluster: int) -> int:
    while cluster > len(merges):
        cluster = int(merges[cluster - len(merges) - 1, 0])
    return cluster


@panels.register
def _panels(model: Hierarchy, X: Any) -> list[Panel]:
    return [*scatter_panels(model, X), partial(dendrogram, model, leaves=30)]
