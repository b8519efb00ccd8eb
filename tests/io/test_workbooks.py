"""Workbooks as other programs write them."""

import datetime
import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

ROWS = [("id", "day", "x", "y"), ("a", datetime.date(2024, 1, 31), 1.5, 2), ("b", "", 2.5, 6)]


def mean(run, line):
    run(f"fit {line} -k 1 --centers c.npy")
    return np.load("c.npy")[0].tolist()


def write_xlsx(rows, first="A1"):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        top, left = xlsxwriter.utility.xl_cell_to_rowcol(first)
        for r, row in enumerate(rows, top):
            for c, value in enumerate(row, left):
                if isinstance(value, tuple):
                    sheet.write_formula(r, c, value[0], None, value[1])
                else:
                    sheet.write(r, c, value)


def write_xls(rows):
    book, date = xlwt.Workbook(), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    sheet = book.add_sheet("Data")
    for r, row in enumerate(rows):
        for c, value in enumerate(row):
            sheet.write(r, c, value, *[date] * isinstance(value, datetime.date))
    book.save("t.xls")


def write_ods(rows):
    pd.DataFrame(rows).to_excel("t.ods", header=False, index=False)


def edit(member, pattern, replacement):
    with ZipFile("t.xlsx") as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members[member], count = re.subn(pattern, replacement, members[member])
    assert count
    with ZipFile("t.xlsx", "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


@pytest.mark.parametrize("write", [write_xlsx, write_xls, write_ods])
def test_each_format_is_read_and_written_back(run, write):
    write([*ROWS, ("Total", "", 4, 8)])
    name = "t." + write.__name__.removeprefix("write_")
    assert mean(run, f"{name} --exclude id,day --output o.csv") == [2, 4]
    lines = [line.rsplit(",", 2)[0] for line in Path("o.csv").read_text().splitlines()]
    assert lines == ["id,day,x,y", "a,2024-01-31,1.5,2", "b,,2.5,6"]
    mean(run, f"{name} --exclude id,day --output o.xlsx")
    first = [cell.value for cell in openpyxl.load_workbook("o.xlsx").active[2]]
    assert first[:4] == ["a", datetime.datetime(2024, 1, 31), 1.5, 2]


@pytest.mark.parametrize(
    ("member", "pattern", "replacement"),
    [
        ("xl/styles.xml", "<fill>.*?</fill>", "<fill/>"),
        ("xl/styles.xml", "<font>", '<font><family val="34"/><color rgb="red"/>'),
        ("xl/worksheets/sheet1.xml", '<c r="C2"', '<c r="C2" s="99"'),
        ("xl/worksheets/sheet1.xml", '<dimension ref=".*?"', '<dimension ref="A1"'),
        ("xl/worksheets/sheet1.xml", r' r="[ACD]1"', ""),
    ],
)
def test_odd_styles_and_references_do_no_harm(run, member, pattern, replacement):
    write_xlsx(ROWS)
    edit(member, pattern, replacement)
    assert mean(run, "t.xlsx --columns x,y --output o.xlsx") == [2, 4]


def test_a_table_away_from_the_corner(run):
    write_xlsx([*ROWS, ("c", "", ("=1/0", "#DIV/0!"), 1)], "C4")
    assert "row 7 of t.xlsx has '#DIV/0!'" in run("fit t.xlsx -k 1 --columns 5-6", 1).stderr
    assert mean(run, "t.xlsx --columns 5-6 --skip-footer 1") == [2, 4]


def test_formulas_that_were_never_calculated_are_not_zeros(run):
    write_xlsx([("a", "b"), (1, "=A2*2"), (3, "=A3*2")])
    message = "cell B2 of t.xlsx has a formula that was never calculated"
    assert message in run("fit t.xlsx -k 1", 1).stderr
    assert message in run("fit t.xlsx -k 1 --columns a --output o.csv", 1).stderr
    assert mean(run, "t.xlsx --columns a") == [2]


def test_a_formula_whose_result_is_zero(run):
    write_xlsx([("a", "b"), (0, ("=A2*2", 0)), (3, ("=A3*2", 6))])
    assert mean(run, "t.xlsx") == [1.5, 3]
    write_xlsx([("a", "b"), (1, "=A2*0"), (3, "=A3*0")])
    edit("xl/workbook.xml", ' fullCalcOnLoad="1"', "")  # as a spreadsheet saves it
    assert mean(run, "t.xlsx") == [2, 0]


def test_a_cell_in_the_far_corner_takes_no_memory(run):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 2)
    assert "delete its stray cells" in run("fit t.xlsx -k 1", 1).stderr
