"""`fit(MNIST, k, method="sparsify")` and the exact call: on a GPU, and on 1 to 16 threads.

The calls have no option but a seed, so they include the seeding.
"""

import math
import os
import time
from functools import partial
from typing import Any

import cupy
import numpy as np
from threadpoolctl import threadpool_limits

import gpukm
from bench import data, measure
from bench.gpu_works import EMULATED_NOTICE, emulated, require_gpu
from bench.measure import head, row
from gpukm.backends.compiled import library

METHODS = "sparsify", "lloyd"
_THREADS = 1, 2, 4, 8, 16


def _works(ks: tuple[int, ...]) -> list[tuple[str, np.ndarray, int, str]]:
    name, X = "MNIST", data.mnist()
    if emulated():
        name, X, ks = "EMULATED 60 rows of MNIST", X[:60], (3,)
    return [(f"{name}, {method}, k = {k:,}", X, k, method) for k in ks for method in METHODS]


def differences(found: Any, expected: Any) -> list[str]:
    """The parts of two fits' results that do not have the same bits."""

    def bits(result: Any, name: str) -> bytes:
        return cupy.asnumpy(getattr(result, name)).tobytes()

    names = "labels", "centers", "inertia", "n_iter"
    return [name for name in names if bits(found, name) != bits(expected, name)]


def gpu_bits(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    require_gpu()
    deadline, works, wrong = time.monotonic() + seconds, _works((10, 100, 1000)), []
    print(f"The GPU beside the CPU ({library.describe()}).\n")
    head("Work", "Iterations", "Cost", "Same bits, rows on the host", "Rows on the device")
    for work, X, k, method in works:
        if time.monotonic() > deadline:
            row(work, "left out for lack of time", "", "", "")
            continue
        fit = partial(gpukm.fit, k=k, method=method, random_state=0)
        expected = fit(X, backend="numpy")
        unequal = [
            differences(fit(rows, backend="cuda"), expected) for rows in (X, cupy.asarray(X))
        ]
        cells = (f"NO: other {', '.join(names)}" if names else "yes" for names in unequal)
        row(work, expected.n_iter, f"{expected.inertia:,.1f}", *cells)
        if any(unequal):
            wrong.append(work)
    if wrong:
        raise RuntimeError(f"the GPU's bits are not the CPU's on {'; '.join(wrong)}")


def threads(seconds: float = math.inf) -> None:
    """The CPU kernels; it needs no GPU. No work is begun after `seconds`."""
    if library.chosen_path() == library.PLAIN:
        raise measure.Unavailable("the compiled CPU kernels are not in use")
    if emulated():
        print(EMULATED_NOTICE, end="\n\n")
    deadline, works = time.monotonic() + seconds, _works((100, 10, 1000))
    counts = [count for count in _THREADS if count <= (os.cpu_count() or 1)]
    head(f"Seconds and speed ({library.describe()})", "1 thread", *map(str, counts[1:]))
    for work, X, k, method in works:
        if method == METHODS[0]:  # a k gets both methods or neither
            late = time.monotonic() > deadline
        if late:
            row(work, "left out for lack of time", *[""] * (len(counts) - 1))
            continue
        fit = partial(gpukm.fit, X, k, method=method, random_state=0, backend="numpy")
        expected = fit()
        times = measure.medians({n: partial(_on_threads, n, fit, expected) for n in counts})
        row(work, *(f"{elapsed:.3f}, {times[1] / elapsed:.1f}×" for elapsed in times.values()))


def _on_threads(count: int, fit: measure.Run, expected: Any) -> None:
    with threadpool_limits(count):
        if unequal := differences(fit(), expected):
            raise RuntimeError(f"{count} threads gave other {', '.join(unequal)}")
