"""Categorical columns as features: each category gets an *indicator*, 1 in its rows and else 0."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.sources.categories import EMPTY_WORDS, key_of
from gpukm.sources.coded import codes_of_keys
from gpukm.sources.source import Source

_UNSEEN, _EMPTY = -1, -2


class CategoricalColumn(NamedTuple):
    name: str
    categories: tuple[str, ...]  # as they are shown
    start: int  # the first of its indicators, among the features

    @property
    def features(self) -> slice:
        """Its indicators' places among the model's `columns`, in the order of `categories`."""
        return slice(self.start, self.start + len(self.categories))


def laid_out(
    names: Sequence[str], categories: dict[int, tuple[str, ...]]
) -> tuple[tuple[CategoricalColumn, ...], tuple[str, ...]]:
    """The categorical columns, and all the features' names. `categories` are by X's column."""
    categorical, features = [], list[str]()
    for place, name in enumerate(names):
        if place in categories:
            categorical.append(CategoricalColumn(name, categories[place], len(features)))
            features += [f"{name}={category}" for category in categories[place]]
        else:
            features.append(name)
    return tuple(categorical), tuple(features)


def places_in_x(categorical: Sequence[CategoricalColumn]) -> tuple[int, ...]:
    places, added = [], 0
    for column in categorical:
        places.append(column.start - added)
        added += len(column.categories) - 1
    return tuple(places)


def names_in_x(
    categorical: Sequence[CategoricalColumn], features: Sequence[str]
) -> tuple[str, ...]:
    """The reverse of `laid_out`."""
    names = list(features)
    for column in reversed(categorical):
        names[column.features] = [column.name]
    return tuple(names)


def are_indicators(categorical: Sequence[CategoricalColumn], d: int) -> HostArray:
    """For each of the d features."""
    mask = np.zeros(d, bool)
    for column in categorical:
        mask[column.features] = True
    return mask


class OneHotSource(Source):
    """A coded source's rows as features. An unseen category has 0 in all its column's indicators.

    An empty cell has NaN in them, as has a word such as NA unless it is one of the categories.
    """

    def __init__(
        self, source: Source, categorical: Sequence[CategoricalColumn], features: tuple[str, ...]
    ) -> None:
        self._source, self._categorical = source, categorical
        self.name, self.columns = source.name, features
        self.shape = source.shape[0], len(features)
        self.dtype, self.integer_bits = center_dtype(source.dtype), source.integer_bits
        self.opening_passes, self.copied_bytes = source.opening_passes, source.copied_bytes
        self.has_cheap_rows = source.has_cheap_rows
        self._tables = list(map(_lookup_table, categorical))
        widths = np.ones(source.shape[1], int)
        widths[list(source.coded)] = [len(column.categories) for column in categorical]
        self._origins = np.arange(len(widths)).repeat(widths)  # each feature's column of X
        starts = 0, *(column.features.stop for column in categorical)
        stops = *(column.start for column in categorical), len(features)
        self._numeric = [slice(*run) for run in zip(starts, stops, strict=True) if run[0] < run[1]]

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        return map(self._features, self._source.pieces(most_rows))

    def row(self, position: int) -> HostArray | None:
        piece = self._source.row(position)
        return None if piece is None else self._features(piece)

    def locate(self, row: int) -> str:
        return self._source.locate(row)

    def column_name(self, column: int) -> str:
        return self._source.column_name(int(self._origins[column]))

    def check_unchanged(self, loaded: bool = False) -> None:
        self._source.check_unchanged(loaded)

    def _features(self, piece: HostArray) -> HostArray:
        rows = np.zeros((len(piece), self.shape[1]), self.dtype)
        for run in self._numeric:  # slices copy several times faster than lists of columns
            rows[:, run] = piece[:, self._origins[run.start] : self._origins[run.stop - 1] + 1]
        row_starts = np.arange(0, rows.size, self.shape[1])
        for column, (known, features) in zip(self._categorical, self._tables, strict=True):
            cells = np.ascontiguousarray(piece[:, self._origins[column.start]])
            nearest = known.searchsorted(cells)  # a NaN finds the NaN at the end
            found = np.where(known[nearest] == cells, features[nearest], _UNSEEN)
            rows.reshape(-1)[(row_starts + found)[found >= 0]] = 1
            rows[(found == _EMPTY) | np.isnan(cells), column.features] = np.nan
        return rows


def _lookup_table(column: CategoricalColumn) -> tuple[HostArray, HostArray]:
    """Codes in rising order, and each one's feature."""
    features = dict.fromkeys(EMPTY_WORDS, _EMPTY)
    features |= {key_of(name): at for at, name in enumerate(column.categories, column.start)}
    codes = np.append(codes_of_keys(features), np.nan)
    order = codes.argsort()
    return codes[order], np.array([*features.values(), _EMPTY])[order]
