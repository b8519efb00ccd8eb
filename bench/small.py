"""Calls so small that their fixed cost is most of their time."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris

import gpukm
from bench import data, measure
from bench.measure import head, row

_CALLS = 40
_REST_SECONDS = 0.2  # in which the other library's threads stop spinning


def _compare(work: str, *calls: Callable[[int], object]) -> None:
    """gpukm's function and estimator, and then scikit-learn's. Each takes the call's number."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(3 * measure.REPEATS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(_REST_SECONDS)
            own += [measure.seconds(partial(call, number)) for number in range(_CALLS)]
    *ours, peer = map(statistics.median, times)
    row(work, *(f"{own * 1e6:,.0f} ({peer / own:.2f}×)" for own in ours), f"{peer * 1e6:,.0f}")


def small() -> None:
    head("Microseconds (speed)", "gpukm.fit or its result", "gpukm.KMeans", "scikit-learn")
    for name, X, k in ("iris", load_iris().data, 3), ("digits", load_digits().data, 10):
        _compare(
            f"Default fit of {name}, k = {k}",
            lambda seed, X=X, k=k: gpukm.fit(X, k, random_state=seed, backend="numpy"),
            lambda seed, X=X, k=k: gpukm.KMeans(k, random_state=seed, backend="numpy").fit(X),
            lambda seed, X=X, k=k: KMeans(k, random_state=seed).fit(X),
        )
    for d in (8, 128, 784):
        X = data.gaussian(2048, d, 50)
        ours = gpukm.KMeans(1024, init=X[-1024:], max_iter=1, backend="numpy").fit(X)
        models = ours.result_, ours, KMeans(1024, init=X[-1024:], max_iter=1).fit(X)
        _compare(
            f"`predict` of one row of {d} columns, k = 1,024",
            *(lambda at, X=X, model=model: model.predict(X[at : at + 1]) for model in models),
        )
