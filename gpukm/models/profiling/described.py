"""The profile of columns that were not fitted. One pass reads them, in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from gpukm.backends import device_of
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.data.dask_chunks import is_dask
from gpukm.data.inputs import on_host
from gpukm.data.opening import open_source
from gpukm.data.stats import LARGEST_VALUE
from gpukm.models.profile import CategoryShares, Profile
from gpukm.models.profiling import separation
from gpukm.models.profiling.fitted import deviations_of, distinct_names, without_columns
from gpukm.models.profiling.membership import Membership, Sample
from gpukm.models.profiling.totals import CategoryTotals, NumberTotals
from gpukm.sources.categories import MOST_CATEGORIES
from gpukm.sources.frames import is_frame, names_of
from gpukm.sources.source import SCAN_VALUES, Source

if TYPE_CHECKING:
    from gpukm.io.cells import Cells


class Summary(NamedTuple):
    """A profile whose centres are means, and what a chart needs of its columns of numbers."""

    profile: Profile
    means: HostArray  # of all the rows
    variances: HostArray
    sample: Sample


class NumberColumns(NamedTuple):
    source: Source
    names: tuple[str, ...]


def opened(describe: Any, names: Any, table: "Cells | None", n: int) -> "Cells | NumberColumns":
    """What a user passes as `describe`. `table` has X's own columns, if any, of its n rows."""
    if _are_names(describe := [describe] if isinstance(describe, str) else describe, table, n):
        if table is None:
            raise ValueError(
                f"describe names the columns {list(describe)!r:.200}, but X is no frame or table "
                "file: pass the columns themselves, as a frame"
            )
        return table.chosen(describe)
    if is_dask(describe) and hasattr(describe, "index"):  # a frame or a series, which may hold text
        describe = describe.compute()
    if device_of(describe) is not None:
        describe = _from_device(describe)
    elif hasattr(type(describe), "to_frame"):  # a series
        describe = describe.to_frame()
    if _is_sparse_frame(describe):
        describe, names = describe.sparse.to_coo(), names_of(describe) if names is None else names
    elif isinstance(describe, list | tuple | np.ndarray) and all(map(_is_cell, describe[:1])):
        describe = {"column 1": describe}
    if is_frame(describe) or isinstance(describe, Mapping):
        from gpukm.io.cells import Cells

        cells = Cells.of_frame(describe, "describe")
        return cells if names is None else replace(cells, names=_checked(names, len(cells.names)))
    source = open_source(describe, NumpyBackend(), "describe")
    given = source.columns if names is None else _checked(names, source.shape[1])
    return NumberColumns(source, distinct_names(given, source.shape[1]))


def _are_names(items: Any, table: "Cells | None", n: int) -> bool:
    """As many strings as there are rows are a column's cells, unless they all name columns."""
    if not (isinstance(items, list | tuple) and items and all(isinstance(i, str) for i in items)):
        return False
    return len(items) != n or (table is not None and set(items) <= set(table.names))


def _is_cell(item: Any) -> bool:
    return len(getattr(item, "shape", ())) == 0 and not isinstance(item, list | tuple)


def _is_sparse_frame(frame: Any) -> bool:
    """pandas' has `sparse` if all its columns are."""
    is_sparse = is_frame(frame) and hasattr(frame, "sparse")
    return is_sparse and all(getattr(kind, "fill_value", None) == 0 for kind in frame.dtypes)


def _from_device(values: Any) -> Any:
    return values.get() if hasattr(values, "indptr") else on_host(values, "describe")


def _checked(names: Sequence[Any], width: int) -> list[str]:
    if isinstance(names, str) or len(names) != width:
        raise ValueError(f"names must have a name for each of the {width:,} columns of describe")
    return list(map(str, names))


def summary_of(columns: "Cells | NumberColumns", members: Membership) -> Summary:
    n = columns.source.shape[0] if isinstance(columns, NumberColumns) else columns.n
    if n != len(members.labels):
        raise ValueError(
            f"describe must have a row for each of the {len(members.labels):,} rows of X, in "
            f"their order, but it has {n:,}"
        )
    if not isinstance(columns, NumberColumns):
        return _of_cells(columns, members)
    source, (n, d) = columns.source, columns.source.shape
    width = d if source.stored is None else source.stored // n + 1
    pieces = source.pieces(SCAN_VALUES // max(width, 1) + 1)
    return _summed(((_in_float64(each), []) for each in pieces), columns.names, [], members, width)


def _in_float64(piece: Any) -> Any:
    """A copy, as the user's array must not change."""
    if not issparse(piece):
        return np.array(piece, np.float64, order="C")
    rows = csr_array(piece, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows


def _of_cells(cells: "Cells", members: Membership) -> Summary:
    from gpukm.io.cells import CellReader, ReadAgain

    names, reader = distinct_names(cells.names, len(cells.names)), CellReader(cells)
    while True:
        numbers = [name for place, name in enumerate(names) if place not in reader.texts]
        texts = {names[place]: CategoryTotals(members.k + 1) for place in sorted(reader.texts)}
        with suppress(ReadAgain), closing(reader.batches()) as batches:
            summary = _summed(batches, numbers, list(texts.values()), members, len(numbers))
            break
    categories, scores, notes = {}, dict(summary.profile.separations), []
    for place, (name, totals) in zip(sorted(reader.texts), texts.items(), strict=True):
        if problem := _why_not_described(totals, reader.texts[place]):
            notes.append(f"{name!r} is not described, as {problem}.")
            continue
        shown, masses = totals.masses()
        with np.errstate(invalid="ignore"):
            shares = masses[:-1] / masses[:-1].sum(axis=1, keepdims=True)
        overall = masses.sum(axis=0) / masses.sum()
        categories[name] = CategoryShares(names=shown, shares=shares, overall=overall)
        scores[name] = separation.of_categories(masses[:-1], int(members.sizes.sum()))
    scores = {name: scores[name] for name in names if name in scores}
    profile = replace(
        summary.profile, categories=categories, separations=scores, notes=tuple(notes)
    )
    return summary._replace(profile=profile)


def _why_not_described(totals: CategoryTotals, stray_word: str | None) -> str | None:
    if not (totals.tally.overflows or totals.tally.is_mostly_unique):
        return None if totals.masses()[0] else "it is empty in every row that was clustered"
    how = f"over {MOST_CATEGORIES:,} values" if totals.tally.overflows else "mostly unique values"
    if stray_word is None:
        return f"it is text with {how}, as names and ids are: describe a coarser column"
    return (
        f"{stray_word[:40]!r} makes it text, with {how}: correct that cell or, if it marks a "
        "missing value, name it in --na-values"
    )


def _summed(
    batches: Iterator[tuple[Any, list[Any]]],
    names: Sequence[str],
    texts: list[CategoryTotals],
    members: Membership,
    width: int,
) -> Summary:
    """Of the numbers. Each batch also has a `Categorized` for each of the `texts`."""
    sample, totals = members.sample(width), NumberTotals(members.k + 1, len(names))
    start, sampled = 0, []
    for rows, parts in batches:
        stop, values = start + rows.shape[0], rows.data if issparse(rows) else rows
        if stop > len(members.labels):
            break
        values[~(np.abs(values) <= LARGEST_VALUE)] = np.nan  # such as a ratio's infinity
        groups, weights = members.within(start, stop)
        totals.add(rows, groups, weights)
        for text, part in zip(texts, parts, strict=True):
            text.add(part, groups, weights)
        first, end = sample.positions.searchsorted([start, stop])
        sampled.append(rows[sample.positions[first:end] - start])
        start = stop
    if not start == stop == len(members.labels):
        raise ValueError(f"the table no longer has the {len(members.labels):,} rows of the fit")
    rows = vstack(sampled, "csr") if issparse(sampled[0]) else np.concatenate(sampled)
    group_means, means, variances = totals.moments()
    return summary_from(
        names, group_means[:-1], means, variances, sample._replace(rows=rows), members
    )


def summary_from(
    names: Sequence[str],
    centers: HostArray,
    means: HostArray,
    variances: HostArray,
    sample: Sample,
    members: Membership,
) -> Summary:
    profile = replace(
        without_columns(members),
        columns=tuple(names),
        centers=centers,
        deviations=deviations_of(centers, means, variances),
        separations=dict(zip(names, separation.of_numbers(sample).tolist(), strict=True)),
        variance_shares=variances / (variances.sum() or 1),
    )
    return Summary(profile, means, variances, sample)


def attached(profile: Profile, described: Profile) -> Profile:
    return replace(profile, described=described, notes=profile.notes + described.notes)
