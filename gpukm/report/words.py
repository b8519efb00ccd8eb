"""A segment's traits in plain words. A report calls the clusters segments, as its readers do."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.data import sphere
from gpukm.models.profile import Trait
from gpukm.models.profiling.described import Summary
from gpukm.models.profiling.printing import LONGEST_NAME, percent, shortened
from gpukm.report.findings import Findings

_MOST_NUMBERS, _MOST_CATEGORIES = 4, 2  # a segment's traits of each kind, fitted or described
_CANDIDATES = 12  # of the columns of numbers, from which those are chosen
_ECHO = 0.85  # the correlation from which two columns say nearly the same
_NEARLY = 0.8  # times the strongest of those
_FAR, _NEAR = 1.5, 0.5  # standard deviations


class Remark(NamedTuple):
    """It reads "`column`: `text`"."""

    column: str
    text: str
    gist: str  # for a headline; empty if another remark says the same
    sign: int  # 1 if it is above the overall, -1 if below, and 0 for a place
    is_described: bool = False


def number(value: float, typical: float | None = None, spread: float = 0) -> str:
    """Three digits or all the whole ones, and more if a column's `spread` is smaller than that."""
    if not math.isfinite(value):
        return "–"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.3g}"
    is_year = typical is not None and 1800 < typical < 2200 and spread < 100
    return f"{value:{'' if is_year else ','}.{decimals(value, spread)}f}"


def decimals(value: float, spread: float) -> int:
    sizes = [(2, abs(value)), (1, spread)]
    needed = [digits - math.floor(math.log10(size)) for digits, size in sizes if size > 0]
    return min(max([0, *needed]), 9)


def in_column(summary: Summary, place: int, value: float) -> str:
    return number(value, summary.means[place], math.sqrt(summary.variances[place]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _place_name(latitude: float, longitude: float, digits: int) -> str:
    longitude = (longitude + 180) % 360 - 180
    north_south, east_west = "NS"[int(latitude < 0)], "EW"[int(longitude < 0)]
    return f"{abs(latitude):.{digits}f}°{north_south} {abs(longitude):.{digits}f}°{east_west}"


def remarks(findings: Findings, cluster: int) -> list[Remark]:
    """What sets it apart: first in the fitted columns, and then in the described ones."""
    found = _on_place(findings, cluster)
    for summary in findings.summaries:
        profile = summary.profile
        traits = profile._number_traits(cluster, np.abs(profile.deviations[cluster]), _CANDIDATES)
        leading = without_echoes(summary, {trait.column: abs(trait.deviation) for trait in traits})
        traits = sorted(traits, key=lambda trait: trait.column not in leading)[:_MOST_NUMBERS]
        categories = profile._category_traits(cluster)[:_MOST_CATEGORIES]
        echoes = [trait for trait in traits if trait.column not in leading]
        for trait in sorted(traits + categories, key=lambda trait: -abs(trait.deviation)):
            remark = _remark(summary, cluster, trait)
            is_weak = trait.category is not None and trait.share <= 0.5
            if trait in echoes or (is_weak and summary is findings.described and found):
                remark = remark._replace(gist="")
            found.append(remark._replace(is_described=summary is findings.described))
    return found


def without_echoes(summary: Summary, strengths: dict[str, float]) -> list[str]:
    """One of each set of columns that say nearly the same, as length, width and weight do.

    The strongest come first, in `strengths` and in the result. Among nearly equal ones the table's
    first is taken, so that every segment is described by the same.
    """
    columns, kept = summary.profile.columns, list[str]()
    places = {name: columns.index(name) for name in strengths if name in columns}
    alike = _correlations(summary, list(places.values())) >= _ECHO
    echoes = {name: set(compress(places, row)) for name, row in zip(places, alike, strict=True)}
    left = dict(strengths)
    while left:
        name, strength = next(iter(left.items()))
        group = {name} | (echoes.get(name, set()) & left.keys())
        close = (each for each in group if left[each] >= _NEARLY * strength)
        kept.append(min(close, key=lambda each: places.get(each, 0)))
        group |= echoes.get(kept[-1], set())
        left = {each: value for each, value in left.items() if each not in group}
    return kept


def _correlations(summary: Summary, places: list[int]) -> HostArray:
    """Their sizes, between these columns of the sample."""
    values = summary.sample.rows[:, places]
    values = (values.toarray() if issparse(values) else values) - summary.means[places]
    values = np.nan_to_num(values.T) * np.sqrt(
        summary.sample.weights / summary.sample.weights.sum()
    )
    lengths = np.sqrt(np.square(values).sum(axis=1, keepdims=True))
    units = values / np.where(lengths > 0, lengths, 1)
    return np.abs([(units * each).sum(axis=1) for each in units])


def headline(found: Sequence[Remark]) -> str:
    text = ", ".join([remark.gist for remark in found if remark.gist][:2])
    return text[:1].upper() + text[1:] or "Close to the average in every column"


def _remark(summary: Summary, cluster: int, trait: Trait) -> Remark:
    column, strength = shortened(trait.column, LONGEST_NAME), abs(trait.deviation)
    if trait.category is not None:
        category = shortened(trait.category, LONGEST_NAME)
        how_often = "mostly" if trait.share > 0.5 else "more often"
        how_often = "all" if percent(trait.share) == "100%" else how_often
        text = f"{percent(trait.share)} {category}, against {percent(trait.overall)} overall"
        return Remark(column, text, f"{how_often} {category} ({column})", 1)
    place = summary.profile.columns.index(trait.column)
    own, overall = summary.profile.centers[cluster, place], summary.means[place]
    degree = "very " if strength >= _FAR else "" if strength >= _NEAR else "slightly "
    level = degree + ("high" if trait.deviation > 0 else "low")
    text = (
        f"{in_column(summary, place, own)} on average, "
        f"against {in_column(summary, place, overall)} overall"
    )
    return Remark(column, text, f"{level} {column}", 1 if trait.deviation > 0 else -1)


def _on_place(findings: Findings, cluster: int) -> list[Remark]:
    if (places := findings.places) is None or (sample := findings.sample) is None:
        return []
    if not (own := sample.labels == cluster).any():
        return []
    both = np.vstack([places[cluster], findings.in_degrees(sample.rows[own])])
    vectors = sphere.unit_vectors(both, "haversine-km")
    kilometres = sphere.to_arcs(np.square(vectors[1:] - vectors[0]).sum(axis=1), "haversine-km")
    half, most = quantiles(kilometres, sample.weights[own], [0.5, 0.9])
    text = (
        f"half of its rows are within {_length(half)} of the centre, "
        f"and nine in ten within {_length(most)}"
    )
    latitude, longitude = places[cluster]
    return [
        Remark(
            "Reach", text, f"around {_place_name(latitude, longitude, 2 if most > 10 else 4)}", 0
        )
    ]


def _length(kilometres: float) -> str:
    value, unit = (kilometres, "km") if kilometres >= 1 else (round(1000 * kilometres), "m")
    return f"{float(f'{value:.2g}'):,g} {unit}"


def quantiles(values: HostArray, weights: HostArray, shares: Sequence[float]) -> list[float]:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf").tolist()
