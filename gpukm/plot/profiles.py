"""A profile as a coloured table."""

from typing import Any

import numpy as np

from gpukm.models.profile import Profile
from gpukm.models.profiling.printing import percent, short_number, shortened
from gpukm.plot.figures import figure_for

_MOST_PROFILED = 20  # clusters, and columns
_MOST_DESCRIBED = 10  # of those columns, where some were fitted
_LONGEST_CATEGORY = 10  # characters that fit a cell


def profile(found: Profile, *, figure: Any = None) -> Any:
    """Each cluster's centre by column, coloured by how far it lies from the column's mean.

    It shows up to 20 clusters and 20 columns, of which described ones come last. A categorical
    column shows the cluster's commonest category.
    """
    if not isinstance(found, Profile):
        raise TypeError(f"pass what model.profile(X) returns, and not {type(found).__name__}")
    if not (k := len(found.sizes)):
        raise ValueError("the profile has no cluster to draw: every row is noise")
    shown = _shown_columns(found)
    if not shown:
        raise ValueError("the profile has no column to draw")
    each = range(min(k, _MOST_PROFILED))
    cells = [[_cell(owner, cluster, name) for owner, name in shown] for cluster in each]
    deviations = np.array([[deviation for deviation, _ in row] for row in cells])
    figure = figure_for(figure, 3.5 + 0.7 * len(shown), 2.2 + 0.4 * len(deviations))
    axes, limit = figure.subplots(), min(max(float(np.abs(deviations).max()), 1), 3)
    image = axes.imshow(deviations, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for (cluster, place), deviation in np.ndenumerate(deviations):
        colour = "white" if abs(deviation) > 0.6 * limit else "black"
        style = {"fontsize": 8, "color": colour, "parse_math": False}
        axes.text(place, cluster, cells[cluster][place][1], ha="center", va="center", **style)
    if 0 < (fitted := sum(owner is found for owner, _ in shown)) < len(shown):
        axes.axvline(fitted - 0.5, color="black")
    names = [name for _, name in shown]
    axes.set_xticks(range(len(shown)), names, rotation=35, ha="right", parse_math=False)
    axes.set_yticks(each, [f"{i}: {found.sizes[i]:,} ({found.shares[i]:.0%})" for i in each])
    axes.set_ylabel("cluster: rows (share)")
    axes.set_title(f"{k} centres" if k == len(each) else f"The first {len(each)} of {k} centres")
    figure.colorbar(image, ax=axes, label="standard deviations from the mean")
    return figure


def _shown_columns(found: Profile) -> list[tuple[Profile, str]]:
    """Each with the profile that has it."""
    others = []
    if described := found.described:
        count = max(_MOST_DESCRIBED, _MOST_PROFILED - len(found.separations))
        others = [(described, name) for name in described._telling_columns(count)]
    return [(found, name) for name in found._telling_columns(_MOST_PROFILED - len(others))] + others


def _cell(found: Profile, cluster: int, column: str) -> tuple[float, str]:
    """Its deviation and its text."""
    if column not in found.categories:
        place = cluster, found.columns.index(column)
        return float(found.deviations[place]), short_number(float(found.centers[place]))
    if (commonest := found.categories[column]._commonest(cluster)) is None:
        return 0, ""
    trait = found._category_trait(cluster, column, commonest)
    name = shortened(str(trait.category), _LONGEST_CATEGORY)
    return trait.deviation, f"{percent(trait.share)}\n{name}"
