"""What `fit` returns, and `load` reads back."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpukm.inputs import on_host
from gpukm.labelling import Targets
from gpukm.methods import METHODS
from gpukm.methods.descent import Iteration
from gpukm.storage import model
from gpukm.workspace import Workspace, device_holding, work_on


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering:
    """A fitted model. Its arrays are CuPy's if the data was on a GPU, and NumPy's otherwise.

    Attributes:
        centers: k x d; float64 for float64 data, and otherwise float32.
        labels: Each row's nearest centre, as int32; always equal to `predict(X)`. A Dask array
            for Dask data.
        inertia: The weighted sum of the rows' costs: squared distances for Euclidean k-means,
            and otherwise the metric's own distances.
        n_iter: The iterations run from the winning start, on a sketch and afterwards.
        converged: Whether the centres settled, rather than the iteration limit being reached.
        n_passes: How often all of X was gone over, survey and labelling included.
        backend: Where the fit ran: "numpy" or "cuda:N".
        history: One `Iteration` for each of the `n_iter`.
        method: As given to `fit`.
        metric: As given to `fit`, or the method's default.
        columns: The columns' names, if the data had any.
        sketch_labels: The partition found on the sketch, for methods that use one.
        medoid_indices: The rows that are the centres, for "medoids".
    """

    centers: Any = field(repr=False)
    labels: Any = field(repr=False)
    inertia: float
    n_iter: int
    converged: bool
    n_passes: int
    backend: str
    history: tuple[Iteration, ...] = field(repr=False)
    method: str
    metric: str
    columns: tuple[str, ...] | None = field(default=None, repr=False)
    sketch_labels: Any = field(default=None, repr=False)
    medoid_indices: Any = field(default=None, repr=False)
    _requested_backend: str = field(default="auto", repr=False)
    _memory_limit: int | str | None = field(default=None, repr=False)

    def predict(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The nearest centre of each row, ties to the lowest. The options default to the fit's."""
        return self._on(X, backend, memory_limit, self._targets().labels)

    def transform(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The n x k distances from the rows to the centres, in the metric and not squared."""
        return self._on(X, backend, memory_limit, self._targets().distances)

    def save(self, path: str | os.PathLike[str], *, labels: bool = True) -> None:
        """Write a file that `gpukm.load` reads on any machine; a small one, without `labels`."""
        arrays = {
            name: on_host(array, name)
            for name in model.ARRAYS
            if (array := getattr(self, name)) is not None and (labels or "labels" not in name)
        }
        model.write(Path(path), self, arrays)

    def _targets(self) -> Targets:
        indices = on_host(self.medoid_indices, "medoids") if self.metric == "precomputed" else None
        measure = METHODS[self.method].metrics[self.metric]
        return Targets(
            on_host(self.centers, "centers"),
            measure,
            self.columns,
            self.method == "medoids",
            indices,
        )

    def _on(
        self,
        X: Any,
        backend: str | None,
        memory_limit: int | str | None,
        work: Callable[[Workspace], Any],
    ) -> Any:
        default = self._requested_backend if device_holding(X) is None else "auto"
        return work_on(X, backend or default, memory_limit or self._memory_limit, work)


def load(path: str | os.PathLike[str]) -> Clustering:
    """The model that `Clustering.save` wrote, with NumPy arrays. No code in the file is run."""
    return Clustering(**model.read(Path(path)))
