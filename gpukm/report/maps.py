"""A map of places, in a projection that suits where they are. Angles are in degrees."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data import sphere
from gpukm.metrics import SPHERES
from gpukm.models.profiling.fitted import western_edge
from gpukm.models.profiling.membership import Sample
from gpukm.report.charts import round_step
from gpukm.report.scatter import WIDTH, Frame, Picture, picture
from gpukm.report.words import quantiles

Projection = Callable[[HostArray], HostArray]  # from n x 2 places to points, in the Earth's radii
Label = tuple[float, float, str]  # x, y and the text

_METRIC = "haversine-km"
_REGION = np.cos(np.radians(65))  # within this angle of their middle, places get a regional map
_STRAYS = 0.01  # the share of the rows that may lie off the map
_HEIGHTS = 260, 560
_LINE_POINTS = 181
_STEPS = 10, 15, 30  # between the lines of a wide map, as each divides 180


class Map(NamedTuple):
    picture: Picture
    graticule: str  # an SVG path
    labels: list[Label]
    scale: tuple[float, str] | None  # a bar's length, and what it stands for


def map_of(
    places: HostArray, centers: HostArray, sample: Sample, sizes: HostArray, n_colours: int
) -> Map:
    """`places` are the sample's."""
    centers = np.nan_to_num(centers)
    present = np.unique(sample.labels[sample.labels >= 0])
    framed = np.vstack([_without_strays(places, sample.weights), centers[present]])
    vectors = sphere.unit_vectors(framed, _METRIC)
    middle = _middle(vectors)
    is_regional = (vectors @ middle).min() >= _REGION
    if is_regional:
        project = partial(_azimuthal, middle)
        west = float(sphere.places_of(middle[None], _METRIC)[0, 1]) - 180
    else:
        # A map of the whole world is cut where readers expect it.
        west = western_edge(framed[:, 1], 360)
        west = -180 if np.ptp((framed[:, 1] - west) % 360) > 300 else west
        project = partial(_kavrayskiy, west)
    points = project(framed)
    frame = Frame.around(points.min(axis=0), points.max(axis=0), _HEIGHTS)
    drawn = picture(project(places), sample, sizes, frame, n_colours, project(centers))
    paths, labels = list[str](), list[Label]()
    for line, text, is_parallel in _graticule(framed, west, frame):
        placed = frame(project(line))
        paths.append(_path(placed, frame))
        labels += _label(placed, text, is_parallel, frame, labels)
    return Map(drawn, "".join(paths), labels, _scale_bar(frame) if is_regional else None)


def _without_strays(places: HostArray, weights: HostArray) -> HostArray:
    """A few far rows, such as overseas stores, would leave little room for all the others."""
    vectors = sphere.unit_vectors(places, _METRIC)
    chords = np.linalg.norm(vectors - np.average(vectors, 0, weights), axis=1)
    (reach,) = quantiles(chords, weights, [1 - _STRAYS])
    return places[chords <= 1.15 * reach]


def _middle(vectors: HostArray) -> HostArray:
    """Of the box around them, which unlike their mean does not follow the crowd."""
    middle = vectors.min(axis=0) + vectors.max(axis=0)
    return middle / length if (length := np.linalg.norm(middle)) > 1e-6 else np.array([1.0, 0, 0])


def _azimuthal(middle: HostArray, places: HostArray) -> HostArray:
    """Lambert's equal-area projection, to which the date line and the poles are nothing special."""
    longitude = np.arctan2(middle[1], middle[0])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    vectors = sphere.unit_vectors(places, _METRIC)
    stretch = np.sqrt(2 / np.maximum(1 + vectors @ middle, 1e-6))
    return np.column_stack([vectors @ east, vectors @ np.cross(middle, east)]) * stretch[:, None]


def _kavrayskiy(west: float, places: HostArray) -> HostArray:
    """Kavrayskiy VII, for the world, cut at the longitude `west`."""
    latitudes, longitudes = np.radians([places[:, 0], (places[:, 1] - west) % 360 - 180])
    widths = 1.5 * np.sqrt(1 / 3 - np.square(latitudes / np.pi))
    return np.column_stack([longitudes * widths, latitudes])


def _graticule(
    places: HostArray, west: float, frame: Frame
) -> Iterator[tuple[HostArray, str, bool]]:
    """Parallels and meridians that cover the picture: places along each, its name and its kind."""
    reach = np.degrees(WIDTH / frame.scales[0])  # the picture's width, as an angle
    latitudes, longitudes = places[:, 0], west + (places[:, 1] - west) % 360
    south, north = max(latitudes.min() - reach, -90), min(latitudes.max() + reach, 90)
    across = reach / max(np.cos(np.radians(np.abs(latitudes).max())), 1e-9)
    left = max(longitudes.min() - across, west + 1e-9)
    right = min(longitudes.max() + across, west + 360 - 1e-9)
    for latitude in _round_angles(south, north, reach / 9):
        line = np.linspace((latitude, left), (latitude, right), _LINE_POINTS)
        if abs(latitude) < 90:
            yield _wrapped(line), _angle(latitude, "NS"), True
    typical = reach / max(np.cos(np.radians(np.median(np.abs(latitudes)))), 1e-9)
    for longitude in _round_angles(left, right, min(typical, 270) / 9):
        line = np.linspace((south, longitude), (north, longitude), _LINE_POINTS)
        yield _wrapped(line), _angle((longitude + 180) % 360 - 180, "EW"), False


def _wrapped(line: HostArray) -> HostArray:
    return np.column_stack([line[:, 0], line[:, 1] % 360])


def _round_angles(low: float, high: float, least_step: float) -> HostArray:
    step = round_step(least_step)
    step = step if step <= _STEPS[0] else next((s for s in _STEPS if s >= least_step), _STEPS[-1])
    step = max(step, round_step((high - low) / 100))  # near a pole, a few metres span any longitude
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


def _angle(degrees: float, sides: str) -> str:
    degrees = round(degrees, 8)
    return f"{abs(degrees):.10g}°" + sides[int(degrees < 0)] * (abs(degrees) not in (0, 180))


def _path(placed: HostArray, frame: Frame) -> str:
    """The parts of a line that are in or near the picture."""
    is_near = frame.holds(placed, -WIDTH / 8)
    moves = np.where(np.append(False, is_near[:-1]), "L", "M")[is_near]
    points = placed[is_near].round(1).tolist()
    return "".join(f"{move}{x:g} {y:g}" for move, (x, y) in zip(moves, points, strict=True))


def _label(
    placed: HostArray,
    text: str,
    is_parallel: bool,
    frame: Frame,
    others: list[Label],
) -> list[Label]:
    """At a parallel's left end or a meridian's lower one, if there is room."""
    fine = np.linspace(placed[:-1], placed[1:], 8).reshape(-1, 2)
    if not len(inside := fine[frame.holds(fine, 3)]):
        return []
    x, y = inside[inside[:, 0].argmin() if is_parallel else inside[:, 1].argmax()].tolist()
    if (y > frame.height - 20) if is_parallel else (x < 20):  # that edge is for the other kind
        return []
    room = 7 * len(text) + 6
    is_free = all(abs(x - other[0]) > room or abs(y - other[1]) > 14 for other in others)
    return [(x, y, text)] if is_free and y > 14 and x < WIDTH - room else []


def _scale_bar(frame: Frame) -> tuple[float, str]:
    unit = SPHERES[_METRIC].radius / frame.scales[0]  # in km
    length = round_step(60 * unit)
    return length / unit, f"{length:,g} km" if length >= 1 else f"{1000 * length:g} m"
