"""A profile as a coloured table."""

from typing import Any

import numpy as np

from gpukm.models.profile import Profile, short_number
from gpukm.plot.figures import figure_for

_MOST_PROFILED = 20  # clusters, and columns


def profile(found: Profile, *, figure: Any = None) -> Any:
    """Each cluster's centre by column, coloured by how far it lies from the column's mean."""
    if not isinstance(found, Profile):
        raise TypeError(f"pass what model.profile(X) returns, and not {type(found).__name__}")
    shown, k = found._telling_columns(_MOST_PROFILED), len(found.sizes)
    if not k:
        raise ValueError("the profile has no cluster to draw: every row is noise")
    deviations = found.deviations[:_MOST_PROFILED, shown]
    figure = figure_for(figure, 3.5 + 0.7 * len(shown), 2.2 + 0.4 * len(deviations))
    axes, limit = figure.subplots(), min(max(float(np.abs(deviations).max()), 1), 3)
    image = axes.imshow(deviations, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for (cluster, place), deviation in np.ndenumerate(deviations):
        text = short_number(float(found.centers[cluster, shown[place]]))
        colour = "white" if abs(deviation) > 0.6 * limit else "black"
        axes.text(place, cluster, text, ha="center", va="center", fontsize=8, color=colour)
    names = [found.columns[column] for column in shown]
    axes.set_xticks(range(len(shown)), names, rotation=35, ha="right", parse_math=False)
    each = range(len(deviations))
    axes.set_yticks(each, [f"{i}: {found.sizes[i]:,} ({found.shares[i]:.0%})" for i in each])
    axes.set_ylabel("cluster: rows (share)")
    axes.set_title(f"{k} centres" if k == len(each) else f"The first {len(each)} of {k} centres")
    figure.colorbar(image, ax=axes, label="standard deviations from the mean")
    return figure
