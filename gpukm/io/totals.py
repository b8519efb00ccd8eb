"""Rows of totals, subtotals and averages, which would spoil a clustering.

A label alone proves little: "Total Recall" is a film, and "Average" a rating. So a labelled row is
compared with the runs of unlabelled rows above and below it, and with all of them.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.backends.protocol import HostArray
from gpukm.io.numbers import matches, text_of
from gpukm.sources.categories import Tally
from gpukm.sources.coded import codes_of_keys
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

_TOTALS = (
    "(?:sub|sous|grand|tussen)?-?tota(?:l|ls|le|li|les|is|ux|al|lt)|sums?|summ?a|som|somm?[ae]"
    "|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis|razem|ogółem|celkem"
    "|összesen|yhteensä|i alt|toplam|jumlah|итог|итого|всего|разом|σύνολο|overall|combined"
    "|mean|average|avg|median|mittelwert|durchschnitt|moyenne|promedio|media|média|gemiddelde"
)
_UNSPACED = "合計|合计|小計|小计|总计|總計|総計|平均|합계|소계|총계"
_WHOLE = "all|alle|todos|tous|ensemble|σ|∑|計|min|max|minimum|maximum|count|std|sd|stdev"
# The word starts or ends the cell, as in "Total (EUR)" and "North total".
_LABEL = (
    rf"(?is)[\s*_(\[=-]*(?:(?:{_TOTALS})(?:[\s:*_(),.\]/=-].*)?|.*[\s_(-](?:{_TOTALS})|{_WHOLE}"
    rf"|.*(?:{_UNSPACED}).*)[\s:*_).\]=-]*"
)
_ANY_WORD = f"(?:^|[^a-z])(?:{_TOTALS}|{_WHOLE})(?:[^a-z]|$)|{_UNSPACED}"
_PLAIN_LABEL = r"(?i)\W*(?:sub|grand)?\W?totals?\W*"
_MOST_REPORT_ROWS = 10_000  # a longer table may be a vocabulary, with a row for the word "total"
_MOST_USES = 1 << 15  # of one label; beyond them it is a category, as the rating "Average" is
_LONGEST_LABEL = 80  # bytes
_MOST_COLUMNS = 16  # that are compared
_MOST_VALUES = 1 << 18  # that are held
_LEAST_SUMMANDS = 8  # of a total without a label; fewer add up by chance too often
_LONGEST_RUN = 2048  # between two such totals


Labels = list[tuple[HostArray, Any]]  # rows, and an Arrow array of their labels


def find_labels(columns: list[Any]) -> Labels:
    """The cells that call their row a total or the like."""
    found = []
    for cells in columns:
        if (text := text_of(cells)).isdigit():
            continue
        is_short = pc.less_equal(pc.binary_length(cells), _LONGEST_LABEL)
        short = cells.filter(is_short) if is_short.false_count else cells
        # One search for a word in all the text is much faster than a match of each cell.
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(short)], short), " ")
        lower = pc.ascii_lower(joined) if text.isascii() else pc.utf8_lower(joined)
        if pc.match_substring_regex(lower, _ANY_WORD).true_count:
            is_label = pc.and_(is_short, matches(cells, _LABEL))
            found.append((np.flatnonzero(is_label), cells.filter(is_label)))
    return found


class LabelledRows:
    """Collects what `find_labels` finds in each batch, but for labels that very many rows have."""

    def __init__(self) -> None:
        self.found: Labels = []
        self._uses = Counter[str]()
        self._common: set[str] = set()

    def add(self, start: int, labels: Labels) -> None:
        """`start` is the batch's first row."""
        known = len(self._common)
        for _, texts in labels:
            for each in pc.value_counts(texts.filter(pc.invert(matches(texts, _PLAIN_LABEL)))):
                self._uses[text := each["values"].as_py()] += each["counts"].as_py()
                if self._uses[text] > _MOST_USES:
                    self._common.add(text)
        if len(self._common) > known:
            self.found = self._rare(self.found)
        self.found += self._rare([(start + rows, texts) for rows, texts in labels])

    def _rare(self, labels: Labels) -> Labels:
        common = pa.array(self._common, pa.string())
        masks = (pc.invert(pc.is_in(texts, common)) for _, texts in labels)
        return [
            (rows[np.asarray(mask)], texts.filter(mask))
            for (rows, texts), mask in zip(labels, masks, strict=True)
        ]


def without_totals(source: Source, labelled: LabelledRows, choice: str | None) -> Source:
    """Leaves out the labelled rows that add up. Of other suspects, it asks for a `choice`."""
    if choice == "keep" or len(source.coded) == source.shape[1]:  # categories have no sums
        return source
    labels = labelled.found
    rows = np.concatenate([np.zeros(0, int), *(each[0] for each in labels)])
    (rows, firsts), is_sure = np.unique(rows, return_index=True), np.zeros(0, bool)
    texts = pa.chunked_array([each[1] for each in labels], pa.string()).take(firsts)
    with np.errstate(all="ignore"):  # values that are not finite are refused later
        if len(rows):
            is_suspect, is_sure = _judge(source, rows, texts)
            rows, texts, is_sure = rows[is_suspect], texts.filter(is_suspect), is_sure[is_suspect]
        unlabelled = _unlabelled_sums(source, DroppedRows(source.shape[0], rows))
    if not len(totals := np.union1d(rows, unlabelled)):
        return source
    if len(unlabelled):
        what = f"{source.locate(int(unlabelled[0]))} is the sum of other rows"
    else:
        example = int(is_sure.argmin())
        what = f"{source.locate(int(rows[example]))} is called {texts[example].as_py().strip()!r}"
    if choice is None and (len(unlabelled) or not is_sure.all()):
        raise ValueError(
            f"{what}, and {len(totals)} row(s) in all look like totals or averages: leave them out "
            "with --totals drop or, if they are rows like the others, say --totals keep"
        )
    message = f"{len(totals)} row(s) of totals are left out: {what}"
    warnings.warn(message, UserWarning, stacklevel=2)
    return WithoutTotals(source, DroppedRows(source.shape[0], totals))


def _judge(source: Source, rows: HostArray, texts: Any) -> tuple[HostArray, HostArray]:
    """Which of the labelled rows may be totals, and which surely are.

    The labels cut the other rows into runs: run i lies between labels i - 1 and i.
    """
    n, count, start = source.shape[0], len(rows), 0
    labelled, columns = DroppedRows(n, rows), _some_columns(source, count)
    # `sums`, `lows` and `highs` are [run, column], with a last entry for all the runs together.
    values, shape = np.zeros((count, len(columns))), (count + 2, len(columns))
    sums, lows, highs = np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf)
    for piece in _pieces(source, columns):
        here = labelled.within(start, start + len(piece))
        values[rows.searchsorted(start) :][: len(here.positions)] = piece[here.positions]
        run_of_row = rows.searchsorted(here.kept(np.arange(start, start := start + len(piece))))
        runs, firsts = np.unique(run_of_row, return_index=True)
        for total, merge in [(sums, np.add), (lows, np.minimum), (highs, np.maximum)]:
            total[runs] = merge(total[runs], merge.reduceat(here.kept(piece), firsts))
    sums[-1], lows[-1], highs[-1] = sums.sum(axis=0), lows.min(axis=0), highs.max(axis=0)
    lengths = np.append(np.diff([-1, *rows, n]) - 1, n - count)
    filled = np.flatnonzero(lengths[:-1])
    if not len(filled):
        return np.zeros(count, bool), np.zeros(count, bool)
    below = filled.searchsorted(np.arange(count), "right")
    is_sum, is_like = np.zeros(count, bool), np.zeros(count, bool)
    for run in (filled.take(below - 1, mode="clip"), filled.take(below, mode="clip"), [-1]):
        low, high, length = lows[run], highs[run], lengths[run, None]
        adds_up = np.isclose(values, sums[run], 1e-3, 0) & (values != high)
        is_mean = abs(values - sums[run] / length) <= 0.01 * (high - low)
        is_large = (abs(values) > 1.5 * np.maximum(high, -low)) & (length > 1)
        is_sum |= _mostly(adds_up, values)
        is_like |= _mostly(adds_up | is_mean | is_large, values) | (adds_up & is_large).any(axis=1)
    # A label that many rows have is judged by the majority of them.
    kind = pc.index_in(texts, pc.unique(texts)).to_numpy()
    uses = np.bincount(kind)[kind]
    is_suspect = 2 * np.bincount(kind, is_like)[kind] >= uses
    is_suspect |= np.isin(rows - np.arange(count), [0, n - count]) & (uses == 1)  # at either end
    if n <= _MOST_REPORT_ROWS:
        is_suspect |= np.asarray(matches(texts, _PLAIN_LABEL))
    return is_suspect, is_sum


def _unlabelled_sums(source: Source, known: DroppedRows) -> HostArray:
    """Rows that are the sum of those since the last such row, or of all the others."""
    if not 3 < known.n_kept <= known.n <= _MOST_VALUES or np.prod(source.shape) > 64 * _MOST_VALUES:
        return np.zeros(0, np.int64)
    values = known.kept(np.concatenate(list(_pieces(source, _some_columns(source, known.n)))))
    values, found, start = np.asfortranarray(values), list[int](), 0
    while len(run := values[start : start + _LONGEST_RUN] if found else values):
        least, sizes = 2 if found else _LEAST_SUMMANDS, abs(run)
        # Only a row with a third of the magnitudes so far can pass `_is_sum`, and few rows have.
        rows = np.flatnonzero(_mostly(3.1 * sizes >= sizes.cumsum(axis=0), run))
        if not (row := next((row for row in rows[:100] if _is_sum(run[row], run[:row], least)), 0)):
            break
        found.append(start + row)
        start += row + 1
    rest = np.delete(np.arange(len(values)), found)
    for total, terms in [(rest[-1], rest[:-1]), (rest[0], rest[1:])]:  # a grand total
        if _is_sum(values[total], values[terms], _LEAST_SUMMANDS):
            found.append(total)
    return known.among_all(np.array(found, np.int64))


def _is_sum(row: HostArray, terms: HostArray, least_summands: int) -> bool:
    sums = terms.sum(axis=0)
    if len(terms) < 2 or not (adds_up := np.isclose(row, sums, 1e-4, 0)).any():
        return False
    # Small integers of both signs often add up to another, so the terms must not cancel.
    counts = np.count_nonzero(terms, axis=0)
    adds_up &= (2 * abs(sums) >= abs(terms).sum(axis=0)) & (counts > 1)
    return bool(_mostly(adds_up, row) and counts[adds_up].sum() >= least_summands)


def _mostly(holds: HostArray, values: HostArray) -> HostArray:
    """For each row, whether it holds in more than half of the columns with a value."""
    return 2 * (holds & (values != 0)).sum(axis=-1) > (values != 0).sum(axis=-1)


def _some_columns(source: Source, rows: int) -> HostArray:
    numeric = np.delete(np.arange(source.shape[1]), list(source.coded))
    count = np.clip(_MOST_VALUES // rows, 1, min(len(numeric), _MOST_COLUMNS))
    return numeric[np.linspace(len(numeric) - 1, 0, count).astype(int)]


def _pieces(source: Source, columns: HostArray) -> Iterator[HostArray]:
    for piece in source.pieces(source.scan_rows):
        yield np.nan_to_num(piece[:, columns].astype(np.float64, copy=False), copy=False)


class WithoutTotals(Source):
    def __init__(self, whole: Source, totals: DroppedRows) -> None:
        self.whole, self.totals = whole, totals
        self.name, self.columns, self.least_dtype = whole.name, whole.columns, whole.least_dtype
        self.shape, self.opening_passes = (totals.n_kept, whole.shape[1]), whole.opening_passes
        self.coded = whole.coded

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        """Without the categories that only the totals have, such as "All"."""
        tallies, used = self.whole.tallies, {column: set[float]() for column in self.coded}
        if not tallies or any(tally.overflows for tally in tallies.values()):
            return tallies
        for piece in self.pieces(self.scan_rows):
            for column, codes in used.items():
                codes.update(np.unique(piece[:, column]).tolist())
        for column, tally in tallies.items():
            pairs = zip(tally.counts, codes_of_keys(tally.counts).tolist(), strict=True)
            tally.discard({key for key, code in pairs if code not in used[column]})
        return tallies

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        start = 0
        self.check_unchanged()
        for piece in self.whole.pieces(most_rows):
            self.check_unchanged()
            if len(rows := self.totals.within(start, start := start + len(piece)).kept(piece)):
                yield np.array(rows)  # which outlives the source's buffer, if a piece is skipped

    def integers(self) -> Iterator[HostArray]:
        return self.whole.integers()

    def locate(self, row: int) -> str:
        self.check_unchanged()
        return self.whole.locate(int(self.totals.among_all(np.array(row))))

    def column_name(self, column: int) -> str:
        return self.whole.column_name(column)
