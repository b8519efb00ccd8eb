"""What Calamine does not tell of an .xlsx file's cells: their formats, and which are formulas."""

import posixpath
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import coordinate_to_tuple


class CellDetails:
    """Rows count from 1, and columns from 0. Other formats than .xlsx have none of these."""

    def __init__(self, path: Path, title: str) -> None:
        self.values: dict[int, dict[int, Any]] = defaultdict(dict)  # in place of Calamine's
        self.uncalculated: dict[int, list[int]] = defaultdict(list)  # each column's such rows
        self.count = self.height = self.width = 0  # of the cells that have a value
        self._styles: dict[int, array[int]] = {}
        self._formats: dict[int, str] = {}  # of the styles, unless it is the general one
        if is_zipfile(path):
            with path.open("rb") as file, ZipFile(file) as archive:
                self._read(archive, title)

    def number_format(self, row: int, column: int) -> str:
        styles = self._styles.get(row, ())
        return self._formats.get(styles[column], "") if column < len(styles) else ""

    def _read(self, archive: ZipFile, title: str) -> None:
        members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        if "xl/workbook.xml" not in members:
            return

        def part(name: str) -> Any:
            return archive.open(members[posixpath.join("/xl", name).lower()[1:]])

        book = ElementTree.parse(part("workbook.xml"))
        sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.parse(part("_rels/workbook.xml.rels")).getroot()
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        if "xl/styles.xml" in members:
            styles = ElementTree.parse(part("styles.xml"))
            codes = {str(key): code for key, code in BUILTIN_FORMATS.items() if key}
            for each in styles.iterfind("{*}numFmts/{*}numFmt"):
                codes[each.get("numFmtId", "")] = each.get("formatCode", "")
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                if codes.get(key := style.get("numFmtId", ""), "General") != "General":
                    self._formats[index] = codes[key]
        zeros, calculated = self._read_cells(part(target.removeprefix("xl/")))
        # XlsxWriter stores 0 for each formula, and asks the spreadsheet to calculate them all.
        if any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
            for column in zeros.keys() - calculated:
                self.uncalculated[column] += zeros[column]

    def _read_cells(self, sheet: Any) -> tuple[dict[int, list[int]], set[int]]:
        """Gives each column's rows with a formula that is 0, and the columns with other results."""
        zeros, calculated, row = defaultdict(list), set(), 0
        for _, cells in ElementTree.iterparse(sheet):
            if not cells.tag.endswith("}row"):
                continue
            row, column, space = int(cells.get("r", row + 1)), -1, cells.tag[:-3]
            for cell in cells:
                column = coordinate_to_tuple(at)[1] - 1 if (at := cell.get("r")) else column + 1
                if not len(cell):
                    continue
                self.count += 1
                self.height, self.width = row, max(self.width, column + 1)
                kind, value = cell.get("t", "n"), cell.findtext(f"{space}v")
                if (style := int(cell.get("s") or 0)) in self._formats:
                    styles = self._styles.setdefault(row, array("i"))
                    styles.extend([-1] * (column - len(styles)) + [style])
                if kind == "n" and value and len(value) > 15 and value.isdecimal():
                    self.values[row][column] = int(value)  # which a float would round
                if kind == "n" and cell.find(f"{space}f") is not None:
                    if not value:
                        self.uncalculated[column].append(row)
                        self.values[row][column] = 0  # so that its row is seen to be one
                    elif value == "0":
                        zeros[column].append(row)
                    else:
                        calculated.add(column)
            cells.clear()
        return zeros, calculated
