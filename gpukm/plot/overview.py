"""The picture that `gpukm fit --plot` draws: a row of panels, with the profile below."""

from collections.abc import Callable
from functools import partial, singledispatch
from typing import Any

from gpukm.models.graph import GraphClustering
from gpukm.models.model import Model
from gpukm.models.profile import Profile
from gpukm.plot.figures import figure_for
from gpukm.plot.profiles import profile
from gpukm.plot.scatter import clusters

Panel = Callable[..., Any]  # draws on its argument `figure`


@singledispatch
def panels(model: Model, X: Any) -> list[Panel]:
    """A kind of model registers its own. X is the fit's rows."""
    return scatter_panels(model, X) or [partial(_sizes, model)]


def scatter_panels(model: Model, X: Any) -> list[Panel]:
    """The fit's rows in their colours, if they have places."""
    placed = model.metric != "precomputed" or isinstance(model, GraphClustering)
    return [partial(clusters, model, X, labels=model.labels)] if placed else []


def _sizes(model: Model, *, figure: Any) -> None:
    axes = figure.subplots()
    axes.plot(model.sizes, ".")
    axes.set(xlabel="cluster", ylabel="rows", title=f"{model._n_clusters:,} clusters")


def _has_cells(found: Profile) -> bool:
    has_columns = found.separations or (found.described and found.described.separations)
    return bool(len(found.sizes) and has_columns)


def overview(model: Model, X: Any, described: Profile | None) -> Any:
    drawn = panels(model, X)
    # A third panel, such as the centres as images, says more than the profile would.
    with_profile = described is not None and _has_cells(described) and len(drawn) < 3
    upper = figure = figure_for(None, 5.5 * len(drawn), 9.2 if with_profile else 4.6)
    if described is not None and with_profile:
        upper, lower = figure.subfigures(2, 1)
        profile(described, figure=lower)
    for draw, part in zip(drawn, upper.subfigures(1, len(drawn), squeeze=False)[0], strict=True):
        draw(figure=part)
    return figure
