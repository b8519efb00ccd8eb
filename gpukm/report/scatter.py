"""The sample's rows as dots: on a map, or in the plane that best shows the clusters."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.models.profiling.membership import Sample
from gpukm.report.marks import colour_numbers, middle_of

WIDTH = 720  # of a picture, in its own units
_MARGIN, _MARK_DISTANCE = 22, 19
_NUDGES = np.array([(0, 0), (0, -10), (0, 10), (-10, 0), (10, 0)])  # for a number that has no room
_MOST_MARKS = 100
_MOST_SPANNING = 64  # rows, or clusters' means, that choose the plane
_OUTLYING = 0.005  # so many of the rows may lie beyond each edge of the plane's picture


class Frame(NamedTuple):
    """Fits points into a picture whose y runs downwards."""

    middle: HostArray
    scales: HostArray
    height: int

    @classmethod
    def around(cls, low: HostArray, high: HostArray, heights: tuple[int, int]) -> "Frame":
        """In true proportions."""
        extents = np.maximum(high - low, max((high - low).max() * 1e-3, 1e-7))
        scale = min((np.array([WIDTH, heights[1]]) - 2 * _MARGIN) / extents)
        height = max(round(scale * extents[1] + 2 * _MARGIN), heights[0])
        return cls((low + high) / 2, np.array([scale, -scale]), height)

    def __call__(self, points: HostArray) -> HostArray:
        return (points - self.middle) * self.scales + (WIDTH / 2, self.height / 2)

    def holds(self, placed: HostArray, margin: float = 0) -> HostArray:
        inside = (placed >= margin) & (placed <= (WIDTH - margin, self.height - margin))
        return inside[:, 0] & inside[:, 1]


class Picture(NamedTuple):
    height: int
    dots: list[tuple[int | None, str]]  # a colour's number, or None for noise, and an SVG path
    dot_size: float
    marks: list[tuple[int, float, float]]  # a cluster, and where its number stands
    colours: HostArray  # each cluster's
    n_dots: int
    n_outside: int  # of the sample's rows, which have none


def picture(
    points: HostArray,
    sample: Sample,
    sizes: HostArray,
    frame: Frame,
    n_colours: int,
    centers: HostArray | None = None,
) -> Picture:
    """A number stands at its cluster's centre if `centers` are given, or else among its dots."""
    placed, labels, anchors = frame(points), sample.labels, np.zeros((len(sizes), 2))
    present = np.unique(labels[labels >= 0])
    largest = present[np.argsort(-sizes[present], kind="stable")[:_MOST_MARKS]]
    marks: list[tuple[int, float, float]] = []
    for cluster in largest.tolist():
        at = middle_of(placed[labels == cluster]) if centers is None else frame(centers[cluster])
        anchors[cluster] = at
        for x, y in (at + _NUDGES).clip(12, (WIDTH - 12, frame.height - 12)).tolist():
            if all(math.hypot(x - other[1], y - other[2]) >= _MARK_DISTANCE for other in marks):
                marks.append((cluster, x, y))
                break
    colours = colour_numbers(anchors, largest[: len(largest) * (len(sizes) > n_colours)], n_colours)
    inside, own = frame.holds(placed), np.append(colours, [-1])[labels]
    # The commonest colour lies lowest, but above the noise, so that small clusters show.
    numbers, counts = np.unique(own[inside], return_counts=True)
    order = np.lexsort((-counts, numbers >= 0))
    dots = [
        (None if colour < 0 else colour, _dots(placed[inside & (own == colour)]))
        for colour in numbers[order].tolist()
    ]
    count = int(inside.sum())
    size = 6 if count < 600 else 4 if count < 4000 else 3
    return Picture(frame.height, dots, size, marks, colours, count, len(inside) - count)


def _dots(points: HostArray) -> str:
    """Lines of no length, which a round cap turns into dots. That is the least text for each."""
    return "".join(f"M{x:g} {y:g}h0" for x, y in np.unique(points.round(1), axis=0).tolist())


def in_a_plane(compared: Any, sample: Sample, sizes: HostArray, n_colours: int) -> Picture | None:
    """On the principal axes of the clusters' means. `compared` are the sample's rows."""
    labels, (m, d) = sample.labels, compared.shape
    if d < 2 or m < 3:
        return None
    present = np.unique(labels[labels >= 0])
    largest = present[np.argsort(-sizes[present], kind="stable")[:_MOST_SPANNING]]
    points = compared.toarray() if d == 2 and issparse(compared) else compared
    if d > 2:
        points = _projected(compared, labels, largest, sizes[largest])
    low, high = np.quantile(
        points, [_OUTLYING, 1 - _OUTLYING], axis=0, weights=sample.weights, method="inverted_cdf"
    )
    room, height = (high - low) / 12, 400
    low, high = (
        np.maximum(low - room, points.min(axis=0)),
        np.minimum(high + room, points.max(axis=0)),
    )
    scales = (np.array([WIDTH, height]) - 2 * _MARGIN) / np.where(high > low, high - low, np.inf)
    return picture(
        points, sample, sizes, Frame((low + high) / 2, scales * (1, -1), height), n_colours
    )


def _projected(rows: Any, labels: HostArray, clusters: HostArray, sizes: HostArray) -> HostArray:
    """Each mean counts by its cluster's size, so that an outlier does not choose the plane."""
    if issparse(rows):  # the columns that the sample never uses may be millions
        used = np.bincount(rows.indices, minlength=rows.shape[1])
        rows = rows[:, np.sort(np.argsort(-used, kind="stable")[:8192])]
    middle = np.ravel(rows.mean(axis=0))
    means = [np.ravel(rows[labels == cluster].mean(axis=0)) for cluster in clusters]
    spanning = np.reshape(means, (-1, len(middle)))
    if len(clusters):
        spanning = (spanning - np.average(spanning, 0, sizes)) * np.sqrt(sizes / sizes.sum())[
            :, None
        ]
    if len(clusters) < 3:  # two means span only a line, and the rows give the rest
        some = rows[:: -(-rows.shape[0] // _MOST_SPANNING)]
        some = (some.toarray() if issparse(some) else some) - middle
        spanning = np.vstack([spanning, some / len(some)])
    axes = np.linalg.svd(spanning, full_matrices=False)[2][:2]
    axes *= np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None]  # LAPACK's signs are luck
    return np.asarray(rows @ axes.T)
