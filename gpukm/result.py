"""What `fit` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpukm import checks, inputs
from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import Array, Backend, Block, Measure
from gpukm.methods.partition import nearest
from gpukm.methods.problem import Iteration
from gpukm.methods.survey import checked_extent
from gpukm.sources import open_source
from gpukm.sources.dataset import open_dataset


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering:
    """A fitted model. Its arrays are on the GPU if the data was, and NumPy otherwise.

    Attributes:
        centers: k x d; float64 for float64 data, and otherwise float32.
        labels: Each row's nearest centre, as int32; always equal to `predict(X)`.
        inertia: The weighted sum of squared distances from the rows to those centres.
        n_iter: The iterations run from the winning start, on a sketch and afterwards.
        converged: Whether `tol`, rather than the iteration limit, ended the fit.
        n_passes: How often all of X was gone over, survey and labelling included.
        backend: Where the fit ran: "numpy" or "cuda:N".
        history: One `Iteration` for each of the `n_iter`.
        sketch_labels: The partition found on the sketch, for methods that use one.
    """

    centers: Any = field(repr=False)
    labels: Any = field(repr=False)
    inertia: float
    n_iter: int
    converged: bool
    n_passes: int
    backend: str
    history: tuple[Iteration, ...] = field(repr=False)
    sketch_labels: Any = field(default=None, repr=False)
    _requested_backend: str = field(default="auto", repr=False)
    _memory_limit: int | None = field(default=None, repr=False)

    def predict(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The nearest centre of each row, ties to the lowest. The options default to the fit's."""
        return self._by_blocks(X, nearest, backend, memory_limit, per_center=False)

    def transform(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The n x k Euclidean distances from the rows to the centres."""

        def distances(engine: Backend, block: Block, centers: Array) -> Array:
            return engine.distances(block.rows, centers, Measure.EUCLIDEAN, centers.dtype)

        return self._by_blocks(X, distances, backend, memory_limit, per_center=True)

    def _by_blocks(
        self,
        X: Any,
        work: Callable[[Backend, Block, Array], Array],
        backend: str | None,
        memory_limit: int | str | None,
        *,
        per_center: bool,
    ) -> Any:
        device = device_of(X)
        limit = checks.byte_count("memory_limit", memory_limit) or self._memory_limit
        default = self._requested_backend if device is None else "auto"
        engine = select_backend(backend or default, limit, device)
        with engine.activate():
            source = open_source(X, engine)
            centers = inputs.on_host(self.centers, "centers")
            (n, d), k = source.shape, len(centers)
            if d != centers.shape[1]:
                raise ValueError(f"X has {d} columns, but the centres have {centers.shape[1]}")
            # Neither side is ever narrowed: that would change the distances.
            dtype = centers.dtype if centers.dtype == np.float64 else source.dtype
            budget = engine.budget // (1 + k // d + 1 if per_center else 1)
            dataset = open_dataset(source, engine, k, budget, dtype=dtype)
            targets = engine.to_device(centers, dataset.center_dtype)
            shape, kind = ((n, k), dataset.center_dtype) if per_center else ((n,), np.int32)
            result = np.empty(shape, kind) if device is None else engine.zeros(shape, kind)
            for block in dataset.blocks():
                checked_extent(dataset, block)
                part = work(engine, block, targets)
                result[block.span] = engine.to_host(part) if device is None else part
            return result
