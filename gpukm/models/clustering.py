"""The model of the methods with centres."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.session import Session
from gpukm.metrics import measure_of
from gpukm.models.labelling import Labeller
from gpukm.models.model import Model
from gpukm.run.state import Iteration, history_from_json, history_to_json


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering(Model):
    """A fitted model. Its arrays are CuPy's if the data was on a GPU, and NumPy's otherwise.

    Attributes:
        centers: k x d; float64 for float64 data, and otherwise float32.
        labels: Each row's nearest centre, ties to the lowest index, as int32; always equal to
            `predict(X)`. A Dask array for Dask data.
        inertia: The weighted sum of the rows' costs: squared distances for Euclidean k-means,
            and otherwise the metric's own distances.
        n_iter: The iterations run from the winning start, on a sketch and afterwards.
        converged: Whether the centres settled, rather than the iteration limit being reached.
        n_passes: How often all of X was read, the first check and the last labelling included.
        backend: Where the fit ran: "numpy" or "cuda:N".
        history: One `Iteration` for each of the `n_iter`.
        method: As given to `fit`.
        metric: As given to `fit`, or the method's default.
        columns: The columns' names, if the data had any.
        sketch_labels: The partition found on the sketch, for methods that use one.
        medoid_indices: The rows that are the centres, for "medoids".
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "clustering"
    _arrays = ("centers", "medoid_indices")
    _row_arrays = ("labels", "sketch_labels")

    centers: Any = field(repr=False)
    inertia: float
    n_iter: int
    converged: bool
    history: tuple[Iteration, ...] = field(repr=False)
    sketch_labels: Any = field(default=None, repr=False)
    medoid_indices: Any = field(default=None, repr=False)

    def transform(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The n x k distances from the rows to the centres, in the metric and not squared."""
        with self._session(X, backend, memory_limit) as session:
            return self._labeller().distances(session)

    def _predict(self, session: Session) -> Any:
        return self._labeller().labels(session)

    def _labeller(self) -> Labeller:
        medoids, precomputed = self.medoid_indices is not None, self.metric == "precomputed"
        return Labeller(
            on_host(self.centers, "centers"),
            measure_of(self.metric, squared=not medoids),
            self.columns,
            medoids,
            on_host(self.medoid_indices, "medoids") if precomputed else None,
        )

    def _summary(self) -> dict[str, Any]:
        k, d = self.centers.shape
        medoids = None if self.medoid_indices is None else self.medoid_indices.tolist()
        return {"columns": d, "k": k, **super()._summary(), "medoid_indices": medoids}

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"history": history_to_json(self.history)}

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        centers = arrays["centers"]
        is_table = centers.ndim == 2 and centers.dtype.kind == "f" and centers.size
        if not (is_table and np.isfinite(centers).all()):
            raise ValueError("its centres are not a table of finite numbers")
        history = history_from_json(header["history"])
        return super()._from_file(header | {"history": history}, arrays)
