"""What a fit learns of its categorical columns: the categories, their fills and their weight."""

import math
from dataclasses import replace

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.moments import ColumnTotals
from gpukm.data.preprocessing.one_hot import CategoricalColumn, laid_out, names_in_x, places_in_x
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session


def find_categories(session: Session, options: Preprocessing) -> Preprocessing:
    """The `options` with X's categories. The session then gives an indicator for each."""
    source, categories = session.source, {}
    for column, tally in source.tallies.items():
        tally.refuse_ids(f"column {source.column_name(column)} of {source.name}")
    for column, tally in source.tallies.items():
        if not tally.counts:
            raise ValueError(
                f"no row of {source.name} has a value in column {source.column_name(column)}: "
                "leave it out (on the command line, with --exclude)"
            )
        categories[column] = tuple(tally.names().values())
    names = source.columns or [f"column {place + 1}" for place in range(source.shape[1])]
    categorical, features = laid_out(names, categories)
    session.read_as_one_hot(categorical, features)
    return replace(options, categorical=categorical, has_names=source.columns is not None)


def drop_absent(session: Session, options: Preprocessing, totals: ColumnTotals) -> Preprocessing:
    """Without the categories of only those rows that are dropped or weigh 0, if there are any."""

    def present(column: CategoricalColumn) -> tuple[str, ...]:
        pairs = zip(column.categories, totals.greatest[column.features], strict=True)
        return tuple(category for category, greatest in pairs if greatest)

    before = options.categorical
    if all(present(column) == column.categories for column in before):
        return options
    categorical, features = laid_out(
        names_in_x(before, session.source.columns or ()),
        dict(zip(places_in_x(before), map(present, before), strict=True)),
    )
    session.read_as_one_hot(categorical, features)
    return replace(options, categorical=categorical)


def with_modes(medians: HostArray, options: Preprocessing, totals: ColumnTotals) -> HostArray:
    """The fills of "median": a categorical column's is its commonest category."""
    for column in options.categorical:
        medians[column.features] = 0
        medians[column.start + totals.sums[column.features].argmax()] = 1
    return medians


def typical_deviation(deviations: HostArray) -> float:
    """The root mean square of the numeric columns' standard deviations; 1 if none varies."""
    if not len(varying := deviations[deviations > 0]):
        return 1.0
    largest = float(varying.max())
    return largest * math.sqrt(math.fsum(np.square(varying / largest)) / len(varying))


def indicator_divisor(mismatch: float, metric: str) -> float:
    """That which puts two categories `mismatch` apart. They differ in two indicators."""
    return {"manhattan": 2, "chebyshev": 1}.get(metric, math.sqrt(2)) / mismatch
