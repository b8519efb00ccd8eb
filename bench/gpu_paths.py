"""Whole fits by each path and tile that the GPU's planning could choose, to settle its defaults."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import cupy
import numpy as np

import gpukm
from bench import data, measure
from bench.gpu_works import Work, works
from bench.measure import head, row


class Path(NamedTuple):
    """None leaves a choice to the planning. `tile` is its rows and centres."""

    wgmma: bool | None = None
    coarse: bool | None = None
    tile: tuple[int, int] | None = None
    tensor: bool | None = None
    axes: bool | None = None


DENSE = {
    "mma.sync": Path(wgmma=False, coarse=False),
    "mma.sync 256 × 64": Path(wgmma=False, coarse=False, tile=(256, 64)),
    "mma.sync, 8 bits": Path(wgmma=False, coarse=True),
    "wgmma 128 × 128": Path(coarse=False, tile=(128, 128)),
    "wgmma 128 × 256": Path(coarse=False, tile=(128, 256)),
    "wgmma 256 × 128": Path(coarse=False, tile=(256, 128)),
    "wgmma, 8 bits": Path(coarse=True),
}
DIRECT = {"direct differences": Path(tensor=False)}
ON_AXES = {"leading axes": Path(axes=True)}


@contextmanager
def forced(path: Path) -> Iterator[None]:
    """A kernel that fails its trial is an error here, lest another path be taken for it."""
    planning = import_module("gpukm.backends.cuda.screens.planning")
    choose_tile = planning.choose_tile

    def tile_for(limits: Any, shape: tuple[int, int], k: int, *types: Any) -> Any:
        tile, (rows, centers) = choose_tile(limits, shape, k, *types), path.tile
        if tile.wgmma or (path.wgmma is False and k > 64):
            tile = tile._replace(strips=rows // 128, centers=centers)
        return tile.fitted(limits, shape[1], k)

    changes = {
        "has_wgmma": (path.wgmma, lambda *_: path.wgmma),
        "uses_coarse_screen": (path.coarse, lambda *_: path.coarse),
        "tensor_factors": (path.tensor, lambda *_: ()),
        "tries_axes": (path.axes, lambda *_: path.axes),
        "choose_tile": (path.tile, tile_for),
    }
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("error", "the tensor-core kernel")
        for name, (choice, function) in changes.items():
            if choice is not None:
                stack.enter_context(mock.patch.object(planning, name, function))
        yield


def paths(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    deadline = time.monotonic() + seconds
    choices = DENSE | DIRECT | ON_AXES
    head("ms", "Planned", *choices)
    for work in (work for work in works() if work.columns > 8):
        if time.monotonic() > deadline:
            row(work, "left out for lack of time", *[""] * len(choices))
        else:
            row(work, *_milliseconds(work, [Path(), *choices.values()]))
    print()


def _milliseconds(work: Work, choices: list[Path]) -> list[str]:
    X = work.rows()
    options = {"max_iter": work.iterations, "tol": 0, "random_state": 0}
    fit = partial(gpukm.fit, X, work.k, init=data.some_rows(X, work.k), backend="cuda", **options)
    expected, times = cupy.asnumpy(fit().centers), []
    for path in choices:
        with forced(path):
            if not np.array_equal(cupy.asnumpy(fit().centers), expected):
                raise RuntimeError(f"{path} gave other centres on {work}")
            times.append(f"{1000 * measure.medians({path: fit})[path]:.1f}")
    return times
