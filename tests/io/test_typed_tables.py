"""Parquet files and worksheets, whose cells have types."""

from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpukm
from gpukm.io import File
from gpukm.io.options import ReadOptions


def workbook(folder, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["F2"].number_format = "0.0"  # a cell with a format, and no value
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


@pytest.mark.parametrize(
    ("column", "mean"),
    [
        (pa.array([True, None, False]), [0.5]),
        (pa.array([1, None, 200], pa.uint8()), [100.5]),
        (pa.array([2**40 + 1, None, 2**40 + 3]), [2**40 + 2]),
        (pa.array([Decimal("0.1"), None, Decimal("0.3")]), [0.2]),
        (pa.array([[1, 2], None, [3, 6]], pa.list_(pa.uint8())), [2, 4]),
        (pa.array([[1, 2], [None, 9], [3, 6]], pa.list_(pa.float32(), 2)), [2, 4]),
    ],
)
def test_a_null_in_parquet_is_a_missing_value(tmp_path, column, mean):
    parquet.write_table(pa.table({"x": column}), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=r"row 1 of .*t.parquet has NaN in column 'x"):
        gpukm.fit(tmp_path / "t.parquet", 1)
    result = gpukm.fit(tmp_path / "t.parquet", 1, missing="drop")
    assert (result.labels.tolist(), result.centers[0].tolist()) == ([0, -1, 0], mean)


@pytest.mark.parametrize(("text", "decimal"), [("1,5", None), ("1,5", ","), ("1.5", None)])
def test_a_worksheets_numbers_do_not_depend_on_the_mark_of_its_text(tmp_path, text, decimal):
    path = workbook(tmp_path, ("a", "b"), (1.234, text), (), (-2.5e-30, True))
    (rows,) = File(path, ReadOptions(decimal=decimal)).open().pieces(9)
    np.testing.assert_array_equal(rows, [[1.234, 1.5], [-2.5e-30, 1]])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, "row 4 of .*t.xlsx has NaN in column 'b'"),
        ("#DIV/0!", "row 4 of .*t.xlsx has '#DIV/0!'"),
        ("=A4*2", "cell B4 of .*t.xlsx has a formula that was never calculated"),
    ],
)
def test_a_cell_without_a_number_is_found(tmp_path, cell, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(workbook(tmp_path, ("a", "b"), (1, 2), (), (3, cell)), 1)
