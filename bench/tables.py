"""A CSV file of 1 GB: reading it beside pandas, and the whole command within a memory limit."""

import contextlib
import io
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bench import data, measure
from gpukm.cli import main
from gpukm.io import File
from gpukm.io.options import ReadOptions

MEGABYTES = int(os.environ.get("GPUKM_TABLE_MB", 1000))
LIMIT = "200MB"
_PIECE_ROWS = 50_000


def customers(start: int) -> pa.Table:
    """An id, a name, and 16 columns with three decimals, in which one cell in 1,000 is empty."""
    random = np.random.default_rng(start)
    values = (100 * data.gaussian(_PIECE_ROWS, 16, 5, start).astype(np.float64)).round(3)
    ids = pc.utf8_lpad(pa.array(np.arange(start, start + _PIECE_ROWS)).cast(pa.string()), 9, "0")
    columns = {"id": ids, "name": pc.binary_join_element_wise("Customer", ids, " ")}
    for place, column in enumerate(values.T):
        columns[f"x{place}"] = pa.array(column, mask=random.random(_PIECE_ROWS) < 0.001)
    return pa.table(columns)


def _doubles(start: int) -> pa.Table:
    """The same with every digit of a float64, and no gaps."""
    values = data.gaussian(_PIECE_ROWS, 16, 5, start).astype(np.float64) / 3
    numbers = {f"x{place}": column for place, column in enumerate(values.T)}
    return pa.table(customers(start).select(["id", "name"]).to_pydict() | numbers)


def write(path: Path, piece: Callable[[int], pa.Table]) -> int:
    rows, options = 0, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(",".join(piece(0).column_names).encode() + b"\n")
        while file.tell() < MEGABYTES * 10**6:
            pyarrow.csv.write_csv(piece(rows), file, options)
            rows += _PIECE_ROWS
    return rows


def _read(path: Path) -> None:
    File(path, ReadOptions(exclude=("id,name",))).open()


def _read_with_pandas(path: Path) -> None:
    pd.read_csv(path)


def _read_numbers_with_pandas(path: Path) -> None:
    pd.read_csv(path, usecols=range(2, 18))


def _command(path: Path, suffix: str = ".csv") -> None:
    flags = (
        f"-k 5 --seed 0 --exclude id,name --scale standard --missing drop --memory-limit {LIMIT}"
    )
    written = path.with_name(f"segments{suffix}")
    with contextlib.redirect_stdout(io.StringIO()):
        line = ["fit", str(path), *flags.split(), "--backend", "numpy", "--output", str(written)]
        main(line, standalone_mode=False)
    written.unlink()


def _command_to_parquet(path: Path) -> None:
    _command(path, ".parquet")


def _measured(work: Callable[[Path], None], path: Path) -> tuple[float, float, int]:
    import_module("pyarrow.parquet")  # code is not counted, as pandas' is not
    started = time.process_time()
    (_, elapsed), peak = measure.with_peak(lambda: measure.timed(lambda: work(path)))
    return elapsed, time.process_time() - started, peak


def in_a_new_process(work: Callable[[Path], None], path: Path) -> tuple[float, float, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measured, work, path).result()


def tables() -> None:
    readers = {
        "gpukm reads the numbers": _read,
        "`pandas.read_csv`": _read_with_pandas,
        "`pandas.read_csv`, the numbers alone": _read_numbers_with_pandas,
    }
    commands = {
        f"`fit --output` to CSV, in {LIMIT}": _command,
        f"`fit --output` to Parquet, in {LIMIT}": _command_to_parquet,
    }
    measure.head("File", "Work", "Seconds", "CPU seconds", "MB a second", "Extra MB")
    for name, piece in [("three decimals, with gaps", customers), ("17 digits", _doubles)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "customers.csv"
            rows = write(path, piece)
            size = path.stat().st_size / 1e6
            rounds = [
                [in_a_new_process(work, path) for work in readers.values()]
                for _ in range(measure.REPEATS)
            ]
            found = dict(zip(readers, np.median(rounds, axis=0), strict=True))
            if piece is customers:
                found |= {title: in_a_new_process(work, path) for title, work in commands.items()}
        label = f"{size:,.0f} MB, {rows:,} × 18, {name}"
        for title, (elapsed, cpu, peak) in found.items():
            cells = f"{elapsed:.1f}", f"{cpu:.1f}", round(size / elapsed), round(peak / 1e6)
            measure.row(label, title, *cells)
            label = ""
