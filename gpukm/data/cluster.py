"""Rows on the workers of a Dask cluster: a `LocalData` on each, and the tasks sent to it."""

import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import itemgetter
from typing import Any, Generic, TypeVar

import dask.array
import numpy as np
from distributed import Client, Future, get_worker
from distributed.comm import CommClosedError

from gpukm.backends import device_of, host, host_backend, select_backend
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Array, Backend, HostArray
from gpukm.data.budget import MemoryNeeds, Segment, load_or_stream
from gpukm.data.local import LocalData
from gpukm.data.opening import open_source
from gpukm.data.parts import Parts
from gpukm.data.places import UnitVectorSource
from gpukm.data.preprocessing.source import PreprocessedSource, View
from gpukm.io.options import ReadOptions
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.shards import Shards, describe, joined
from gpukm.sources.small_pieces import SMALL_VALUES
from gpukm.sources.source import Source

T = TypeVar("T")
U = TypeVar("U")

_FAN_IN = 4  # results merged by one task of the reduction tree
_PATIENCE = 60  # seconds to wait while there is no worker
_WORKER_MEMORY_SHARE = 0.3  # the chunks are in that memory too


@dataclass(frozen=True)
class Placement:
    """How each worker makes its backend."""

    backend: str
    memory_limit: int | None
    sharers: Mapping[str, int]  # for each worker, how many share its GPU (on CPUs, its host)

    @classmethod
    def on(cls, client: Client, backend: str, memory_limit: int | None) -> "Placement":
        gpus = client.run(_default_gpu, on_error="ignore")
        counts = Counter(gpus.values())
        return cls(backend, memory_limit, {worker: counts[gpu] for worker, gpu in gpus.items()})

    def make(self, chunk: Any) -> Backend:
        backend = select_backend(self.backend, self.memory_limit, device_of(chunk))
        worker = get_worker()
        backend.budget //= 1 if self.memory_limit else self.sharers.get(worker.address, 1)
        if not isinstance(backend, NumpyBackend):
            return backend
        # Dask's own limit may be off, or may not know of a limit on the process.
        share = int(_WORKER_MEMORY_SHARE * (worker.memory_manager.memory_limit or 0))
        budget = self.memory_limit or min(share or backend.budget, backend.budget)
        return host_backend(budget, host.usable_threads(worker.state.nthreads))


def _default_gpu() -> tuple[str, str]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


class _Cache:
    """A value on a worker, made when first used.

    Only the recipe is pickled, so Dask can move or spill it without copying device memory.
    """

    def __init__(self, make: Callable[..., Any], *inputs: Any) -> None:
        self._make, self._inputs = make, inputs
        self._value: Any = None
        self._lock = threading.Lock()
        self._backend: Backend | None = None

    @property
    def _root(self) -> "_Cache":
        return self._inputs[0]._root if isinstance(self._inputs[0], _Cache) else self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make, *self._inputs)

    def run(self, task: Callable[[Any], U]) -> U:
        root = self._root
        with root._lock:
            if root._backend is None:
                placement, first_chunk = root._inputs[:2]
                root._backend = placement.make(first_chunk)
            try:
                with root._backend.activate():
                    return task(self._get(root._backend))
            except BaseException:
                self._value = None  # it may be half changed
                raise

    def _get(self, backend: Backend) -> Any:
        if self._value is None:
            if self._root is self:
                self._value = self._make(backend, *self._inputs[1:])
            else:
                self._value = self._make(*(each._get(backend) for each in self._inputs))
        return self._value


class _Task:
    """Hides a function from Dask, which would search its arguments for more tasks."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def run_on(self, cache: _Cache) -> Any:
        return cache.run(self.function)

    def rows_of(self, cache: _Cache) -> HostArray:
        return cache.run(lambda value: _on_host(cache, self.function(value)))

    def cache(self, *inputs: Any) -> _Cache:
        return _Cache(self.function, *inputs)

    def merge(self, *values: Any) -> Any:
        return reduce(self.function, values)


def _on_host(cache: _Cache, array: Array) -> HostArray:
    assert cache._root._backend is not None
    return np.array(cache._root._backend.to_host(array))


@dataclass(frozen=True)
class OnWorkers(Generic[T]):
    """`Parts` on a cluster: one value on each worker."""

    client: Client
    caches: list[Future]
    workers: list[str]  # where each was put
    chunks: list[tuple[int, slice]]  # in row order: each chunk's part, and its rows there

    def _on_each(self, task: Callable[..., Any], *others: "OnWorkers[Any]") -> list[Future]:
        """Pinned to the workers, or Dask would place the tasks freely and move the rows there."""
        inputs = zip(self.workers, self.caches, *(other.caches for other in others), strict=True)
        return [_submit(self.client, worker, task, *caches) for worker, *caches in inputs]

    def map(self, make: Callable[..., U], *others: Any) -> Parts[U]:
        caches = self._on_each(_Task(make).cache, *others)
        return OnWorkers(self.client, caches, self.workers, self.chunks)

    def reduce(self, task: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        submit = partial(self.client.submit, pure=False)
        results = self._on_each(_Task(task).run_on)
        while len(results) > 1:
            groups = [results[first : first + _FAN_IN] for first in range(0, len(results), _FAN_IN)]
            results = [submit(_Task(merge).merge, *group) for group in groups]
        return result_of(self.client, results[0])

    def each(self, tasks: Iterable[Callable[[T], U]]) -> list[U]:
        results = [
            _submit(self.client, worker, _Task(task).run_on, cache)
            for worker, cache, task in zip(self.workers, self.caches, tasks, strict=False)
        ]
        return [result_of(self.client, result) for result in results]

    def per_row(self, task: Callable[[T], Array], like: HostArray) -> Any:
        submit = partial(self.client.submit, pure=False)
        parts = self._on_each(_Task(task).rows_of)
        for part in [submit(len, part) for part in parts]:
            result_of(self.client, part)
        pieces = [
            dask.array.from_delayed(
                submit(itemgetter(span), parts[part]),
                (span.stop - span.start, *like.shape[1:]),
                meta=like,
            )
            for part, span in self.chunks
        ]
        return dask.array.concatenate(pieces)


def _submit(client: Client, worker: str, task: Callable[..., Any], *inputs: Any) -> Future:
    return client.submit(task, *inputs, workers=[worker], allow_other_workers=True, pure=False)


def result_of(client: Client, future: Future) -> Any:
    """Waits for as long as there is a scheduler, and a worker to do the work."""
    last_worker = time.monotonic()
    try:
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=2)  # a timeout on `result` would cut a transfer short
            if future.done():
                return future.result()
            if client.status != "running" or client.nthreads():
                last_worker = time.monotonic()
            elif time.monotonic() - last_worker > _PATIENCE:
                raise ConnectionError(f"the Dask cluster has had no worker for {_PATIENCE} seconds")
    except (CancelledError, CommClosedError) as error:
        raise ConnectionError(
            f"the Dask scheduler was lost, or cancelled the work: {error}"
        ) from error


class _Opener:
    """How a worker opens a chunk. It is no dataclass, as Dask would take one apart."""

    def __init__(
        self, options: ReadOptions, encode: Callable[[Source], Source] | None = None
    ) -> None:
        self.options, self._encode = options, encode

    def open(self, chunk: Any, index: int, backend: Backend) -> Source:
        source = open_source(chunk, backend, f"chunk {index} of X", self.options)
        return source if self._encode is None else self._encode(source)


class ClusterRows:
    """X's chunks on a cluster: Delayed arrays or frames, or files. Only their shapes come here."""

    def __init__(
        self, client: Client, chunks: Sequence[Any], placement: Placement, options: ReadOptions
    ) -> None:
        self._client, self._placement, self._opener = client, placement, _Opener(options)
        computes = dask.is_dask_collection(chunks[0])
        self._chunks = client.compute(list(chunks)) if computes else list(chunks)
        described = [
            client.submit(_describe, placement, self._opener, chunk, index, pure=False)
            for index, chunk in enumerate(self._chunks)
        ]
        self._opened: list[Source] = result_of(client, client.submit(list, described))
        self._parts = self._opened
        self.source = joined(self._parts, "X")
        self._views: dict[int, View] = {}  # by chunk, if the rows are preprocessed
        self.sphere: str | None = None  # the metric, if places are loaded as unit vectors

    def read_as_one_hot(self, encode: Callable[[Source], Source]) -> None:
        """From now on the workers load their chunks with an indicator for each category."""
        self._opener = _Opener(self._opener.options, encode)
        self._parts = list(map(encode, self._opened))
        self.source = joined(self._parts, "X")

    def read_through(self, view: View) -> None:
        """From now on the workers load their chunks preprocessed."""
        edges = np.cumsum([0] + [part.shape[0] for part in self._parts]).tolist()
        self._views = dict(enumerate(view.within(*span) for span in pairwise(edges)))
        self._parts = list(map(PreprocessedSource, self._parts, self._views.values()))
        self.source = joined(self._parts, "X")

    def marked(self, results: Any, like: HostArray) -> Any:
        """The Dask array that `per_row` gave, with -1 or NaN for each dropped row."""
        # Optimising would drop the graph's hold on its futures. An empty chunk has no block.
        blocks, pieces = iter(results.to_delayed(optimize_graph=False).ravel()), []
        for part, view in zip(self._parts, self._views.values(), strict=True):
            mark = dask.delayed(partial(_marked, view.dropped), pure=False)
            block = mark(next(blocks) if part.shape[0] else like)
            shape = view.dropped.n, *like.shape[1:]
            pieces.append(dask.array.from_delayed(block, shape, meta=like))
        return dask.array.concatenate(pieces)

    def load(
        self, weights: HostArray | None, dtype: np.dtype[Any], needs: MemoryNeeds
    ) -> OnWorkers[LocalData]:
        """Shares the chunks among the workers, each of which loads or streams its own."""
        starts = np.cumsum([0] + [part.shape[0] for part in self._parts]).tolist()
        places = dict.fromkeys(range(len(self._parts)), (0, slice(0, 0)))
        caches: list[Future] = []
        shares = self._shares()
        for worker, indices in shares.items():
            layout, rows = [], 0
            for index in indices:
                first, end = starts[index : index + 2]
                own = None if weights is None else weights[first:end]
                layout.append((index, first, own, self._views.get(index)))
                places[index] = len(caches), slice(rows, rows + end - first)
                rows += end - first
            task, chunks = (
                _Task(partial(_load, self._opener, layout, self.sphere, dtype, needs)),
                [self._chunks[i] for i in indices],
            )
            caches.append(_submit(self._client, worker, task.cache, self._placement, *chunks))
        return OnWorkers(self._client, caches, list(shares), list(places.values()))

    def _shares(self) -> dict[str, list[int]]:
        """For each worker, the indices of the chunks that it will load.

        A chunk stays on the worker that has it, and a file goes to the worker of the file before
        it, so that small files can be read together. If that worker already has its share of the
        rows, the worker with the fewest takes the chunk.
        """
        loads = dict.fromkeys(self._client.nthreads(), 0) or {"anywhere": 0}
        made = [chunk for chunk in self._chunks if isinstance(chunk, Future)]
        owners = self._client.who_has(made) if made else {}
        shares: dict[str, list[int]] = {}
        last: list[str] = []
        for index, (chunk, part) in enumerate(zip(self._chunks, self._parts, strict=True)):
            if not part.shape[0]:
                continue
            near = [
                worker
                for worker in owners.get(getattr(chunk, "key", None), last)
                if worker in loads
                and loads[worker] + part.shape[0] / 2 <= self.source.shape[0] / len(loads)
            ]
            worker = min(near or loads, key=loads.__getitem__)
            loads[worker] += part.shape[0]
            shares.setdefault(worker, []).append(index)
            last = [worker]
        return shares


def _marked(dropped: DroppedRows, results: HostArray) -> HostArray:
    return dropped.marked(results.copy())  # a task must not change its input


def _describe(placement: Placement, opener: _Opener, chunk: Any, index: int) -> Source:
    backend = placement.make(chunk)
    with backend.activate():
        return describe(opener.open(chunk, index, backend))


def _load(
    opener: _Opener,
    layout: list[tuple[int, int, Any, View | None]],
    sphere: str | None,
    dtype: np.dtype[Any],
    needs: MemoryNeeds,
    backend: Backend,
    *chunks: Any,
) -> LocalData:
    segments = []
    for (index, start, weights, view), chunk in zip(layout, chunks, strict=True):
        source = opener.open(chunk, index, backend)
        source = source if view is None else PreprocessedSource(source, view)
        source = source if sphere is None else UnitVectorSource(source, sphere)
        segments.append(Segment(source, start, weights))
    return replace(load_or_stream(_small_ones_joined(segments), backend, dtype, needs), remote=True)


def _small_ones_joined(segments: list[Segment]) -> list[Segment]:
    """A segment takes at least one block, so each run of small neighbours becomes one segment."""
    runs: list[list[Segment]] = []
    run_end = None
    for segment in segments:
        source = segment.source
        small = (source.stored or source.shape[0] * source.shape[1]) <= SMALL_VALUES
        if small and segment.start == run_end:
            runs[-1].append(segment)
        else:
            runs.append([segment])
        run_end = segment.start + source.shape[0] if small else None
    return [run[0] if len(run) == 1 else _as_one(run) for run in runs]


def _as_one(run: list[Segment]) -> Segment:
    sources, starts, weights = zip(*run, strict=True)
    together = None if weights[0] is None else np.concatenate(weights)
    return Segment(Shards(sources, "X"), starts[0], together)
