"""The summary that a workbook gets beside the table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukm.io.workbook import Cell, Heading, Summary
from gpukm.models.profiling import described
from gpukm.models.profiling.printing import commonest_category, shortened
from gpukm.report import words
from gpukm.report.findings import Findings

_MOST_SEGMENTS, _MOST_COLUMNS, _MOST_CATEGORIES = 1000, 50, 50
_LONGEST_TEXT = 2000  # characters
_PERCENT = "0.0%"

Row = list[Any]


def summary_sheet(findings: Findings) -> Summary:
    clusters = findings.largest(_MOST_SEGMENTS)
    rows = list(_overview(findings, clusters))
    widths = [10, 10, 8, 50, *(min(max(len(name) + 2, 14), 30) for name in rows[0][4:])]
    if len(clusters) < (k := np.count_nonzero(findings.members.sizes)):
        rows.append([f"These are the {len(clusters):,} largest of {k:,} clusters."])
    for summary in findings.summaries:
        for name in summary.profile._telling_columns(_MOST_COLUMNS):
            if name in summary.profile.categories:
                rows += [[], *_shares(findings, summary, name, clusters)]
    return Summary(rows, widths)


def _overview(findings: Findings, clusters: list[int]) -> Iterator[Row]:
    """Each cluster's size and traits, its mean in each column, and its commonest categories."""
    members, places = findings.members, findings.places
    columns = [
        (s, name) for s in findings.summaries for name in s.profile._telling_columns(_MOST_COLUMNS)
    ]
    names = ["latitude", "longitude"] * (places is not None) + [name for _, name in columns]
    yield [Heading(_text(name)) for name in ("cluster", "rows", "share", "in short", *names)]
    for cluster in clusters:
        found = words.remarks(findings, cluster)
        yield [
            *_size(findings, cluster),
            _text(words.headline(found)) if findings.summaries or found else None,
            *([] if places is None else (Cell.of(x, "0.0000") for x in places[cluster].tolist())),
            *(_value(summary, name, cluster) for summary, name in columns),
        ]
    if members.noise:
        yield ["noise", members.noise, Cell.of(members.noise / members.dropped.n_kept, _PERCENT)]
    blanks = [None] * (len(names) - len(columns) + 1)
    yield [
        *_size(findings, None),
        *blanks,
        *(_value(summary, name, None) for summary, name in columns),
    ]


def _size(findings: Findings, cluster: int | None) -> Row:
    members = findings.members
    if cluster is None:
        return [Heading("all"), members.dropped.n_kept, Cell.of(1, _PERCENT)]
    return [cluster, int(members.sizes[cluster]), Cell.of(float(members.shares[cluster]), _PERCENT)]


def _value(summary: described.Summary, name: str, cluster: int | None) -> Any:
    """Of all the rows, if `cluster` is None."""
    profile = summary.profile
    if name in profile.categories:
        return commonest_category(profile, cluster, name)
    place = profile.columns.index(name)
    mean = float(summary.means[place] if cluster is None else profile.centers[cluster, place])
    decimals = words.decimals(summary.means[place], math.sqrt(summary.variances[place]))
    return Cell.of(mean, "#,##0" + ("." + "0" * decimals) * bool(decimals))


def _shares(
    findings: Findings, summary: described.Summary, name: str, clusters: list[int]
) -> Iterator[Row]:
    """Of the column's commonest categories."""
    each = summary.profile.categories[name]
    kept = np.sort(np.argsort(-each.overall, kind="stable")[:_MOST_CATEGORIES])
    title = f"share of its rows, by {name}"
    names = "cluster", "rows", "share", title, *(each.names[place] for place in kept)
    yield [Heading(_text(text)) for text in names]
    for cluster in [*clusters, None]:
        shares = each._of(cluster)[kept].tolist()
        yield [*_size(findings, cluster), None, *(Cell.of(share, _PERCENT) for share in shares)]


def _text(text: str) -> str:
    return shortened(text, _LONGEST_TEXT)
