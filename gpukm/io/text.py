"""CSV and its relatives. PyArrow parses the rows, a block on each thread.

It neither counts lines nor takes lines of several widths. So `csv` splits the first lines for
their layout, and finds the line that a message is about; no row's values come from it.
"""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import sys
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpukm.backends import host
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.io.contents import BATCH_CELLS, Output, as_text
from gpukm.io.layout import HEAD_LINES, Line
from gpukm.io.numbers import BOOLEANS, MISSING, NUMBER, text_of
from gpukm.io.options import ReadOptions
from gpukm.io.records import reading
from gpukm.io.table import Table, Work, unchanged
from gpukm.io.table_source import open_table
from gpukm.sources.source import Source

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITERS = "\t;|, "
_COMMA_NUMBER = re.compile(r"[+-]?[0-9.]+(,[0-9]+)?([eE][+-]?[0-9]+)?")
_BLOCK_BYTES = 1 << 20
_MOST_CELL_BYTES = 1 << 23  # beyond them, a quote is taken to be unclosed
_MOST_THREADS = 8
_STAND_IN = "\x1f"  # for a delimiter beyond ASCII, as PyArrow's is one byte
_FORMULA = r"(?s)^ *[=+@\t\r-]."
_SIGNED_NUMBER = r"^\s*[+-](?:[0-9.,]+(?:[eE][+-]?[0-9]+)?%?|(?i:inf))\s*$"


def read(path: Path, options: ReadOptions) -> Source:
    return open_table(TextTable(path, options))


class TextTable(Table):
    delimiter: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self.options, self._path = str(path), options, path
        with self._text(options.skip_rows) as text:
            # numpy.savetxt writes its header as a comment.
            head = [line.removeprefix("# ") for line in islice(text, HEAD_LINES)]
            if "".join(head[:2]).count("\0") > 1:  # as in UTF-16
                raise UnicodeError
        self.delimiter = options.delimiter or self._find_delimiter(head)
        self._lay_out(list(self._split(head, self.delimiter, options.skip_rows + 1)))
        rows = [row.cells for row in self.layout.rows[:20] if len(row.cells) == self.layout.width]
        is_guess = self.delimiter == "," and not (options.delimiter or options.decimal)
        if is_guess and not self.layout.names and _are_fractions(head):
            raise ValueError(
                f"{self.name} could have one column with decimal commas, or two columns: "
                "say which with --delimiter , or --decimal ,"
            )
        self.decimal.see(pa.array([row[p] for row in rows for p in self.numeric], pa.string()))
        self._block_bytes = max(_BLOCK_BYTES, 16 * max(map(len, head)))
        padding = r"(?m)^ | \s|\t" if self.delimiter == " " else f'{re.escape(self.delimiter)} +"'
        self._is_padded = not self.delimiter.isascii() or bool(re.search(padding, "".join(head)))

    def lines(self, first: int, strict: bool = False) -> Iterator[Line]:
        with self._text(first - 1) as text:
            yield from self._split(text, self.delimiter, first, strict)

    def batches(self, floats: Sequence[int] = (), then: Work = unchanged) -> Iterator[Any]:
        na_values, decimal = self.options.na_values, self.decimal
        if any(map(NUMBER.match, na_values)) or (decimal.doubts_points and not decimal.is_known):
            floats = ()
        first = self.layout.rows[0].words
        floats = [p for p in floats if p >= len(first) or first[p].lower() not in BOOLEANS]
        words = MISSING - {"-nan"}  # a float already, and looking for it slows each negative number
        nulls = {case(word) for word in words for case in (str.lower, str.upper, str.title)}
        strings = {str(place): pa.string() for place in range(self.layout.width)}
        numbers = pyarrow.csv.ConvertOptions(
            column_types=strings | dict.fromkeys(map(str, floats), pa.float64()),
            null_values=[*nulls, *na_values],
            decimal_point=decimal.mark,
        )
        parse = partial(
            self._parse, numbers, pyarrow.csv.ConvertOptions(column_types=strings), then
        )
        self.empty_lines, is_checked = 0, False
        try:
            for batches, empty_lines, spans_lines in _in_parallel(parse, self._blocks()):
                if spans_lines and not is_checked:  # a stray quote swallows rows up to the next
                    self._check_lines()
                    is_checked = True
                self.empty_lines += empty_lines
                yield from batches
        except pa.ArrowInvalid as error:
            self._check_lines()
            raise ValueError(f"{self.name} is damaged: its lines are not a table's") from error

    def is_plain(self, delimiter: str) -> bool:
        """Whether the raw text shows that all cells are ASCII, and need no quotes when written."""
        special = b'"' + delimiter.encode() * (delimiter != self.delimiter)
        chunks = self._chunks()
        return all(text.isascii() and not any(byte in text for byte in special) for text in chunks)

    def _check_lines(self) -> None:
        """Raises an error that names the first line with a stray quote, or of another width."""
        for _ in self.check_widths(self.rows(self.lines(self.first_line, strict=True))):
            pass

    def _chunks(self) -> Iterator[bytes]:
        """The rows' text as UTF-8. A file that is that already is not decoded."""
        is_utf8, size = self.options.encoding.startswith("utf-8"), self._block_bytes
        with self._text(0, "latin-1" if is_utf8 else None) as text:  # a character for each byte
            start, left = sum(map(len, islice(text, self.first_line - 1))), sys.maxsize
            if self.options.skip_footer:
                left = sum(map(len, islice(text, self.end - self.first_line)))
            file: Any = text.buffer if is_utf8 else text
            file.seek(0)
            file.read(start)
            while chunk := file.read(min(size, left)):
                left -= len(chunk)
                yield chunk if is_utf8 else chunk.encode()

    def _blocks(self) -> Iterator[bytearray]:
        """The same, cut at line ends that are outside quotes."""
        rest = bytearray()
        for chunk in self._chunks():
            block = rest + (chunk if rest else chunk.removeprefix(codecs.BOM_UTF8))
            end = _line_start(block, len(block))
            while self._ends_in_quotes(block, end) and len(block) < _MOST_CELL_BYTES + len(chunk):
                end = _line_start(block, block.rfind(b'"', 0, end))
            rest = block[end:]
            del block[end:]
            yield block
        yield rest

    def _ends_in_quotes(self, text: bytearray, end: int) -> bool:
        """Goes back over the runs of quotes. One of even length changes nothing."""
        is_open, edges = False, (self.delimiter.encode(), b"\r", b"\n")
        while (last := text.rfind(b'"', 0, end)) >= 0:
            end = last
            while text.endswith(b'"', 0, end):
                end -= 1
            if (last - end) % 2 == 0:
                while self._is_padded and self.delimiter != " " and text.endswith(b" ", 0, end):
                    end -= 1
                if end and not text.endswith(edges, 0, end):
                    break  # it ends a quoted cell, or is in one without quotes
                is_open = not is_open
        return is_open

    def _parse(self, numbers: Any, strings: Any, then: Work, block: Any) -> tuple[Any, int, bool]:
        """The block's batch, if any; its count of empty lines; and whether a cell spans lines."""
        try:
            batch, empty = self._read(self._unpadded(block) if self._is_padded else block, numbers)
        except pa.ArrowInvalid:  # such as 1,234.5: the cells come as text, for `read_numbers`
            batch, empty = self._read(self._unpadded(block), strings)
        texts = (text_of(each) for each in batch.columns if each.type == pa.string())
        spans_lines = b'"' in block and any(b"\n" in text or b"\r" in text for text in texts)
        return [then(batch)] if len(batch) else [], empty, spans_lines

    def _unpadded(self, block: Any) -> Any:
        """PyArrow knows no runs of spaces, no quote after a space and no delimiter beyond ASCII."""
        if self.delimiter == " " and b'"' not in block:
            return b"\n".join(b" ".join(line.split()) for line in bytes(block).splitlines())
        if self.delimiter != " " and self.delimiter.isascii() and b' "' not in block:
            return block
        delimiter = re.escape(self.delimiter)
        quoted = rf'(?<![^{delimiter}\r\n]) *("(?:[^"]++|"")*+")'
        wide = "(?!)" if self.delimiter.isascii() else delimiter
        spaces = r"(?<![^ \r\n])[ \t]+|[ \t]+(?![^\r\n])" if self.delimiter == " " else "(?!)"
        text = block.decode(errors="surrogateescape")
        text = re.sub(f"{quoted}|({wide})|{spaces}", lambda m: m[1] or _STAND_IN * bool(m[2]), text)
        return text.encode(errors="surrogateescape")

    def _read(self, text: bytes, conversion: Any) -> tuple[Any, int]:
        delimiter, skipped = self.delimiter if self.delimiter.isascii() else _STAND_IN, []

        def of_other_width(row: Any) -> str:
            skipped.append(row)
            return "error" if row.text.replace(delimiter, "").replace('""', "").strip() else "skip"

        names = list(map(str, range(self.layout.width)))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text if text.endswith(b"\n") else text + b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(text) + 2, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=of_other_width),
            conversion,
        )
        if not len(table):
            return table, len(skipped)
        (batch,), is_empty = table.combine_chunks().to_batches(), pa.scalar(True)
        for column in sorted(batch.columns, key=lambda each: each.type == pa.string()):
            is_text = column.type == pa.string()
            is_blank = (
                pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()
            )
            if not (is_empty := pc.and_(is_empty, is_blank)).true_count:
                return batch, len(skipped)
        if pa.float64() in batch.schema.types:
            raise pa.ArrowInvalid("only the text tells an empty line from a row of missing values")
        return batch.filter(pc.invert(is_empty)), len(skipped) + is_empty.true_count

    def _split(
        self, text: Iterable[str], delimiter: str, first: int = 1, strict: bool = False
    ) -> Iterator[Line]:
        text = (line.strip() + "\n" for line in text) if delimiter == " " else text
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
        number = first
        try:
            for cells in reader:
                if cells:
                    yield Line(number, cells)
                if (number := first + reader.line_num) >= self.end:
                    return
        except csv.Error as error:
            message = f"{self.where(number)} has a stray or unclosed quote: {error}"
            raise ValueError(message) from error

    def _find_delimiter(self, head: list[str]) -> str:
        """The first delimiter that splits most lines into as many fields, a value among them."""
        rows = [words for line in head if (words := line.lower().split())]
        if rows and "," not in "".join(rows[0]):  # perhaps a header
            rows = rows[1:]
        words = [word for row in rows for word in row if word not in MISSING]
        if any("," in word for word in words) and all(map(_COMMA_NUMBER.fullmatch, words)):
            if len(rows[-1]) > 1 and not any("\t" in line for line in head):
                return " "
            if len(rows[-1]) == 1 and self.options.decimal == ",":
                return ";"  # one column
        values = MISSING - {""} | BOOLEANS.keys()
        for delimiter in filter("".join(head).__contains__, _DELIMITERS):
            lines = [line for line in self._split(head, delimiter) if line.is_filled]
            valued = (
                line for line in lines if line.has_numbers or line.cells[-1].lower() in values
            )
            widths = Counter(len(line.cells) for line in valued if len(line.cells) > 1)
            first = next((i for i, line in enumerate(lines) if len(line.cells) in widths), 0)
            if widths and 2 * max(widths.values()) >= len(lines) - first:
                return delimiter
        for delimiter in _DELIMITERS[:-1]:  # a table of words alone
            lines = [line for line in self._split(head, delimiter) if line.is_filled]
            widths = Counter(len(line.cells) for line in lines if len(line.cells) > 1)
            if self.options.has_categories and 2 * max(widths.values(), default=0) > len(lines):
                return delimiter
        return ","

    @contextmanager
    def _text(self, skipped: int, encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
        suffix, encoding = self._path.suffix.lower(), encoding or self.options.encoding
        opener = _only_member if suffix == ".zip" else _OPENERS.get(suffix, open)
        damage = () if opener is open else (OSError, lzma.LZMAError, RuntimeError)
        try:
            with (
                reading(self._path, *damage),
                opener(self.name, "rb") as file,
                io.TextIOWrapper(file, encoding, newline="") as text,
            ):
                deque(islice(text, skipped), 0)
                yield text
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from error


def _in_parallel(work: Work, items: Iterable[Any]) -> Iterator[Any]:
    """`map` on several threads, which holds only a few items at a time."""
    threads, pending = host.usable_threads(min(pa.cpu_count(), _MOST_THREADS)), deque[Future[Any]]()
    with ThreadPoolExecutor(threads, "gpukm-parser") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _are_fractions(lines: list[str]) -> bool:
    """Whether all are like 2,5, and one like 2,05 or -0,5, as two integers would not be written."""
    words = "".join(lines).split()
    is_telling = any(re.match(r"-0,|-?[0-9]+,0[0-9]", word) for word in words)
    return is_telling and all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", word) for word in words)


def _line_start(text: bytearray, end: int) -> int:
    newline = text.rfind(b"\n", 0, end)
    return max(newline, text.rfind(b"\r", newline + 1, end)) + 1


@contextmanager
def _only_member(path: str, mode: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive:
        # macOS adds a hidden file for each that it packs.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files, and not one: unpack it first")
        with archive.open(names[0]) as file:
            yield file


def write(file: IO[bytes], output: Output, suffix: str) -> None:
    """With each cell as it was read. If any needs quotes, PyArrow quotes them all."""
    given, mark = output.parts[0].delimiter, output.parts[0].decimal.mark
    has_semicolons = given == ";" or (mark == "," and given != ",")
    delimiter = "\t" if suffix == ".tsv" else ";" if has_semicolons else ","
    is_ascii, quoted = True, mark == delimiter
    if not all(isinstance(part, TextTable) and part.is_plain(delimiter) for part in output.parts):
        # This takes a pass over the cells, as both must be known from the first line on.
        for column in (column for _, columns in output.batches() for column in columns):
            text = b"" if pa.types.is_primitive(column.type) else text_of(as_text(column))
            is_ascii, quoted = is_ascii and text.isascii(), quoted or _needs_quotes(text, delimiter)
    formulas = _write_header(file, output.names + output.added_names, delimiter, is_ascii)
    for part, columns in output.batches():
        numeric = set(part.numeric)
        safe = [_escaped(as_text(each), place in numeric) for place, each in enumerate(columns)]
        formulas += sum(count for _, count in safe)
        added = output.take_added(len(columns[0]))
        if mark != ".":
            added = [pc.replace_substring(as_text(column), ".", mark) for column in added]
        _write_rows(file, [*(each for each, _ in safe), *map(as_text, added)], delimiter, quoted)
    if formulas:
        message = "cell(s) that a spreadsheet would take for a formula get a leading apostrophe"
        warnings.warn(f"{formulas:,} {message}", UserWarning, stacklevel=2)


def write_array(file: IO[bytes], rows: HostArray, names: Sequence[str], suffix: str) -> None:
    delimiter = "\t" if suffix == ".tsv" else ","
    if names:
        _write_header(file, names, delimiter, is_ascii=True)
    for span in spans(len(rows), max(BATCH_CELLS // rows.shape[1], 64)):
        _write_rows(file, list(map(pa.array, rows[span].T.astype(str))), delimiter, quoted=False)


def _write_header(file: IO[bytes], names: Sequence[str], delimiter: str, is_ascii: bool) -> int:
    """Returns how many names it escaped. `is_ascii` says whether the rows are."""
    if not (is_ascii and "".join(names).isascii()):
        file.write(codecs.BOM_UTF8)  # without which spreadsheets misread the other letters
    cells, formulas = _escaped(pa.array(names, pa.string()))
    columns = [cells[place : place + 1] for place in range(len(cells))]
    _write_rows(file, columns, delimiter, _needs_quotes(text_of(cells), delimiter))
    return formulas


def _write_rows(file: IO[bytes], columns: list[Any], delimiter: str, quoted: bool) -> None:
    if quoted:  # to some readers, "" is text and no missing value
        columns = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in columns]
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.record_batch(columns, [""] * len(columns)), file, options)


def _needs_quotes(text: bytes, delimiter: str) -> bool:
    return any(byte in text for byte in f'{delimiter}"\r\n'.encode())


def _escaped(cells: Any, are_numbers: bool = False) -> tuple[Any, int]:
    """The cells with an apostrophe before each that would be a formula, and how many those are."""
    if not text_of(cells).translate(None, b"0123456789.," + b"+-eE" * are_numbers):
        return cells, 0
    is_risky = pc.and_not(*(pc.match_substring_regex(cells, p) for p in (_FORMULA, _SIGNED_NUMBER)))
    escaped = pc.if_else(is_risky, pc.binary_join_element_wise("'", cells, ""), cells)
    return escaped, is_risky.true_count
