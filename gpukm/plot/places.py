"""Rows at places that are given, by the user or by a graph's layout, coloured by cluster."""

from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects

from gpukm.backends.protocol import HostArray
from gpukm.plot.figures import figure_for
from gpukm.report.marks import colour_numbers, middle_of

NOISE_COLOUR = "0.75"
_MOST_NUMBERED = 150


def draw_at(places: HostArray, labels: HostArray, sample_size: int, figure: Any) -> Any:
    """Returns the axes. Label -1 is grey, and a row whose place is NaN is left out."""
    k = len(np.unique(labels[labels >= 0]))
    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    shown = np.random.default_rng(0).permutation(placed)[: max(sample_size, 1)]
    points, labels = places[shown], labels[shown]
    axes, noise = figure_for(figure, 8, 7).subplots(), labels < 0
    numbers, inverse, sizes = np.unique(labels[~noise], return_inverse=True, return_counts=True)
    marks = np.zeros((len(numbers), 2))
    largest = np.argsort(-sizes, kind="stable")[:_MOST_NUMBERED]
    marks[largest] = np.reshape([middle_of(points[labels == n]) for n in numbers[largest]], (-1, 2))
    colours = _colours(marks, largest)[inverse]
    axes.scatter(*points[~noise].T, s=7, c=colours, alpha=0.8, linewidths=0)
    if noise.any():
        axes.scatter(*points[noise].T, s=4, c=NOISE_COLOUR, linewidths=0, zorder=0, label="noise")
        axes.legend(loc="upper right", markerscale=3)
    style = {
        "fontsize": 9 if len(largest) <= 40 else 7,
        "path_effects": [patheffects.withStroke(linewidth=2, foreground="white")],
    }
    for index in largest:
        axes.text(*marks[index], str(numbers[index]), ha="center", va="center", **style)
    axes.set_title(f"{k:,} clusters, {len(points):,} rows shown")
    return axes


def _colours(marks: HostArray, marked: HostArray) -> HostArray:
    """RGBA for each cluster."""
    palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    palette = palette[np.ptp(palette[:, :3], axis=1) > 0]  # grey is for noise
    return palette[colour_numbers(marks, marked, len(palette))]
