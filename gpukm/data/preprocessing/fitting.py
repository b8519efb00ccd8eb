"""Learning a `Preprocessing` from a fit's rows, and making a session read its rows through one."""

import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.preprocessing import categorical
from gpukm.data.preprocessing.moments import ColumnTotals, column_totals, standard_deviations
from gpukm.data.preprocessing.one_hot import are_indicators
from gpukm.data.preprocessing.quantiles import column_quantiles
from gpukm.data.preprocessing.source import View
from gpukm.data.preprocessing.tiles import tiles
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.integers import FLOAT64_BITS
from gpukm.sources.source import Source

_QUARTILES = Fraction(1, 4), Fraction(1, 2), Fraction(3, 4)
_MOST_LISTED = 5
_FEW_STEPS = 1000  # of float64, across a column's range


def learn(
    session: Session,
    options: Preprocessing,
    metric: str,
    weights: HostArray | None,
    on_progress: Callable[[int, float], None],
) -> Preprocessing:
    """Fits the `options` to the session's rows, which it then gives preprocessed.

    Rows are dropped or filled first, and the scale is that of what results.
    """
    source, dtype = session.source, center_dtype(session.source.dtype)
    if source.stored is not None:
        raise ValueError(
            f"scale and missing need dense rows, and {source.name} is sparse: centring would fill "
            "it, and an entry that it does not store is 0. scikit-learn's MaxAbsScaler scales "
            "a sparse matrix"
        )
    if not options.rescales and options.missing == "error":  # there is nothing to learn
        apply(session, options, dtype, omit_dropped=True)
        return options
    rereads = options.missing == "median" or options.scale in ("standard", "robust")
    rereads |= options.rescales and options.scale is None  # for the weight of a mismatch
    data = Dataset.load(session, MemoryNeeds(rereads=rereads), weights, on_progress=on_progress)
    needs_sums = (
        options.missing == "mean" or options.scale == "standard" or bool(options.categorical)
    )
    totals = column_totals(data, options, needs_sums)
    dropped = _dropped_rows(source, totals.dropped)
    _check_some_are_left(data, source, totals, dropped)
    if (fewer := categorical.drop_absent(session, options, totals)) is not options:
        session.preprocessing_passes = data.n_passes - source.opening_passes
        del data  # which may hold all the rows
        return learn(session, fewer, metric, weights, on_progress)
    weights = None if weights is None else dropped.kept(weights)

    learned = options
    if options.imputes:
        if options.missing == "mean":
            fills = totals.means()
        else:
            (fills,) = column_quantiles(data, options, totals, weights, [Fraction(1, 2)])
            fills = categorical.with_modes(fills, options, totals)
        learned = replace(options, fills=fills.astype(dtype).astype(np.float64))
    if options.rescales:
        learned = _with_scale(data, learned, totals, weights, metric)
    session.preprocessing_passes = data.n_passes - source.opening_passes
    if (
        options.rescales
        or options.longitude_first
        or len(dropped.positions)
        or totals.missing_weights.any()
        or (
            options.imputes and weights is not None  # a row of weight 0 may lack a value
        )
    ):
        session.read_through(View(learned, dtype, dropped, omits_dropped=True))
    return learned


def check_wide_integers(session: Session) -> None:
    """Refuses a column of integers whose differences are lost when float64 rounds them."""
    source = session.source
    if source.integer_bits <= FLOAT64_BITS or source.stored is not None:
        return
    data = Dataset.load(session, MemoryNeeds(rereads=False))
    totals = column_totals(data, Preprocessing(missing="mean"), sums=False)
    session.preprocessing_passes = data.n_passes - source.opening_passes
    for column, (least, greatest) in enumerate(zip(totals.least, totals.greatest, strict=True)):
        size = max(-least, greatest)
        if 2**FLOAT64_BITS <= size <= 2**64 and greatest - least < _FEW_STEPS * np.spacing(size):
            raise ValueError(
                f"column {source.column_name(column)} of {source.name} has integers near "
                f"{size:.3g} that are too close together for float64, which rounds them to steps "
                f"of {np.spacing(size):.0f}: subtract an offset from them first"
            )


def apply(
    session: Session, preprocessing: Preprocessing, least_dtype: np.dtype[Any], omit_dropped: bool
) -> None:
    """Makes the session preprocess its rows as the fit did. Finding dropped rows takes a pass."""
    source = session.source
    for array in preprocessing.arrays.values():
        if source.shape[1] != len(array):
            raise ValueError(
                f"{source.name} has {source.shape[1]} columns, but the model has {len(array)}"
            )
    if preprocessing.longitude_first and source.stored is not None:
        raise ValueError(f"the model's longitude comes first, so {source.name} must be dense")
    if source.stored is not None:
        if not preprocessing.rescales:
            return
        raise ValueError(f"the model scales its columns, so {source.name} must be dense")
    found: list[HostArray] = []
    if preprocessing.missing == "drop":
        found = Dataset.load(session, MemoryNeeds(rereads=False)).parts.reduce(
            _incomplete, operator.add
        )
    if found or preprocessing.arrays or preprocessing.longitude_first:
        dtype = np.result_type(center_dtype(source.dtype), least_dtype)
        dropped = _dropped_rows(source, found)
        if omit_dropped and not dropped.n_kept:
            raise ValueError(f"every row of {source.name} has a missing value, and is dropped")
        session.read_through(View(preprocessing, dtype, dropped, omit_dropped))


def _incomplete(local: LocalData) -> list[HostArray]:
    every = tiles(local, Preprocessing(missing="drop"))
    return [tile.dropped for tile in every if len(tile.dropped)]


def _dropped_rows(source: Source, found: list[HostArray]) -> DroppedRows:
    n = source.shape[0]
    return DroppedRows(n, np.sort(np.concatenate(found))) if found else DroppedRows.none(n)


def _with_scale(
    data: Dataset,
    learned: Preprocessing,
    totals: ColumnTotals,
    weights: HostArray | None,
    metric: str,
) -> Preprocessing:
    d, mismatch = data.shape[1], learned.categorical_weight
    indicators = are_indicators(learned.categorical, d)
    offsets, spreads = np.zeros(d), np.ones(d)
    if learned.scale is not None:
        offsets, spreads = _offsets_and_spreads(data, learned, totals, weights)
    elif not indicators.all():  # the numbers keep their units, so a mismatch must take those
        deviations = standard_deviations(data, learned, totals, totals.means(learned.fills))
        mismatch *= categorical.typical_deviation(deviations[~indicators])
    spreads = np.where(indicators, categorical.indicator_divisor(mismatch, metric), spreads)
    return replace(
        learned,
        offsets=np.where(indicators, 0.0, offsets),
        divisors=np.where(spreads > 0, spreads, 1.0),
    )


def _offsets_and_spreads(
    data: Dataset, learned: Preprocessing, totals: ColumnTotals, weights: HostArray | None
) -> tuple[HostArray, HostArray]:
    if learned.scale == "minmax":
        return totals.least, totals.greatest - totals.least
    if learned.scale == "standard":
        means = totals.means(learned.fills)
        return means, standard_deviations(data, learned, totals, means)
    lower, median, upper = column_quantiles(data, learned, totals, weights, _QUARTILES)
    return median, upper - lower


def _check_some_are_left(
    data: Dataset, source: Source, totals: ColumnTotals, dropped: DroppedRows
) -> None:
    if totals.weights.all():
        return
    if len(dropped.positions):  # only a further pass can tell which columns are to blame
        totals = column_totals(data, Preprocessing(missing="mean"), sums=False)
    row = "row" if data.weights is None else "row of non-zero weight"
    if not len(empty := np.flatnonzero(totals.weights == 0)):
        worst = source.column_name(int(totals.missing_weights.argmax()))
        raise ValueError(
            f"every {row} of {source.name} has a missing value, most often in column {worst}, so "
            "none would be left: fill them in with --missing mean (in Python, missing='mean')"
        )
    names = ", ".join(map(source.column_name, empty[:_MOST_LISTED].tolist()))
    more = f" and {len(empty) - _MOST_LISTED} more" * (len(empty) > _MOST_LISTED)
    raise ValueError(
        f"no {row} of {source.name} has a value in column{'s' * (len(empty) > 1)} {names}{more}: "
        f"leave {'them' if len(empty) > 1 else 'it'} out (on the command line, with --exclude)"
    )
