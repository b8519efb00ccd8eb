"""A chart for each telling column. These are its numbers; templates/charts.html draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.models.profile import Profile
from gpukm.models.profiling.described import Summary
from gpukm.models.profiling.printing import LONGEST_NAME, shortened
from gpukm.report import words

_MOST_CHARTS = 10  # of the fitted columns, and again of the described ones
_LEAST_SEPARATION = 0.01  # of a fitted column that gets a chart
_MOST_CATEGORIES = 8
_SMALL_SHARE = 0.01  # a smaller segment does not stretch an axis: it may be one outlier
_VERDICTS = (
    (0.5, "Differs strongly"),
    (0.14, "Differs clearly"),
    (_LEAST_SEPARATION, "Differs a little"),
    (0, "Hardly differs"),
)


class Range(NamedTuple):
    """One line of a column of numbers. Positions run from 0 to 1 along the axis."""

    cluster: int | None  # None for all the rows
    quantiles: list[float]  # 5%, 25%, 75% and 95%; empty if the sample has no value
    mean: float | None  # below 0 or above 1 if it is off the axis
    text: str


class Shares(NamedTuple):
    """One line of a categorical column."""

    cluster: int | None
    shares: list[float]


class Chart(NamedTuple):
    column: str
    verdict: str
    ticks: list[tuple[float, str]]
    categories: list[str]  # empty for a column of numbers
    lines: Sequence[Range | Shares]
    has_arrows: bool = False  # for means that are off the axis


def charts(summary: Summary | None, clusters: list[int], every: bool) -> list[Chart]:
    """The most telling first. Unless `every` one is wanted, columns that tell nothing get none."""
    if summary is None or not clusters:
        return []
    profile, found = summary.profile, []
    for name in profile._best_columns(_MOST_CHARTS):
        if (separation := profile.separations[name]) < _LEAST_SEPARATION and not every:
            break
        verdict = next(text for least, text in _VERDICTS if separation >= least)
        chart = Chart(shortened(name, LONGEST_NAME), verdict, [], [], [])
        if name in profile.categories:
            found.append(_with_shares(chart, profile, name, clusters))
        elif not math.isnan(summary.means[place := profile.columns.index(name)]):
            found.append(_with_ranges(chart, summary, place, clusters))
    return found


def _with_shares(chart: Chart, profile: Profile, name: str, clusters: list[int]) -> Chart:
    each = profile.categories[name]
    table, names = np.nan_to_num(np.vstack([each.shares[clusters], each.overall])), each.names
    if len(names) > _MOST_CATEGORIES:
        # A category that fills one segment says more than one that is spread thinly over all.
        interest = (table[:-1] * np.sqrt(profile.shares[clusters, None])).max(axis=0)
        kept = np.sort(np.argsort(-interest, kind="stable")[: _MOST_CATEGORIES - 1])
        table = np.column_stack([table[:, kept], np.delete(table, kept, axis=1).sum(axis=1)])
        names = (*(names[place] for place in kept), f"{len(names) - len(kept):,} others")
    return chart._replace(
        categories=[shortened(category, LONGEST_NAME) for category in names],
        lines=list(map(Shares, [*clusters, None], table.tolist())),
    )


def _with_ranges(chart: Chart, summary: Summary, place: int, clusters: list[int]) -> Chart:
    sample, profile = summary.sample, summary.profile
    values = sample.rows[:, [place]]
    values = (values.toarray() if issparse(values) else values)[:, 0]
    means = np.append(profile.centers[clusters, place], summary.means[place])
    table = np.full((len(means), 4), np.nan)
    for line, cluster in zip(table, [*clusters, None], strict=True):
        own = ~np.isnan(values) & (cluster is None or sample.labels == cluster)
        if own.any():
            line[:] = words.quantiles(values[own], sample.weights[own], [0.05, 0.25, 0.75, 0.95])
    shares = profile.shares[clusters]
    counts = np.append(shares >= min(_SMALL_SHARE, np.median(shares)), True)
    spanned = np.append(table[counts], means[counts])
    ticks = _ticks(float(np.nanmin(spanned)), float(np.nanmax(spanned)))
    low, width = ticks[0], ticks[-1] - ticks[0]
    lines = [
        Range(
            cluster,
            [] if np.isnan(line[0]) else ((line - low) / width).clip(0, 1).tolist(),
            None if np.isnan(mean) else round(float((mean - low) / width), 3),
            words.in_column(summary, place, mean),
        )
        for cluster, line, mean in zip([*clusters, None], table, means, strict=True)
    ]
    return chart._replace(
        ticks=list(zip((ticks - low) / width, _tick_texts(ticks), strict=True)),
        lines=lines,
        has_arrows=any(not 0 <= (line.mean or 0) <= 1 for line in lines),
    )


def _ticks(low: float, high: float) -> HostArray:
    """Two to six round values, which span that range."""
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1)
    step = round_step((high - low) / 4)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step


def round_step(least: float) -> float:
    """The next 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _tick_texts(ticks: HostArray) -> list[str]:
    """Short enough to stand side by side; where they cannot be, only the two ends have any."""
    step = ticks[1] - ticks[0]
    units = (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")
    size, unit = next((each for each in units if max(each[0] / 2, 2e3) <= step < 1e15), (1, ""))
    texts = [f"{tick / size + 0.0:.12g}{unit * bool(tick)}" for tick in ticks]
    fits = max(map(len, texts)) * len(texts) <= 36
    return texts if fits else [texts[0], *[""] * (len(texts) - 2), texts[-1]]
