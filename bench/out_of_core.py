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
from gpukm.io.records import Records

VALUES, PIECES, BLOBS = 2_048_000_000, 32, 10

# Columns, clusters and iterations: a long fit of narrow rows, and a short one of wide rows.
SHAPES = (32, 12, 70), (128, 10, 25)


def _write(path: Path, d: int, k: int) -> np.ndarray:
    header = {"descr": "<f4", "fortran_order": False, "shape": (VALUES // d, d)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for seed in range(PIECES):
            piece = data.gaussian(VALUES // d // PIECES, d, BLOBS, seed)
            piece.tofile(file)
        os.fsync(file.fileno())
    return data.some_rows(piece, k)


def _capped_fit(
    path: Path, method: str, start: np.ndarray, iterations: int
) -> tuple[float, int, int, int, str]:
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    pieces = Records.pieces

    def cold_pieces(source: Records, most_rows: int) -> object:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return pieces(source, most_rows)

    Records.pieces = cold_pieces  # as if the file were larger than the machine's memory
    started = time.perf_counter()
    options = {
        "init": start,
        "max_iter": iterations,
        "tol": 0,
        "memory_limit": "1GB",
        "backend": "numpy",
    }
    result, peak = measure.with_peak(lambda: gpukm.fit(path, len(start), method=method, **options))
    elapsed = time.perf_counter() - started
    bits = hashlib.sha256(result.centers.tobytes() + result.labels.tobytes()).hexdigest()
    return elapsed, result.n_iter, result.n_passes, peak, bits


def out_of_core() -> None:
    measure.head("Work", "Method", "Seconds", "Speed", "Iterations", "Passes", "Extra MB")
    for d, k, iterations in SHAPES:
        found = {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.npy"
            start = _write(path, d, k)
            for method in ("fekm", "lloyd"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    found[method] = process.submit(
                        _capped_fit, path, method, start, iterations
                    ).result()
        assert found["lloyd"][-1] == found["fekm"][-1], "FEKM and Lloyd differ"
        for method, (elapsed, n_iter, n_passes, peak, _) in found.items():
            work = f"{VALUES // d // 10**6}M × {d}, k = {k}" * (method == "fekm")
            speed = f"{found['lloyd'][0] / elapsed:.2f}×"
            measure.row(work, method, f"{elapsed:.0f}", speed, n_iter, n_passes, round(peak / 1e6))
