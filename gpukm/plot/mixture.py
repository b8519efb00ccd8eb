"""Pictures of a Gaussian mixture."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from gpukm.backends.protocol import HostArray
from gpukm.models.mixture.model import Mixture
from gpukm.plot.figures import figure_for, model_of
from gpukm.plot.overview import Panel, panels
from gpukm.plot.scatter import cluster_colours, draw_clusters

_MOST_DRAWN = 100  # components, the heaviest first
_DEVIATIONS = 1, 2


def ellipses(
    model: Mixture, X: Any, *, labels: Any = None, sample_size: int = 5000, figure: Any = None
) -> Any:
    """`clusters`, with each component's ellipses at one and two standard deviations.

    Only the 100 heaviest components are drawn. With one column they are bars.
    """
    model = model_of(model, Mixture)
    figure, axes, origin, projection = draw_clusters(model, X, labels, sample_size, figure)
    heaviest = np.argsort(-model.weights, kind="stable")[:_MOST_DRAWN]
    drawn = heaviest[model.weights[heaviest] > 0]
    middles, spreads = (model.means - origin) @ projection, _projected(model, projection)
    for index, colour in zip(drawn, cluster_colours(model, drawn), strict=True):
        variances, directions = np.linalg.eigh(spreads[index])
        minor, major = np.sqrt(np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        for reach in _DEVIATIONS:
            style = {"color": colour, "linewidth": 2 / reach}
            if len(projection) == 1:
                ends = middles[index, 0] + reach * major * np.array([-1, 1])
                axes.plot(ends, [index, index], marker="|", markersize=16, **style)
            else:
                sizes = 2 * reach * major, 2 * reach * minor
                axes.add_patch(Ellipse(middles[index], *sizes, angle=angle, fill=False, **style))
    axes.autoscale_view()
    return figure


def _projected(model: Mixture, projection: HostArray) -> HostArray:
    """k x 2 x 2: the covariances in the plane."""
    covariances, (k, d) = model.covariances, model.means.shape
    if model.covariance in ("full", "tied"):
        return np.broadcast_to(projection.T @ covariances @ projection, (k, 2, 2))
    variances = np.broadcast_to(covariances.reshape(k, -1), (k, d))
    return np.einsum("kd,da,db->kab", variances, projection, projection)


def likelihood(model: Mixture, *, figure: Any = None) -> Any:
    """The mean log-likelihood at the start, and after each iteration."""
    model = model_of(model, Mixture)
    figure = figure_for(figure, 7, 4)
    axes, ending = figure.subplots(), "Converged" if model.converged else "Stopped"
    axes.plot([*model.lower_bounds, model.log_likelihood], marker=".")
    axes.set(xlabel="iteration", ylabel="mean log-likelihood")
    axes.set_title(f"{ending} after {model.n_iter} iteration(s), at {model.log_likelihood:.6g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@panels.register
def _panels(model: Mixture, X: Any) -> list[Panel]:
    return [partial(ellipses, model, X, labels=model.labels), partial(likelihood, model)]
