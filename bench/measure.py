"""Clocks, a memory gauge, and the tables' printer."""

import ctypes
import gc
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from threadpoolctl import threadpool_info

from gpukm.backends import nvml
from gpukm.backends.compiled import library

REPEATS = 3

Run = Callable[[], Any]


class Unavailable(Exception):
    pass


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return (
        f"{named[1] if named else platform.processor()}, {psutil.cpu_count()} threads; "
        f"GPU: {', '.join(nvml.gpu_names()) or 'none'}; NumPy {np.__version__}"
    )


def blas() -> str:
    """The kernels of every BLAS loaded so far. NumPy, SciPy and some peers each bring their own."""
    kernels = {
        f"{each['internal_api']} {each['version']} ({each.get('architecture', 'its own choice')})"
        for each in threadpool_info()
        if each["user_api"] == "blas"
    }
    return f"BLAS kernels: {', '.join(sorted(kernels)) or 'unknown'}"


def c_library(name: str) -> ctypes.CDLL:
    """Compiles and loads a C file of this folder."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), f"{folder}/library.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(built)


def seconds(run: Run) -> float:
    return timed(run)[1]


def timed(run: Run) -> tuple[Any, float]:
    started = time.perf_counter()
    return run(), time.perf_counter() - started


def on_path(path: str, run: Run) -> Any:
    """With the CPU kernels of this instruction set."""
    with patch.dict(os.environ, {library.VARIABLE: path}):
        return run()


def medians(runs: Mapping[Any, Run], first: Mapping[Any, float] | None = None) -> dict[Any, float]:
    """Of runs that are warm already. They take turns, so that a busy spell slows them all.

    `first` has the times of a round that the caller has made.
    """
    rounds = [[first[name] for name in runs]] if first else []
    rounds += [[seconds(run) for run in runs.values()] for _ in range(REPEATS - len(rounds))]
    return dict(zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def over_seeds(
    fits: Mapping[str, Callable[[int], float]], seeds: Iterable[int]
) -> dict[str, tuple[float, float]]:
    """The mean time and score of fits that take turns, as each seed makes for different work."""
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in fits}
    for seed in seeds:
        for name, fit in fits.items():
            started, score = time.perf_counter(), fit(seed)
            found[name].append((time.perf_counter() - started, score))
    return {name: tuple(np.mean(pairs, axis=0)) for name, pairs in found.items()}


def with_peak(run: Run) -> tuple[Any, int]:
    """The result, and how far the process's resident memory rose."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return run(), max(sizes) - sizes[0]
    finally:
        done.set()
        watcher.join()


def in_fresh_process(rows: Run, fit: Callable[[Any], Any]) -> tuple[float, int]:
    """The seconds of `fit(rows())`, and the whole process's peak of resident memory meanwhile."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_seconds_and_peak, rows, fit).result()


def _seconds_and_peak(rows: Run, fit: Callable[[Any], Any]) -> tuple[float, int]:
    run, before = partial(fit, rows()), psutil.Process().memory_info().rss
    elapsed, rise = with_peak(partial(seconds, run))
    return elapsed, before + rise


def ceilings(xp: Any, dtype: Any, side: int, wait: Run) -> tuple[float, float]:
    """Bytes a second in a large copy, read plus written, and operations in a large product."""
    source = xp.random.default_rng(0).random(16 * side * side, np.float32)
    target, square = xp.empty_like(source), source[: side * side].reshape(side, side).astype(dtype)
    runs = {
        "copy": lambda: (xp.copyto(target, source), wait()),
        "product": lambda: (square @ square, wait()),
    }
    copy, product = (min(seconds(run) for _ in range(5)) for run in runs.values())
    return 2 * source.nbytes / copy, 2 * side**3 / product


def share_of_machine(
    X: Any, k: int, iterations: int, elapsed: float, limits: tuple[float, float]
) -> str:
    """What a loop without pruning would need of the tighter ceiling to be as fast."""
    bandwidth = X.nbytes * iterations / elapsed / limits[0]
    rate = 2 * X.size * k * iterations / elapsed / limits[1]
    return f"{rate:.0%} of matrix rate" if rate > bandwidth else f"{bandwidth:.0%} of bandwidth"


def head(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
