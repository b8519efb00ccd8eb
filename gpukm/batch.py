"""`gpukm.fit_batch`: many fits that share a GPU's launches or a CPU's threads."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpukm.api import data_for, preprocess
from gpukm.backends import select_backend
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import Backend
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.session import checked_limit, device_holding, session_on
from gpukm.options import DEFAULT_METHOD, configure
from gpukm.run import Run
from gpukm.run.progress import counting
from gpukm.sources.arrays import plain_tensor

_BYTES_A_VALUE = 16  # a fit's rows, their copies and their state, generously
_BYTES_A_ROW = 256
_LEAST_SHARE = 1 << 24  # of the budget, for one fit


def fit_batch(
    Xs: Any,
    k: int | Sequence[int] | None = None,
    *,
    method: str = DEFAULT_METHOD,
    metric: str | None = None,
    scale: Scale | None = None,
    missing: Missing = "error",
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> list[Any]:
    """Cluster each of `Xs`. Result i has the bits of `fit(Xs[i], k, ...)` with the same options.

    Args:
        Xs: A list of arrays, which may differ in shape, or one 3-D array.
        k: The number of clusters, or one for each problem.
        scale, missing: As for `fit`. Each problem has its own statistics.
        sample_weight: For each problem, its rows' weights or None.
        random_state: An integer is every problem's seed. A generator gives one to each in turn.
        memory_limit: For all the problems together.
        progress: Show a bar that counts the finished problems.
        options: Those of `fit`, but for `callback`, `checkpoint` and those that name columns.
            `init` may also be a list or a 3-D array, with a start for each problem.
    """
    problems = _problems(Xs)
    count, preprocessing = len(problems), Preprocessing(scale, missing)
    for name in ("callback", "checkpoint", "columns", "exclude", "categorical"):
        if options.pop(name, None) is not None:
            raise ValueError(f"{name} is for a single fit: call fit for each problem")
    several = isinstance(k, list | tuple | range) or getattr(k, "ndim", 0) > 0
    own = {"k": _one_each("k", k, count) if several else [k] * count}
    if _has_three_axes(options.get("init")):
        own["init"] = _one_each("init", options.pop("init"), count)
    methods = [
        configure(method, metric, options | {name: each[index] for name, each in own.items()})
        for index in range(count)
    ]
    weights = [None] * count
    if sample_weight is not None:
        weights = _one_each("sample_weight", sample_weight, count)
    runs = [Run(random_state, progress=False) for _ in problems]
    limit = checked_limit(memory_limit)
    devices = {device_holding(X) for X in problems} - {None}
    if len(devices) > 1:
        raise ValueError("Xs are on several GPUs: move them to one, or make a call for each")

    def fit_one(index: int, engine: Backend) -> Any:
        try:
            with session_on(engine, problems[index], backend, limit) as session:
                run = runs[index]
                algorithm, learned, kept_weights = preprocess(
                    methods[index], preprocessing, session, weights[index], run
                )
                algorithm = algorithm.checked_against(session.source)
                model = algorithm.fit(data_for(algorithm, session, kept_weights, run), run)
                model = model._of_given_rows(learned, session)
        except Exception as error:
            error.add_note(f"This is about Xs[{index}].")
            raise
        count_one()
        return model

    for attempt in ATTEMPTS:
        engine = select_backend(backend, limit, next(iter(devices), None))
        at_once = max(1, int(engine.budget / max(map(_bytes_of, problems))))
        with attempt, counting(progress, count) as count_one, engine.activate():
            return engine.run_together([partial(fit_one, index) for index in range(count)], at_once)
    raise AssertionError("the last attempt suppresses nothing")


def _problems(Xs: Any) -> list[Any]:
    if not (isinstance(Xs, list | tuple) or _has_three_axes(Xs)):
        what = f"of shape {tuple(Xs.shape)}" if hasattr(Xs, "shape") else f"a {type(Xs).__name__}"
        raise ValueError(f"Xs must be a list of arrays or one 3-D array, and not {what}")
    if not len(Xs):
        raise ValueError("Xs has no problem to fit")
    Xs = plain_tensor(Xs)
    return [Xs[index] for index in range(len(Xs))]


def _has_three_axes(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and np.ndim(value[0]) == 2
    return len(getattr(value, "shape", ())) == 3


def _one_each(name: str, values: Any, count: int) -> list[Any]:
    if not hasattr(values, "__len__") or len(values) != count:
        raise ValueError(f"{name} must have an entry for each of the {count} problems")
    return [values[index] for index in range(count)]


def _bytes_of(X: Any) -> float:
    """Roughly, what a fit takes with its rows in memory. A file may need the whole budget."""
    if not (shape := getattr(X, "shape", None)):
        return math.inf
    values = getattr(X, "nnz", math.prod(shape))
    return float(max(_LEAST_SHARE, values * _BYTES_A_VALUE + shape[0] * _BYTES_A_ROW))
