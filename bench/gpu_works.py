"""What the GPU tables cluster. Every process makes the same rows from the same description."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cupy

from bench import data, measure
from gpukm.backends.cuda.device import has_gpu

EMULATED_NOTICE = (
    "EMULATED: a rehearsal on the CPU emulator, at tiny sizes. "
    "No figure here is a timing or a result of a GPU."
)


class Work(NamedTuple):
    name: str
    make: Callable[[], Any]  # float32 rows, on the host or the device
    columns: int
    k: int
    iterations: int
    dtype: str = "float32"

    def rows(self) -> Any:
        return cupy.asarray(self.make()).astype(self.dtype, copy=False)

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}, k = {self.k}, {self.iterations} iterations"


def emulated() -> bool:
    return cupy.__version__ == "emulated"


def require_gpu() -> None:
    if not has_gpu():
        raise measure.Unavailable("there is no GPU")
    if emulated():
        print(EMULATED_NOTICE, end="\n\n")


def works() -> list[Work]:
    require_gpu()
    if emulated():
        return [
            Work("EMULATED 200 × 3", partial(_gaussian, 200, 3, 1), 3, 4, 3),
            Work("EMULATED 70 × 24 clustered", partial(_gaussian, 70, 24, 5), 24, 5, 20),
            Work("EMULATED 90 × 16 unscaled", partial(data.unscaled_table, 90), 16, 4, 2),
        ]
    found = [Work("MNIST", data.mnist, 784, k, 50 if k < 1000 else 10) for k in (10, 100, 1000)]
    try:
        data.real_file("mnist.npz")
    except measure.Unavailable as reason:
        print(f"MNIST is left out: {reason}", end="\n\n")
        found = []
    found.append(Work("250,000 × 16 unscaled", partial(data.unscaled_table, 250_000), 16, 1024, 20))
    found.append(Work("2M × 3", data.colours, 3, 64, 20))
    for d, k, kind in itertools.product((128, 768), (1024, 4096), ("clustered", "Gaussian")):
        blobs = k if kind == "clustered" else 1
        found.append(Work(f"1M × {d} {kind}", partial(_gaussian, 10**6, d, blobs), d, k, 20))
    try:
        data.tokens_file(download=False)  # where there is no network, trying it wastes time
    except (measure.Unavailable, ImportError) as reason:
        print(f"TOKENS is left out: {reason}", end="\n\n")
        return found
    return found + [Work("TOKENS", data.tokens, 384, k, 20) for k in (1024, 4096)]


def _gaussian(n: int, d: int, blobs: int) -> Any:
    return data.gaussian(n, d, blobs, xp=cupy)
