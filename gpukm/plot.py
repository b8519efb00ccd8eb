"""Pictures of a fit. Each function returns a Matplotlib figure, and draws on `figure` if given."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.choice import Choice
from gpukm.data.inputs import on_host
from gpukm.data.sample import SampleIndices
from gpukm.data.session import Session
from gpukm.models.clustering import Clustering
from gpukm.models.profile import Profile, short_number

try:
    from matplotlib import colormaps, get_backend, pyplot
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("gpukm.plot needs Matplotlib: pip install matplotlib") from error

__all__ = ["centers", "choice", "clusters", "convergence", "profile"]

_MOST_IMAGES = 400
_MOST_NUMBERED = 40
_MOST_PROFILED = 20  # clusters, and columns
_SAMPLE_VALUES = 1 << 23


def _figure(figure: Any, width: float, height: float) -> Any:
    figure = figure or pyplot.figure(figsize=(width, height), layout="constrained")
    if figure.canvas.manager is not None and "inline" in get_backend():
        figure._repr_mimebundle_ = partial(_close_as_shown, figure)
    return figure


def _close_as_shown(figure: Any, **formats: Any) -> None:
    """A notebook shows a cell's value, and then each figure that is still open.

    IPython calls this as it shows the figure, and then draws it in the usual way.
    """
    if figure is figure.figure:  # a subfigure's value is only text
        pyplot.close(figure)


def centers(model: Clustering, shape: tuple[int, ...] | None = None, *, figure: Any = None) -> Any:
    """The centres as images of this `shape`: grey, or with 3 colours last. Square by default."""
    values = on_host(model.centers, "centers").astype(np.float64)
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
    figure = _figure(figure, 8, 0.5 + min(8 * sheet.shape[0] / sheet.shape[1], 8))
    axes = figure.subplots()
    axes.imshow(sheet, cmap="gray")
    axes.set_axis_off()
    axes.set_title(f"{k} centres" if k == len(shown) else f"The first {len(shown)} of {k} centres")
    return figure


def clusters(model: Clustering, X: Any, *, sample_size: int = 5000, figure: Any = None) -> Any:
    """A sample of X, coloured by cluster. Past two columns, in the centres' principal plane.

    Columns are found as `predict` finds them. The plane is that of the scaled rows, if the model
    scales them; one or two columns are shown in their own units. Dropped rows are left out.
    """
    if model.metric == "precomputed":
        raise ValueError("precomputed distances give the rows no place in a plane")
    with model._session(X, omit_dropped=True) as session:
        rows, labels, middles = _labelled_sample(model, session, sample_size)
    if rows.shape[1] <= 2 and model._preprocessing is not None:
        rows, middles = map(model._preprocessing.unscaled, (rows, middles))
    basis, names = _plane(rows, middles, model.columns)
    points, marks = np.asarray(rows @ basis), middles @ basis
    if rows.shape[1] == 1:
        points[:, 1], marks[:, 1] = labels, np.arange(len(marks))
    figure = _figure(figure, 7, 5.5)
    axes, palette = figure.subplots(), colormaps["tab10" if len(marks) <= 10 else "tab20"]
    axes.scatter(*points.T, s=6, c=palette(labels % palette.N), alpha=0.6, linewidths=0)
    if len(marks) <= _MOST_NUMBERED:
        box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85}
        for index, mark in enumerate(marks):
            axes.text(*mark, str(index), ha="center", va="center", fontsize=8, bbox=box)
    else:
        axes.scatter(*marks.T, s=12, c="black", marker="x", linewidths=0.8)
    axes.set_title(f"{len(marks)} clusters, {len(points):,} rows shown")
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    return figure


def _labelled_sample(
    model: Clustering, session: Session, sample_size: int
) -> tuple[Any, HostArray, HostArray]:
    """Some rows, their labels and the centres, on the host and as the metric compares them."""
    labeller, backend, n = model._labeller(), session.backend, session.source.shape[0]
    data = labeller.load(session)
    size = max(1, min(n, sample_size, 8 * _SAMPLE_VALUES // data.row_bytes))
    rows, middles = (
        data.gather(SampleIndices.draw(n, size, None, 0)).rows,
        labeller.centers_for(data),
    )
    labels = backend.nearest(rows, backend.to_device(middles), labeller.measure)
    return backend.to_host(rows), backend.to_host(labels), middles.astype(np.float64)


def _plane(
    rows: Any, middles: HostArray, columns: tuple[str, ...] | None
) -> tuple[HostArray, list[str]]:
    d = middles.shape[1]
    if d <= 2:
        return np.eye(d, 2), [*(columns or [f"column {i}" for i in range(d)]), "cluster"]
    spanning = middles
    if len(middles) < 3:  # two centres span only a line
        spanning = np.vstack([middles, rows[:64].toarray() if issparse(rows) else rows[:64]])
    axes = np.linalg.svd(spanning - spanning.mean(axis=0), full_matrices=False)[2]
    return axes[:2].T, ["first principal axis", "second principal axis"]


def profile(found: Profile, *, figure: Any = None) -> Any:
    """Each cluster's centre by column, coloured by how far it lies from the column's mean."""
    shown, k = found._telling_columns(_MOST_PROFILED), len(found.sizes)
    deviations = found.deviations[:_MOST_PROFILED, shown]
    figure = _figure(figure, 3.5 + 0.7 * len(shown), 2.2 + 0.4 * len(deviations))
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


def convergence(model: Clustering, *, figure: Any = None) -> Any:
    """How far the centres moved in each iteration, and where FEKM read the data."""
    figure = _figure(figure, 7, 4)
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


def choice(found: Choice, *, figure: Any = None) -> Any:
    """The three curves of `choose_k`."""
    figure = _figure(figure, 11, 3.6)
    curves = {
        f"Inertia (elbow at {found.elbow})": found.inertia,
        "Silhouette": found.silhouette,
        "Calinski–Harabasz": found.calinski_harabasz,
    }
    for axes, (title, curve) in zip(figure.subplots(1, 3), curves.items(), strict=True):
        axes.plot(list(curve), list(curve.values()), marker=".")
        axes.axvline(found.best_k, color="tab:red", linestyle=":", label=f"k = {found.best_k}")
        axes.set(title=title, xlabel="k")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure
