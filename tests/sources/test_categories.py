"""A column's cells as categories."""

import datetime
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpukm.sources.categories import MOST_CATEGORIES, Tally, categorize, key_of


def keys(column):
    if isinstance(column, pd.Series | pl.Series):
        column = nw.from_native(column, series_only=True)
    found = categorize(column)
    return [None if index < 0 else found.keys[index] for index in found.indices]


def tally(*parts):
    counted = Tally()
    for part in parts:
        counted.add(categorize(pa.array(part)))
    return counted


@pytest.mark.parametrize(
    "column",
    [
        np.array([1, 0, np.nan], np.float16),
        np.array([1, -0.0, np.nan]),
        np.array([True, "0", None], object),
        pa.array(["1.0", "00", " "]),
        pa.array([b"1", b"0", None]),
        pa.chunked_array([["TRUE"], ["false", ""]]),
        pa.array([Decimal("1.00"), Decimal("0.00"), None]),
        pd.Series([1, 0, None], dtype="Int8"),
        pd.Series([True, False, None]),
        pd.Series(["1", 0.0, pd.NA]),
        pd.Series(pd.Categorical([1, 0, None], [7, 0, 1])),
        pl.Series([1.0, 0.0, float("nan")]),
        pl.Series(["1", "0", None], dtype=pl.Categorical),
        pl.Series(["1", "0", None], dtype=pl.Enum(["0", "1", "2"])),
    ],
)
def test_a_code_is_one_category_however_it_is_stored(column):
    assert keys(column) == ["1", "0", None]


def test_fractions_long_codes_and_dates_match_their_text():
    assert keys(np.array([0.1, 1e10], np.float32)) == ["0.1", "10000000000"]
    assert keys(pa.array(["1e+05", "1e5", "100"])) == ["100000", "1e5", "100"]
    assert keys(np.array([2**62, 2**62 + 1])) == [str(2**62), str(2**62 + 1)]
    assert keys(pd.Series([10**40 + 1])) == [str(10**40 + 1)]
    day = datetime.date(2024, 1, 31)
    assert keys(pa.array([day])) == keys(pd.Series(pd.to_datetime([day]))) == ["2024-01-31"]


def test_the_intervals_and_periods_of_pandas_are_as_it_writes_them():
    assert keys(pd.cut(pd.Series([1, 30, None]), [0, 18, 65])) == ["(0, 18]", "(18, 65]", None]
    assert keys(pd.Series(pd.PeriodIndex(["2024Q1", None], freq="Q"))) == ["2024q1", None]


def test_spaces_and_case_make_no_new_category():
    cells = ["Very Good", " very  good\t", "VERY\u00a0GOOD", "Caf\u00e9", "CAFE\u0301", "cafe"]
    assert keys(pa.array(cells)) == ["very good"] * 3 + ["caf\u00e9"] * 2 + ["cafe"]
    assert keys(pa.array(["Inc.", "Ｉｎｃ", "inc\u200b", "１", "."])) == ["inc"] * 3 + ["1", "."]


def test_names_are_the_commonest_spellings_however_the_rows_are_split():
    cells = ["b", "IDEAL", "Ideal ", "10", "Ideal", "2.0", "007", "TRUE", "A", "a"]
    for parts in ([cells], [cells[::-1]], [cells[:2], cells[2:]]):
        names = tally(*parts).names()
        assert list(names.values()) == ["True", "2", "007", "10", "a", "b", "Ideal"]
        assert list(map(key_of, names.values())) == list(names)


def test_a_tally_of_ids_stops_growing():
    ids = np.arange(3 * (MOST_CATEGORIES + 1)).reshape(3, -1)
    counted = tally(*ids)
    assert counted.overflows
    assert len(counted.counts) == MOST_CATEGORIES + 1
    assert tally(range(10)).is_mostly_unique
    assert not tally(range(10), range(10)).is_mostly_unique
