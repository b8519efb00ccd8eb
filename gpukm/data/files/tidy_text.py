"""The numbers of a tidy text table, which PyArrow converts itself, a block on each thread.

Its streaming reader uses one core. Blocks can be cut at any line's end as long as no cell spans
lines; if one does, a cell is left with a line end in it, and the table is read as any other.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpukm.backends.protocol import HostArray
from gpukm.data.files.numbers import NotANumber
from gpukm.data.files.table import Table
from gpukm.data.files.text import TextTable, has_line_end, without_empty_rows

_USUAL_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "?"]
_MOST_THREADS = 8

Block = tuple[HostArray, list[Any]]  # the clustered rows, and the other columns' text


class NotTidy(Exception):
    """The table's numbers must be read from the text of its cells."""


def tidy_blocks(table: Table) -> Iterator[Block]:
    """It may raise `NotTidy` at any point."""
    if not (isinstance(table, TextTable) and table.suits_arrow) or table.options.na_values:
        raise NotTidy
    if not table.options.encoding.startswith("utf-8"):
        raise NotTidy
    parser, threads = _Parser(table), min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[Block]] = deque()
    skipped, size = table.layout.first_line - 1, 2 * table.block_bytes
    with table.open_bytes() as file, ThreadPoolExecutor(threads, "gpukm-parser") as pool:
        while text := file.read(size) + file.readline(size):
            if len(text) == 2 * size:  # no line ended
                raise NotTidy
            pending.append(pool.submit(parser.parse, text, skipped))
            skipped = 0
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _Parser:
    def __init__(self, table: TextTable) -> None:
        self._names = list(map(str, range(table.layout.width)))
        self._clustered = list(map(str, table.clustered()))
        self._others = sorted(set(self._names).difference(self._clustered), key=int)
        types = dict.fromkeys(self._others, pa.string())
        self._parse = pyarrow.csv.ParseOptions(delimiter=table.delimiter)
        self._convert = pyarrow.csv.ConvertOptions(
            column_types=types | dict.fromkeys(self._clustered, pa.float64()),
            null_values=_USUAL_NULLS,
            decimal_point=_clear_mark(table),
        )

    def parse(self, text: bytes, skipped: int) -> Block:
        read = pyarrow.csv.ReadOptions(
            column_names=self._names, skip_rows=skipped, block_size=len(text) + 1, use_threads=False
        )
        try:
            parsed = pyarrow.csv.read_csv(pa.BufferReader(text), read, self._parse, self._convert)
        except pa.ArrowInvalid as error:
            raise NotTidy from error
        if not len(parsed):
            return np.zeros((0, len(self._clustered))), []
        (batch,) = parsed.combine_chunks().to_batches()
        rows = batch.select(self._clustered).to_tensor(null_to_nan=True).to_numpy()
        texts = batch.select(self._others)
        if any(map(has_line_end, texts.columns)):
            raise NotTidy
        gaps = np.flatnonzero(np.isnan(rows[:, 0]))
        if len(lacking := gaps[np.isnan(rows[gaps]).all(axis=1)]):  # perhaps empty lines
            rest = texts.take(lacking)
            if not self._others or len(without_empty_rows(rest)) < len(rest):
                raise NotTidy
        return rows, texts.columns


def _clear_mark(table: TextTable) -> str:
    """The decimal mark, where the first rows leave no doubt of it."""
    reader, places = table.number_reader(), table.clustered()
    cells = [row.cells[place] for row in islice(table.rows(), 20) for place in places]
    try:
        reader.read(pa.array(cells, pa.string()))
    except NotANumber as error:
        raise NotTidy from error
    if reader.is_unclear or (reader.mark is None and table.delimiter == ";"):
        raise NotTidy
    return reader.mark or "."
