"""A sample of the rows in a plane, coloured by cluster, for any kind of model."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from scipy.sparse import csr_array, issparse

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.sample import SampleIndices
from gpukm.data.session import Session, open_session
from gpukm.metrics import OF_PAIRS, SPHERES
from gpukm.models.graph import GraphClustering
from gpukm.models.model import Model
from gpukm.plot.figures import figure_for, model_of
from gpukm.plot.layout import graph_layout
from gpukm.plot.places import NOISE_COLOUR, draw_at
from gpukm.report.marks import middle_of

_MOST_NUMBERED = 40
_MOST_CROSSED = 1000  # more crosses would hide the rows
_MOST_SPANNING = 64  # rows, or clusters' means, that choose the plane
_SAMPLE_VALUES = 1 << 23
_MOST_STRETCH = 5  # of a map's parallels; nearer a pole, no one proportion is true
_COMPARED_ROWS = 64  # which tell the training rows from as many new ones


class Scatter(NamedTuple):
    """For drawing more on it. A point x, in X's units, lies at `(x - origin) @ projection`.

    The cosine metric normalises x first, and with one column the height is the cluster's number.
    """

    figure: Any
    axes: Any
    origin: HostArray
    projection: HostArray  # d x 2


def clusters(
    model: Model,
    X: Any = None,
    *,
    labels: Any = None,
    coordinates: Any = None,
    sample_size: int = 5000,
    figure: Any = None,
) -> Any:
    """A sample of X, coloured by cluster. Past two columns, in the centres' principal plane.

    The sample is labelled as by `predict`, unless `labels` has one for each row of X. Noise is
    grey, and dropped rows are left out. The plane is that of the scaled rows, if the model scales
    them; one or two columns are shown in their own units, and places as a map. A model of
    precomputed distances has no such plane.

    A model of a graph needs no X. Its own rows are laid out by the graph, if they have over two
    columns. With n x 2 `coordinates`, such as UMAP's, any model's rows are drawn at those: the
    rows of X, or without it those of the fit.
    """
    model = model_of(model, Model)
    if coordinates is not None:
        places = on_host(coordinates, "coordinates").astype(np.float64)
        labels = _labels_of(model, X, labels)
        if places.shape != (len(labels), 2):
            raise ValueError(f"coordinates must be {len(labels)} x 2, not of shape {places.shape}")
        axes = draw_at(places, labels, sample_size, figure)
    elif isinstance(model, GraphClustering) and _is_laid_out(model, X):
        places = model._of_all_rows(graph_layout(model._links, model._kept_labels))
        labels = model._of_all_rows(model._kept_labels) if labels is None else labels
        axes = draw_at(places, _checked_labels(labels, len(places)), sample_size, figure)
        axes.set(xticks=[], yticks=[], xlabel="laid out by the graph")
    elif X is None:
        raise TypeError(f"a model of method {model.method!r} needs X or coordinates to be drawn")
    else:
        return draw_clusters(model, X, labels, sample_size, figure).figure
    return axes.figure


def _labels_of(model: Model, X: Any, labels: Any) -> HostArray:
    if labels is None:
        labels = model.labels if X is None else model.predict(X)
    if labels is None:
        raise ValueError("this model was saved without its labels: pass X or labels")
    return _checked_labels(labels, len(labels))


def _checked_labels(labels: Any, count: int) -> HostArray:
    labels = on_host(labels, "labels")
    if labels.shape != (count,) or labels.dtype.kind not in "iu":
        raise ValueError(
            f"labels must be {count} integers, not {labels.dtype} of shape {labels.shape}"
        )
    return labels


def _is_laid_out(model: GraphClustering, X: Any) -> bool:
    """New rows are not in the graph, and rows of one or two columns have places already."""
    if X is None or model.metric in OF_PAIRS:
        return True
    with model._session(X, omit_dropped=True) as session:
        n, d = session.given_source.shape
        if d <= 2 or n != len(model._of_all_rows(model._kept_labels)):
            return False
        first = session.backend.to_host(next(iter(session.source.pieces(_COMPARED_ROWS))))
        pair = first, model._rows[: first.shape[0]]
        one, other = (csr_array(rows.astype(np.float64)) for rows in pair)
    return one.shape == other.shape and not (one != other).nnz


def cluster_colours(model: Model, labels: HostArray) -> HostArray:
    """RGBA for each label. Where there is noise, no cluster is grey."""
    palette = colormaps["tab10" if model._n_clusters <= 10 - model._has_noise else "tab20"]
    colours = palette(np.arange(palette.N))
    if model._has_noise:
        colours = colours[np.ptp(colours[:, :3], axis=1) > 0]
    return colours[labels % len(colours)]


def draw_clusters(model: Model, X: Any, labels: Any, sample_size: int, figure: Any) -> Scatter:
    if model.metric == "precomputed":
        raise ValueError(
            "precomputed distances give the rows no place in a plane: pass coordinates"
        )
    with model._session(X, omit_dropped=True) as session:
        rows, labels, middles = _labelled_sample(model, session, labels, sample_size)
    (_, d), k, scaling = rows.shape, model._n_clusters, model._preprocessing
    numbers, middles = _means(rows, labels) if middles is None else (np.arange(k), middles)
    if d <= 2 and scaling is not None:
        rows, middles, scaling = scaling.unscaled(rows), scaling.unscaled(middles), None
    basis, names = _plane(rows, middles, model)
    points, marks = np.asarray(rows @ basis), middles @ basis
    if d == 1:
        points[:, 1], marks[:, 1] = labels, numbers
    figure = figure_for(figure, 7, 5.5)
    axes, noise = figure.subplots(), labels < 0
    if model.metric in SPHERES:
        _draw_as_map(axes, points, marks, SPHERES[model.metric].half_turn)
    elif model.metric == "cosine" and d > 1:  # so that angles are true
        axes.set_aspect("equal", adjustable="datalim")
    if k <= _MOST_CROSSED and (
        model._own_centers is None or model.metric not in ("euclidean", *SPHERES)
    ):
        _move_onto_clusters(marks, numbers, points, labels)
    colours = cluster_colours(model, labels[~noise])
    area = np.clip(10_000 / max(len(points), 1), 6, 24)  # of a dot; a few rows need larger ones
    axes.scatter(*points[~noise].T, s=area, c=colours, alpha=0.6, linewidths=0)
    if noise.any():
        axes.scatter(*points[noise].T, s=4, c=NOISE_COLOUR, linewidths=0, zorder=0, label="noise")
        axes.legend(loc="upper right", markerscale=3)
    if k <= _MOST_NUMBERED:
        box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85}
        for number, mark in zip(numbers, marks, strict=True):
            axes.text(*mark, str(number), ha="center", va="center", fontsize=8, bbox=box)
    elif k <= _MOST_CROSSED and model._own_centers is not None:
        axes.scatter(*marks.T, s=12, c="black", marker="x", linewidths=0.8)
    axes.set_title(f"{k:,} clusters, {len(points):,} rows shown")
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    if scaling is None or scaling.offsets is None or scaling.divisors is None:
        return Scatter(figure, axes, np.zeros(d), basis)
    return Scatter(figure, axes, scaling.offsets, basis / scaling.divisors[:, None])


def _draw_as_map(axes: Any, points: HostArray, marks: HostArray, half_turn: float) -> None:
    """In true proportions at the middle latitude. Across the date line, longitudes run on."""
    longitudes, latitudes = points.T
    turn = 2 * half_turn
    around = np.sort(longitudes % turn)
    gaps = np.diff(around, append=around[0] + turn)
    if gaps.max() > turn - np.ptp(longitudes) + half_turn / 2:  # the date line parts the places
        west = around[(gaps.argmax() + 1) % len(around)]
        longitudes[:] = west + (longitudes % turn - west) % turn
        axes.xaxis.set_major_formatter(lambda x, _: f"{(x + half_turn) % turn - half_turn:g}")
    axes.yaxis.set_major_formatter(lambda y, _: f"{y:.10g}" * bool(abs(y) <= half_turn / 2))
    # Each mark goes by whole turns to where the points are.
    marks[:, 0] -= turn * np.rint((marks[:, 0] - (longitudes.min() + longitudes.max()) / 2) / turn)
    middle = (latitudes.min() + latitudes.max()) / 2 * math.pi / half_turn
    axes.set_aspect(1 / max(math.cos(middle), 1 / _MOST_STRETCH), adjustable="datalim")


def _move_onto_clusters(
    marks: HostArray, numbers: HostArray, points: HostArray, labels: HostArray
) -> None:
    """Each to a point well inside its cluster, near the middle.

    A centre of length 1, a median of sparse rows or the mean of a ring can lie off the cluster.
    """
    for mark, number in zip(marks, numbers, strict=True):
        if len(own := points[labels == number].astype(np.float64)):
            mark[:] = middle_of(own)


def _labelled_sample(
    model: Model, session: Session, labels: Any, sample_size: int
) -> tuple[Any, HostArray, HostArray | None]:
    """Some rows, their labels and any centres, on the host and as the metric compares them."""
    data, n, middles = model._load(session), session.source.shape[0], None
    size = max(1, min(n, sample_size, 8 * _SAMPLE_VALUES // data.row_bytes))
    sample = SampleIndices.draw(n, size, None, 0)
    rows = session.backend.to_host(data.gather(sample).rows)
    if model._own_centers is not None:
        middles = model._as_compared(on_host(model._own_centers, "the centres"), data)
        middles = middles.astype(np.float64)
    if labels is None:  # the rows are preprocessed already, so this is not the model's session
        with open_session(rows, session.backend.name, session.memory_limit) as of_sample:
            return rows, model._predict(of_sample), middles
    labels = _checked_labels(labels, session.given_source.shape[0])
    labels = labels if session.dropped is None else session.dropped.kept(labels)
    return rows, labels[sample.positions], middles


def _means(rows: Any, labels: HostArray) -> tuple[HostArray, HostArray]:
    """The numbers of the sample's largest clusters, and their means."""
    numbers, counts = np.unique(labels[labels >= 0], return_counts=True)
    largest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SPANNING])
    shares = csr_array((labels == numbers[largest, None]) / counts[largest, None])
    return numbers[largest], _dense(shares @ rows.astype(np.float64))


def _dense(rows: Any) -> HostArray:
    return rows.toarray() if issparse(rows) else rows


def _plane(rows: Any, middles: HostArray, model: Model) -> tuple[HostArray, list[str]]:
    """Its axes, as the columns of a d x 2 array, and their names."""
    d = middles.shape[1]
    if model.metric in SPHERES:  # as on a map
        order = slice(None, None, 1 if model._longitude_first else -1)
        return np.eye(2)[order], [*(model.columns or ("latitude", "longitude"))][order]
    if d <= 2:
        return np.eye(d, 2), [*(model.columns or [f"column {i}" for i in range(d)]), "cluster"]
    spanning = middles
    if len(middles) < 3:  # two centres span only a line
        spanning = np.vstack([middles, _dense(rows[:_MOST_SPANNING])])
    axes = np.linalg.svd(spanning - spanning.mean(axis=0), full_matrices=False)[2]
    basis = axes[:2].T if len(axes) > 1 else np.eye(d, 2)
    return basis, ["first principal axis", "second principal axis"]
