"""CSV and its relatives. PyArrow reads the rows, and `csv` the lines that it cannot.

Those are the first few, which may be of any width, and those that a message has to find.
"""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpukm.backends.prefetch import read_ahead
from gpukm.data.files.layout import HEAD_LINES, Line, find_layout
from gpukm.data.files.numbers import BOOLEANS, MISSING, text_of
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import reading
from gpukm.data.files.table import Batch, Table, without_last

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITERS = "\t;|, "
_COMMA_NUMBER = re.compile(r"[+-]?[0-9.]+(,[0-9]+)?([eE][+-]?[0-9]+)?")
_BLOCK_BYTES = 1 << 19  # PyArrow reads up to 32 blocks ahead


class TextTable(Table):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self.options, self._path = str(path), options, path
        with self._text(options.skip_rows) as text:
            # numpy.savetxt writes its header as a comment.
            head = [line.removeprefix("# ") for line in islice(text, HEAD_LINES)]
            is_whole = not text.read(1)
            if "".join(head[:2]).count("\0") > 1:  # as in UTF-16
                raise UnicodeError
            self.delimiter = options.delimiter or _delimiter(head, options.decimal)
            lines = _head_lines(head, self.delimiter, options.skip_rows)
        lines = list(without_last(lines, options.skip_footer * is_whole))
        self.layout = find_layout(lines, options, self.name, self.where)
        self.block_bytes = max(_BLOCK_BYTES, 16 * max(map(len, head)))
        # PyArrow knows no runs of spaces, no quote after a space, and no footer.
        padding = r"(?m)^ | \s|\t" if self.delimiter == " " else f'{re.escape(self.delimiter)} +"'
        spaced = re.search(padding, "".join(head))
        self.suits_arrow = self.delimiter.isascii() and not (spaced or options.skip_footer)

    def lines(self) -> Iterator[Line]:
        skipped = self.layout.first_line - 1
        with self._text(skipped) as text:
            try:
                yield from _split(text, self.delimiter, skipped, strict=True)
            except _BadQuote as error:
                raise ValueError(
                    f"{self.where(error.line)} has a stray or unclosed quote: {error.__cause__}"
                ) from error

    def batches(self) -> Iterator[Batch]:
        if not self.suits_arrow:
            yield from super().batches()
            return
        done, spans_lines = 0, False
        unchecked = set(range(self.layout.width)).difference(self.clustered())  # as numbers
        try:
            with closing(self._arrow_batches()) as parsed, closing(read_ahead(parsed)) as batches:
                for columns in batches:
                    spans_lines |= any(has_line_end(columns[place]) for place in unchecked)
                    done += len(columns[0])
                    yield Batch(columns, columns)
        except (pa.ArrowInvalid, UnicodeError):
            # Line by line, a line of spaces is skipped, and a fault is found and worded.
            yield from map(self._batch, self.groups(islice(self.rows(), done, None)))
            return
        if spans_lines:  # PyArrow lets a stray quote swallow the rows up to the next one
            for _ in self.rows():
                pass

    def _arrow_batches(self) -> Generator[list[Any]]:
        names = [str(place) for place in range(self.layout.width)]
        encoding = self.options.encoding.removesuffix("-sig")
        read = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.layout.first_line - 1,
            block_size=self.block_bytes,
            encoding=encoding,
            use_threads=False,
        )
        parse = pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        self.empty_lines = 0
        with (
            self.open_bytes(pa.OSFile) as file,
            pyarrow.csv.open_csv(file, read, parse, convert) as reader,
        ):
            for batch in reader:
                filled = without_empty_rows(batch)
                self.empty_lines += len(batch) - len(filled)
                if len(filled):
                    yield filled.columns

    @contextmanager
    def open_bytes(self, plain: Any = open) -> Iterator[IO[bytes]]:
        """`plain` opens a file that is not compressed."""
        suffix = self._path.suffix.lower()
        opener = _only_member if suffix == ".zip" else _OPENERS.get(suffix, plain)
        damage = () if opener is plain else (OSError, lzma.LZMAError, RuntimeError)
        with reading(self._path, csv.Error, *damage), opener(self.name, "rb") as file:
            yield file

    @contextmanager
    def _text(self, skipped: int) -> Iterator[IO[str]]:
        encoding = self.options.encoding
        try:
            with self.open_bytes() as file, io.TextIOWrapper(file, encoding, newline="") as text:
                for _ in islice(text, skipped):
                    pass
                yield text
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from error


@contextmanager
def _only_member(path: str, mode: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive:
        # macOS adds a hidden file for each that it packs.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files, and not one: unpack it first")
        with archive.open(names[0]) as file:
            yield file


class _BadQuote(csv.Error):
    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} has a stray quote, or too long a field")
        self.line = line


def _split(text: Iterable[str], delimiter: str, skipped: int, strict: bool) -> Iterator[Line]:
    text = (line.strip() + "\n" for line in text) if delimiter == " " else text
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = skipped + 1
    try:
        for cells in reader:
            if cells:
                yield Line(number, cells)
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise _BadQuote(number) from error


def _head_lines(head: list[str], delimiter: str, skipped: int = 0) -> list[Line]:
    # Not strict: the head may end within a quoted field.
    return [line for line in _split(head, delimiter, skipped, strict=False) if line.is_filled]


def _delimiter(head: list[str], decimal: str | None) -> str:
    """The first delimiter that splits most lines into as many fields, a value among them."""
    rows = [words for line in head if (words := line.lower().split())]
    if rows and "," not in "".join(rows[0]):  # perhaps a header
        rows = rows[1:]
    words = [word for row in rows for word in row if word not in MISSING]
    if any("," in word for word in words) and all(map(_COMMA_NUMBER.fullmatch, words)):
        if len(rows[-1]) > 1 and not any("\t" in line for line in head):
            return " "
        if len(rows[-1]) == 1 and decimal == ",":
            return ";"  # one column
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in head):
            continue
        lines = _head_lines(head, delimiter)
        widths = Counter(len(line.cells) for line in lines if _has_values(line))
        rest = lines[next((i for i, line in enumerate(lines) if len(line.cells) in widths), 0) :]
        if widths and 2 * widths.most_common(1)[0][1] >= len(rest):
            return delimiter
    return ","


def _has_values(line: Line) -> bool:
    words = MISSING - {""} | BOOLEANS.keys()
    return len(line.cells) > 1 and (line.has_numbers or line.cells[-1].lower() in words)


def without_empty_rows(batch: Any) -> Any:
    empty = True
    for column in batch.columns:
        empty = pc.and_(empty, pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0))
        if not pc.any(empty).as_py():
            return batch
    return batch.filter(pc.invert(empty))


def has_line_end(cells: Any) -> bool:
    text = text_of(cells)
    return b"\n" in text or b"\r" in text
