"""Two worker processes on this machine, beside dask-ml."""

from functools import partial

import dask.array
import numpy as np
import psutil
from dask_ml.cluster import KMeans
from distributed import Client, LocalCluster, wait

import gpukm
from bench import data, measure

K, ITERATIONS = 100, 20


def _spread(client: Client, X: np.ndarray) -> dask.array.Array:
    pieces = np.array_split(X, 8)
    chunks = [
        dask.array.from_delayed(future, piece.shape, X.dtype)
        for future, piece in zip(client.scatter(pieces), pieces, strict=True)
    ]
    rows = dask.array.concatenate(chunks).persist()
    wait(rows)
    return rows


def _ours(rows: dask.array.Array, start: np.ndarray, **options: object) -> np.ndarray:
    result = gpukm.fit(rows, K, init=start, max_iter=ITERATIONS, tol=0, backend="numpy", **options)
    assert result.n_iter == ITERATIONS
    return result.centers


def _dask_ml(rows: dask.array.Array, start: np.ndarray) -> np.ndarray:
    model = KMeans(K, init=start, max_iter=ITERATIONS, tol=0).fit(rows)
    assert model.n_iter_ == ITERATIONS
    return model.cluster_centers_


def _bytes_per_iteration(rows: dask.array.Array, start: np.ndarray) -> float:
    """All that crosses the loopback interface, Dask's own messages included."""
    sent = []
    _ours(rows, start, callback=lambda _: sent.append(psutil.net_io_counters(True)["lo"][0]))
    return float(np.median(np.diff(sent)))


def cluster() -> None:
    X = data.mnist()
    start, local = data.some_rows(X, K), {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as workers,
        Client(workers) as client,
    ):
        rows = _spread(client, X)
        runs = {"gpukm": partial(_ours, rows, start), "dask-ml": partial(_dask_ml, rows, start)}
        costs = {name: data.judge(X, run(), np.zeros(len(X), int))[1] for name, run in runs.items()}
        times = measure.medians(runs)
        measure.head(f"MNIST, k = {K}, {ITERATIONS} iterations", "Seconds", "Speed", "Cost")
        for name, elapsed in times.items():
            speed, cost = times["dask-ml"] / elapsed, costs[name] / costs["gpukm"]
            measure.row(name, f"{elapsed:.2f}", f"{speed:.2f}×", f"{cost:.4f}")
        print()
        measure.head("Rows", "Bytes exchanged in an iteration")
        for part in (_spread(client, X[:7000]), rows):
            measure.row(f"{len(part):,}", f"{_bytes_per_iteration(part, start):,.0f}")
