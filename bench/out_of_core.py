"""A file of 8.2 GB, in a process that may have 2 GB, with a cold page cache for every pass."""

import hashlib
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gpukm
from bench import data, measure
from gpukm.sources.files.records import Records

ROWS, COLUMNS, K, PIECE = 16_000_000, 128, 10, 500_000


def _write(path: Path) -> np.ndarray:
    header = {"descr": "<f4", "fortran_order": False, "shape": (ROWS, COLUMNS)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for seed in range(ROWS // PIECE):
            piece = data.gaussian(PIECE, COLUMNS, K, seed)
            piece.tofile(file)
        os.fsync(file.fileno())
    return data.some_rows(piece, K)


def _capped_fit(path: Path, method: str, start: np.ndarray) -> tuple[float, int, int, int, str]:
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    pieces = Records.pieces

    def cold_pieces(source: Records, most_rows: int) -> object:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return pieces(source, most_rows)

    Records.pieces = cold_pieces  # as if the file were larger than the machine's memory
    started = time.perf_counter()
    options = {"init": start, "max_iter": 25, "tol": 0, "memory_limit": "1GB", "backend": "numpy"}
    result, peak = measure.with_peak(lambda: gpukm.fit(path, K, method=method, **options))
    elapsed = time.perf_counter() - started
    bits = hashlib.sha256(result.centers.tobytes() + result.labels.tobytes()).hexdigest()
    return elapsed, result.n_iter, result.n_passes, peak, bits


def out_of_core() -> None:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        start = _write(path)
        for method in ("lloyd", "fekm"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found[method] = process.submit(_capped_fit, path, method, start).result()
    assert found["lloyd"][-1] == found["fekm"][-1], "FEKM and Lloyd differ"
    work = f"{ROWS:,} × {COLUMNS}, k = {K}"
    measure.head(work, "Seconds", "Speed", "Iterations", "Passes", "Extra MB")
    for method, (elapsed, n_iter, n_passes, peak, _) in found.items():
        speed = f"{found['lloyd'][0] / elapsed:.2f}×"
        measure.row(method, f"{elapsed:.0f}", speed, n_iter, n_passes, round(peak / 1e6))
