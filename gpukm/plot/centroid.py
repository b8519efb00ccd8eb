"""Pictures of the methods with centres."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from gpukm.data.inputs import on_host
from gpukm.models.clustering import Clustering
from gpukm.plot.figures import figure_for, model_of
from gpukm.plot.overview import Panel, panels, scatter_panels

_MOST_IMAGES = 400
_LEAST_IMAGE_SIDE = 8


def centers(model: Clustering, shape: tuple[int, ...] | None = None, *, figure: Any = None) -> Any:
    """The centres as images of this `shape`: grey, or with 3 colours last. Square by default."""
    values = on_host(model_of(model, Clustering).centers, "centers").astype(np.float64)
    (k, d), shown = values.shape, values[:_MOST_IMAGES]
    shape = shape or (math.isqrt(d), math.isqrt(d))
    if math.prod(shape) != d or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(f"centres of {d} columns are no images of shape {shape}: give their shape")
    across = min(len(shown), max(10, math.ceil(math.sqrt(len(shown)))))
    down, (height, width) = math.ceil(len(shown) / across), shape[:2]
    gap = max(1, width // 14)
    sheet = np.full(
        (down, height + gap, across, width + gap, *shape[2:]), np.nan if len(shape) == 2 else 1.0
    )
    for index, image in enumerate((shown - shown.min()) / (np.ptp(shown) or 1)):
        sheet[index // across, :height, index % across, :width] = image.reshape(shape)
    sheet = sheet.reshape(down * (height + gap), across * (width + gap), *shape[2:])[:-gap, :-gap]
    figure = figure_for(figure, 8, 0.5 + min(8 * sheet.shape[0] / sheet.shape[1], 8))
    axes = figure.subplots()
    axes.imshow(sheet, cmap="gray")
    axes.set_axis_off()
    axes.set_title(f"{k} centres" if k == len(shown) else f"The first {len(shown)} of {k} centres")
    return figure


def convergence(model: Clustering, *, figure: Any = None) -> Any:
    """How far the centres moved in each iteration, and where FEKM read the data."""
    model = model_of(model, Clustering)
    figure = figure_for(figure, 7, 4)
    axes, moving = figure.subplots(), [step for step in model.history if step.shift > 0]
    axes.plot([step.number for step in moving], [step.shift for step in moving], marker=".")
    if reads := [step for step in moving if step.boundary_share is not None]:
        places = [step.number for step in reads], [step.shift for step in reads]
        axes.plot(*places, "o", fillstyle="none", markersize=9, label="a pass over the data")
        axes.legend()
    ending = "Converged" if model.converged else "Stopped"
    axes.set(
        xlabel="iteration",
        ylabel="squared movement of the centres",
        yscale="log" if moving else "linear",
    )
    axes.set_title(f"{ending} after {model.n_iter} iteration(s), inertia {model.inertia:.6g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@panels.register
def _panels(model: Clustering, X: Any) -> list[Panel]:
    d, placed = model.centers.shape[1], model.metric != "precomputed"
    images = placed and d >= _LEAST_IMAGE_SIDE**2 and math.isqrt(d) ** 2 == d
    return [
        *scatter_panels(model, X),
        partial(convergence, model),
        *[partial(centers, model)] * images,
    ]
