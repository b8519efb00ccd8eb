"""Exact k-means on a GPU, and a sweep over the tensor-core screen's tiles."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import cupy
import numpy as np

from bench import data, gpu_peers, measure
from bench.measure import head, row
from gpukm.backends.cuda import CudaBackend, planning

_FIRST_CALL = """
import time, numpy, gpukm
X = numpy.random.default_rng(0).random((70_000, 784), numpy.float32)
started = time.perf_counter()
gpukm.fit(X, 10, max_iter=2, backend="cuda")
print(f"{time.perf_counter() - started:.1f}")
"""


def _wait() -> None:
    cupy.cuda.runtime.deviceSynchronize()


def _finished(run: measure.Run) -> Any:
    result = run()
    _wait()
    return result


def _shapes() -> Iterator[tuple[str, Any, int, int]]:
    if not cupy.cuda.is_available():
        raise measure.Unavailable("there is no GPU")
    try:
        digits = cupy.asarray(data.mnist())
    except measure.Unavailable as reason:
        print(f"MNIST is left out: {reason}", file=sys.stderr)
    else:
        yield from (("MNIST", digits, k, 50 if k < 1000 else 10) for k in (10, 100, 1000))
    yield "2M × 3", cupy.asarray(data.colours()), 64, 20
    for (d, k), kind in itertools.product(
        [(128, 1024), (128, 4096), (768, 1000)], ("clustered", "Gaussian")
    ):
        blobs = k if kind == "clustered" else 1
        yield f"1M × {d} {kind}", data.gaussian(10**6, d, blobs, xp=cupy), k, 20


def _with_peak(run: measure.Run) -> tuple[Any, int]:
    """Both pools keep what they have taken, so the device's free memory falls by the peak."""
    cupy.get_default_memory_pool().free_all_blocks()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
    free = cupy.cuda.runtime.memGetInfo()[0]
    return run(), free - cupy.cuda.runtime.memGetInfo()[0]


def _from_host(fit: gpu_peers.Fit, X: np.ndarray, start: Any, iterations: int) -> list[Any]:
    rows = X if fit is gpu_peers.ours else cupy.asarray(X)
    return [cupy.asnumpy(array) for array in fit(rows, start, iterations)]


def _compare(work: str, X: Any, k: int, iterations: int, limits: tuple[float, float]) -> None:
    start, host = data.some_rows(X, k).astype(np.float32), X.get()
    checked, on_device, from_host = {}, {}, {}
    for name, fit in ({"gpukm": gpu_peers.ours} | gpu_peers.installed(X.dtype)).items():
        run = partial(_finished, partial(fit, X, start, iterations))
        try:
            run()
        except Exception as error:
            if name == "gpukm":
                raise
            row(work, name, f"failed: {error!r:.80}", *[""] * 5)
            continue
        (centers, labels), peak = _with_peak(run)
        if name in gpu_peers.LABELS_LAG:
            labels = fit(X, centers, 1)[1]
        checked[name] = (peak, *data.judge(X, centers, labels, cupy))
        on_device[name], from_host[name] = run, partial(_from_host, fit, host, start, iterations)
    assert checked["gpukm"][1] == 0, "gpukm gave a wrong label"
    times, whole_times = measure.medians(on_device), measure.medians(from_host)
    fastest = min((times[name] for name in times if name != "gpukm"), default=np.nan)
    for name, (peak, wrong, cost) in checked.items():
        speed = f"{fastest / times[name]:.2f}×"
        if name == "gpukm":
            speed += f" ({measure.share_of_machine(X, k, iterations, times[name], limits)})"
        milliseconds = (f"{1000 * each[name]:.1f}" for each in (times, whole_times))
        relative_cost = f"{cost / checked['gpukm'][2]:.4f}"
        row(work, name, *milliseconds, speed, round(peak / 1e6), f"{wrong:.4%}", relative_cost)


def gpu() -> None:
    shapes = _shapes()
    shapes = itertools.chain([next(shapes)], shapes)
    limits = measure.ceilings(cupy, np.float16, 8192, _wait)
    print(f"Ceilings: {limits[0] / 1e9:.0f} GB/s, {limits[1] / 1e12:.0f} TFLOP/s in float16.")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("compiling", "from CuPy's cache"):
            environment = os.environ | {"CUPY_CACHE_DIR": cache}
            took = subprocess.check_output([sys.executable, "-c", _FIRST_CALL], env=environment)
            print(f"A process's first call, {state}: {took.decode().strip()} s.")
    print()
    head("Work", "Library", "ms", "ms from host", "Speed", "Extra MB", "Wrong labels", "Cost")
    for name, X, k, iterations in shapes:
        for dtype in (np.float32, np.float16):
            work = f"{name} {np.dtype(dtype)}, k = {k}, {iterations} iterations"
            _compare(work, X.astype(dtype, copy=False), k, iterations, limits)


def candidate_tiles(limits: planning.Limits, d: int, k: int) -> list[planning.Tile]:
    widths = {min(planning.round_up(k, 16), width) for width in (64, planning.MOST_TILE_CENTERS)}
    every = itertools.product((4, 8), (16, 32, 48), sorted(widths), (2, 3, 4))
    return [
        tile
        for tile in itertools.starmap(planning.Tile, every)
        if tile.shared_bytes(d, 2) <= limits.shared_bytes and tile.warp_rows * tile.centers <= 4096
    ]


def tiles() -> None:
    head("Work", "Planned tile", "ms", "The best three")
    for name, X, k, iterations in _shapes():
        (n, d), limits = X.shape, CudaBackend().limits
        if "Gaussian" in name or d <= planning.MOST_DIRECT_COLUMNS:
            continue
        run = partial(_finished, partial(gpu_peers.ours, X, data.some_rows(X, k), iterations))
        planned, expected, times = planning.choose_tile(limits, n, d, k, 2), run()[0].get(), {}
        for tile in {planned, *candidate_tiles(limits, d, k)}:
            with mock.patch.object(planning, "choose_tile", return_value=tile):
                assert np.array_equal(run()[0].get(), expected), f"{tile} gave other centres"
                times[tile] = 1000 * measure.medians({tile: run})[tile]
        best = (f"{tuple(tile)} {times[tile]:.1f}" for tile in sorted(times, key=times.get)[:3])
        row(f"{name}, k = {k}", tuple(planned), f"{times[planned]:.1f}", "; ".join(best))
