"""Typical rows: those of the sample that are nearest to the middle of their segment."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.models.profiling import fitted
from gpukm.models.profiling.described import NumberColumns
from gpukm.models.profiling.membership import Sample
from gpukm.models.profiling.printing import shortened
from gpukm.report.findings import Findings
from gpukm.report.memory import release_unused

_ROWS = 3  # of each segment
_MOST_COLUMNS, _MOST_UNUSED, _MOST_DESCRIBED = 10, 2, 3
_LINE_CHARACTERS = 100  # that a printed page holds
_LONGEST_CELL = 32
_LONG_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]{5,}(e[+-][0-9]{2})?")


class TypicalRows(NamedTuple):
    names: list[str]
    rows: list[tuple[int, int, list[str]]]  # a segment, a row's number from 1, and its cells


class _Column(NamedTuple):
    place: int  # for the order in which they are shown
    name: str
    cells: list[str]


def typical_rows(findings: Findings, compared: Any, clusters: list[int]) -> TypicalRows | None:
    """`compared` are the sample's rows as the metric sees them."""
    sample = findings.sample
    assert sample is not None
    chosen = [row for cluster in clusters for row in _most_central(compared, sample, cluster)]
    if not chosen:
        return None
    ascending, order = np.unique(chosen, return_inverse=True)
    shown, room = list[_Column](), _LINE_CHARACTERS
    for column in _columns(findings, sample, ascending):
        width = max(min(len(column.name), _LONGEST_CELL), *map(len, column.cells)) + 2
        if width <= room and len(shown) < _MOST_COLUMNS:
            shown, room = [*shown, column], room - width
    shown.sort(key=lambda column: column.place)
    rows = [
        (
            int(sample.labels[row]),
            int(sample.positions[row]) + 1,
            [each.cells[at] for each in shown],
        )
        for row, at in zip(chosen, order, strict=True)
    ]
    return TypicalRows([shortened(column.name, _LONGEST_CELL) for column in shown], rows)


def _most_central(compared: Any, sample: Sample, cluster: int) -> list[int]:
    if not len(own := np.flatnonzero(sample.labels == cluster)):
        return []
    rows = compared[own]
    mean = fitted.means_and_variances(rows, sample.weights[own])[0]
    if issparse(rows):
        distances = np.ravel(rows.multiply(rows).sum(axis=1)) - 2 * (rows @ mean)
    else:
        distances = np.square(rows - mean).sum(axis=1)
    return own[np.argsort(distances, kind="stable")[:_ROWS]].tolist()


def _columns(findings: Findings, sample: Sample, rows: HostArray) -> Iterator[_Column]:
    """The most wanted first: unused ones, such as names and ids, and then the telling ones."""
    telling, described = _telling(findings), list[str]()
    if findings.described is not None:
        described = findings.described.profile._best_columns(_MOST_DESCRIBED)
    names = [] if findings.table is None else findings.table.names
    wanted = dict.fromkeys(
        [*findings.unused_columns[:_MOST_UNUSED], *telling[:2], *described, *telling[2:]]
    )
    found: dict[str, _Column] = {}
    for table in findings.table, findings.describe:
        if table is None or isinstance(table, NumberColumns):
            continue
        own = table.names
        if places := [own.index(name) for name in wanted if name in own and name not in found]:
            release_unused()
            first, picked = len(names) * bool(found), table.at(places).rows(sample.positions[rows])
            for place, texts in zip(places, zip(*picked, strict=True), strict=True):
                found[own[place]] = _Column(first + place, own[place], list(map(_shown, texts)))
    given = fitted.in_given_units(findings.model, sample.rows[rows])
    features, categorical = findings.features, {c.name: c for c in findings.model._categorical}
    for name in wanted:
        if name in found:
            yield found[name]
        elif column := categorical.get(name):
            codes = given[:, column.features].argmax(axis=1).tolist()
            cells = [_shown(column.categories[code]) for code in codes]
            yield _Column(column.start - len(features), name, cells)
        elif name in features:
            values = given[:, [place := features.index(name)]]
            values = np.ravel(values.toarray() if issparse(values) else values).tolist()
            yield _Column(place - len(features), name, list(map(_shown, values)))


def _telling(findings: Findings) -> list[str]:
    if findings.fitted is None:  # places
        return list(findings.features)
    return findings.fitted.profile._best_columns(_MOST_COLUMNS)


def _shown(cell: str | float) -> str:
    """As it was typed, but without the last of very many decimals."""
    if isinstance(cell, str) and not _LONG_DECIMAL.fullmatch(cell.strip()):
        return shortened(cell.strip(), _LONGEST_CELL)
    return f"{value:.0f}" if 1e6 <= abs(value := float(cell)) < 1e15 else f"{value:.6g}"
