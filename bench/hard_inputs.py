"""Inputs whose cost is easy to get wrong: equal rows, small files, and a long Parquet file."""

import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet
from sklearn.cluster import KMeans

import gpukm
from bench import data, measure

_FILES, _PASSES = 1000, 10
_GROUP_ROWS = 19_000  # 2.4 MB of 32 columns


def hard_inputs() -> None:
    _equal_rows()
    with tempfile.TemporaryDirectory() as folder:
        _small_files(Path(folder))
        _long_parquet(Path(folder) / "long.pq")


def _equal_rows() -> None:
    X, k = np.ones((50_000, 32), np.float32), 200
    measure.head("50,000 × 32 equal rows, k = 200", "Seconds", "scikit-learn", "Speed")
    for init in ("k-means++", "random"):
        runs = {
            "ours": partial(gpukm.fit, X, k, init=init, random_state=0, backend="numpy"),
            "peer": partial(KMeans(k, init=init, n_init=1, random_state=0).fit, X),
        }
        with warnings.catch_warnings(action="ignore"):  # both find too few distinct rows
            ours, peer = measure.medians(runs).values()
        measure.row(init, f"{ours:.3f}", f"{peer:.3f}", f"{peer / ours:.1f}×")


def _as_table(rows: np.ndarray) -> pyarrow.Table:
    return pyarrow.table({f"x{place}": column for place, column in enumerate(rows.T)})


def _small_files(folder: Path) -> None:
    X = np.random.default_rng(0).standard_normal((50_000, 16), np.float32)
    formats: dict[str, tuple[Callable, Callable]] = {
        "npy": (np.save, np.load),
        "parquet": (
            lambda path, rows: parquet.write_table(_as_table(rows), path),
            lambda path: parquet.ParquetFile(path).read(use_threads=False),
        ),
    }
    print()
    measure.head("50,000 × 16 in 1,000 files", "µs a file and pass", "Its library's read alone")
    for suffix, (write, read) in formats.items():
        paths = [folder / f"{index}.{suffix}" for index in range(_FILES)]
        for path, rows in zip(paths, np.split(X, _FILES), strict=True):
            write(path, rows)
        fit = partial(gpukm.fit, paths, 8, init=X[:8], tol=0, memory_limit="2MB", backend="numpy")
        runs = {
            "short": partial(fit, max_iter=1),
            "long": partial(fit, max_iter=1 + _PASSES),
            "read": lambda read=read, paths=paths: [read(path) for path in paths],
        }
        short, long, alone = (each * 1e6 / _FILES for each in measure.medians(runs).values())
        measure.row(f".{suffix}", f"{(long - short) / _PASSES:.0f}", f"{alone:.0f}")


def _peak_of_fit(path: Path) -> int:
    options = {"init": np.eye(8, 32), "max_iter": 1, "memory_limit": "20MB", "backend": "numpy"}
    return measure.with_peak(partial(gpukm.fit, path, 8, **options))[1]


def _long_parquet(path: Path) -> None:
    group = _as_table(data.gaussian(_GROUP_ROWS, 32, 8))
    print()
    measure.head("Parquet, in 20 MB", "File's MB", "Extra resident MB", "Of which labels")
    for groups in (30, 150):
        with parquet.ParquetWriter(path, group.schema, use_dictionary=False) as writer:
            for _ in range(groups):
                writer.write_table(group)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak = process.submit(_peak_of_fit, path).result()
        sizes = path.stat().st_size, peak, 4 * groups * _GROUP_ROWS
        measure.row(f"{groups} row groups", *(round(size / 1e6) for size in sizes))
