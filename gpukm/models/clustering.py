"""The model of the methods with centres."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.session import Session
from gpukm.metrics import measure_of
from gpukm.models import neighbours
from gpukm.models.centers import as_centers, checked_centers, checked_medoids
from gpukm.models.labelling import Labeller
from gpukm.models.model import Model, stored_value
from gpukm.run.state import Iteration, history_from_json, history_to_json


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering(Model):
    """A fitted model. Its arrays are CuPy's if the data was on a GPU, and NumPy's otherwise.

    Attributes:
        centers: k x d; float64 for float64 data, and otherwise float32.
        labels: Each row's nearest centre, ties to the lowest index, as int32; equal to
            `predict(X)`, but for method "balanced". A Dask array for Dask data.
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
    _saved_sizes: HostArray | None = field(default=None, repr=False)  # of a file without labels

    @property
    def sizes(self) -> HostArray | None:
        """How many of the fit's rows each cluster has, as a NumPy array; None if unknown."""
        if self.labels is None:
            return self._saved_sizes
        return np.bincount(on_host(self.labels, "labels"), minlength=len(self.centers))

    def nearest(
        self,
        X: Any,
        count: int = 1,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> tuple[Any, Any]:
        """Each row's `count` nearest centres: n x count distances, as `transform`'s, and indices.

        The nearest comes first, and ties go to the lowest index.
        """
        with self._session(X, backend, memory_limit) as session:
            return neighbours.nearest(self._labeller(), session, count)

    def distance_to_center(
        self,
        X: Any,
        labels: Any = None,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> Any:
        """Each row's distance to its nearest centre, or to the one that `labels` gives it."""
        with self._session(X, backend, memory_limit) as session:
            return neighbours.distance_to_center(self._labeller(), session, labels)

    def exemplars(
        self,
        X: Any,
        count: int = 1,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> Any:
        """The numbers of the `count` rows of X nearest each centre, as k x count int64.

        The nearest comes first, and ties go to the lowest row. A row may be of another cluster.
        """
        with self._session(X, backend, memory_limit) as session:
            return neighbours.exemplars(self._labeller(), session, count)

    def score(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> float:
        """The inertia of X at its nearest centres, negated as in scikit-learn."""
        with self._session(X, backend, memory_limit) as session:
            return -self._labeller().inertia(session, sample_weight)

    def transform(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The n x k distances from the rows to the centres, in the metric and not squared."""
        with self._session(X, backend, memory_limit) as session:
            return self._labeller().distances(session)

    def _predict(self, session: Session) -> Any:
        return self._labeller().labels(session)

    def _labeller(self) -> Labeller:
        """With the centres as they are now. One that a user has set to NaN gets no row."""
        centers = as_centers(self.centers, "the centres")
        medoids, precomputed = self.medoid_indices is not None, None
        if self.metric == "precomputed":
            precomputed = checked_medoids(self.medoid_indices, "medoid_indices", *centers.shape)
        measure = measure_of(self.metric, squared=not medoids)
        return Labeller(centers, measure, self.columns, medoids, precomputed)

    def _summary(self) -> dict[str, Any]:
        k, d = self.centers.shape
        medoids = None if self.medoid_indices is None else self.medoid_indices.tolist()
        return {"columns": d, "k": k, **super()._summary(), "medoid_indices": medoids}

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"history": history_to_json(self.history)}

    def _stored_arrays(self, labels: bool) -> dict[str, HostArray]:
        arrays = super()._stored_arrays(labels)
        sizes = None if "labels" in arrays else self.sizes
        return arrays if sizes is None else arrays | {"sizes": sizes}

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        header = header | {"history": _stored_history(header["history"])}
        model = replace(super()._from_file(header, arrays), _saved_sizes=arrays.get("sizes"))
        model._check_stored()
        return model

    def _check_stored(self) -> None:
        """Whether a file's parts agree with each other, so that no later call trips over them."""
        if self.centers is None or self.centers.dtype.kind != "f":
            raise ValueError("its centres are not a table of finite numbers")
        k, d = checked_centers(self._labeller().centers, "the centres").shape
        if self.columns is not None and len(self.columns) != d:
            raise ValueError(f"it names {len(self.columns)} columns, but its centres have {d}")
        if self.inertia < 0:
            raise ValueError(f"its inertia cannot be {self.inertia}")
        if self.n_iter != len(self.history):
            raise ValueError(f"its n_iter is {self.n_iter}, with a history of {len(self.history)}")
        for labels in (self.labels, self.sketch_labels):
            if labels is not None and not (len(labels) and 0 <= labels.min() <= labels.max() < k):
                raise ValueError(f"its labels are not all between 0 and {k - 1}")
        sizes = self._saved_sizes
        if sizes is not None and (
            sizes.shape != (k,) or sizes.dtype != np.int64 or sizes.min() < 0
        ):
            raise ValueError(f"its sizes are not {k} counts")
        if (self.method == "medoids") != (self.medoid_indices is not None):
            raise ValueError("medoid_indices belong to method 'medoids', and to no other")
        if self.medoid_indices is not None:
            n = None if self.labels is None else len(self.labels)
            checked_medoids(self.medoid_indices, "medoid_indices", k, n)


def _stored_history(steps: Any) -> tuple[Iteration, ...]:
    for shift, share, bought in stored_value("history", steps, list):
        if stored_value("history's shift", shift, float) < 0:
            raise ValueError(f"its history's shift cannot be {shift}")
        if share is not None and not 0 <= stored_value("boundary_share", share, float) <= 1:
            raise ValueError(f"its boundary_share cannot be {share}")
        if bought is not None:
            stored_value("history's bought", bought, int)
    return history_from_json(steps)
