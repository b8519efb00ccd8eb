"""The model of the methods with centres."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data import sphere
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.places import on_host_and_dense
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session
from gpukm.metrics import SPHERES, measure_of
from gpukm.models import nearest
from gpukm.models.centers import as_centers, checked_centers, checked_medoids
from gpukm.models.labelling import Labeller
from gpukm.models.model import Model, stored_value
from gpukm.models.places import PlaceLabeller
from gpukm.models.scaled_centers import ScaledCenters
from gpukm.run.state import Iteration, history_from_json, history_to_json
from gpukm.sources.source import Source


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering(Model):
    """What a method with centres returns. Its arrays are CuPy's if X was on a GPU.

    Attributes:
        centers: k x d; float64 for float64 data and for places, and otherwise float32. In X's own
            units.
        labels: Each row's nearest centre, ties to the lowest index, as int32; equal to
            `predict(X)`, but for method "balanced" and without `exact_labels`. A Dask array for
            Dask data. A row that `missing="drop"` left out has -1.
        inertia: The weighted sum of the rows' costs: squared distances for Euclidean k-means,
            squared chords for k-means of places, and otherwise the metric's own distances. With
            `scale`, in the scaled units.
        n_iter: The iterations run from the winning start, on a sketch and afterwards.
        converged: Whether the centres settled, rather than the iteration limit being reached.
        history: One `Iteration` for each of the `n_iter`.
        sketch_labels: The partition found on the sketch, for methods that use one.
        keep: For "sparsify", the share of the non-zero entries, as given or chosen. A chosen 1
            means that thinning could not pay, and the rows were clustered whole.
        dim: For "project", the number of columns that were clustered; for "sparsify", if given.
        medoid_indices: The rows that are the centres, for "medoids".
        exact_labels: False if "multilevel" was told to keep its last iteration's labels. A row's
            label is then its nearest among the centres that it met, and `inertia` is their cost.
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
    keep: float | None = None
    dim: int | None = None
    medoid_indices: Any = field(default=None, repr=False)
    exact_labels: bool = True
    _scaled_centers: ScaledCenters | None = field(default=None, repr=False)

    @property
    def n_clusters(self) -> int:
        """k, the number of centres."""
        return len(self.centers)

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
            return nearest.centers(self._labeller(), session, count)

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
            least_label = self._least_label
            return nearest.distance_to_center(self._labeller(), session, labels, least_label)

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
        with self._session(X, backend, memory_limit, omit_dropped=True) as session:
            return nearest.exemplars(self._labeller(), session, count)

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
        """The n x k distances from the rows to the centres, in the metric and not squared.

        A row's have the same bits alone, on any backend and in `nearest`.
        """
        with self._session(X, backend, memory_limit) as session:
            return self._labeller().distances(session)

    def _predict(self, session: Session) -> Any:
        return self._labeller().labels(session)

    @property
    def _own_centers(self) -> Any:
        return self.centers

    def _output_columns(self, X: Any, labels: HostArray, **running: Any) -> dict[str, Any]:
        return {"distance": self.distance_to_center(X, labels, **running)}

    def _load(self, session: Session) -> Dataset:
        """Places stay latitudes and longitudes, as they are described and drawn."""
        return super()._load(session) if self.metric in SPHERES else self._labeller().load(session)

    def _as_compared(self, centers: HostArray, data: Dataset) -> HostArray:
        labeller = self._labeller()
        return labeller.centers if self.metric in SPHERES else labeller.centers_for(data)

    @property
    def _least_label(self) -> int:
        return -1 if self.missing == "drop" else 0

    @property
    def _least_dtype(self) -> np.dtype[Any]:
        return self._labeller().centers.dtype

    def _of_given_rows(self, preprocessing: Preprocessing, session: Session) -> Self:
        if preprocessing.is_default and self.metric not in SPHERES:
            return self
        model, medoids = super()._of_given_rows(preprocessing, session), None
        if self.medoid_indices is not None:
            medoids = on_host(self.medoid_indices, "medoid_indices")
            medoids = medoids if session.dropped is None else session.dropped.among_all(medoids)
            model = replace(model, medoid_indices=session.output(medoids))
        if self.metric in SPHERES:
            return model._on_the_map(medoids, session)
        if not preprocessing.rescales:
            return model
        scaled = on_host(self.centers, "the centres")
        if medoids is None:
            centers = preprocessing.unscaled(scaled)
        else:  # the rows themselves, without the rounding of scaling them and back
            rows = _rows_at(medoids, session.given_source)
            centers = preprocessing.filled(rows).astype(scaled.dtype)
            model = replace(model, n_passes=self.n_passes + 1)
        both = ScaledCenters(scaled, centers.copy())
        return replace(model, centers=session.output(centers), _scaled_centers=both)

    def _on_the_map(self, medoids: HostArray | None, session: Session) -> Self:
        """Converts a model of unit vectors to places, and to the metric's unit of length."""
        if medoids is None:
            centers = self._places_of(on_host(self.centers, "the centres"))
        else:
            centers = _rows_at(medoids, session.given_source)
        unit, n_passes = SPHERES[self.metric].squared_radius, self.n_passes + (medoids is not None)
        history = tuple(replace(step, shift=step.shift * unit) for step in self.history)
        return replace(self, centers=session.output(centers), history=history, n_passes=n_passes)

    def _places_of(self, vectors: HostArray) -> HostArray:
        """In X's order of columns."""
        places = sphere.places_of(vectors, self.metric)
        return places[:, ::-1].copy() if self._longitude_first else places

    def _labeller(self) -> Labeller:
        """With the centres as they are now. One that a user has set to NaN gets no row."""
        centers = as_centers(self.centers, "the centres")
        if self._scaled_centers is not None and self._preprocessing is not None:
            centers = self._scaled_centers.matching(centers, self._preprocessing)
        medoids, precomputed = self.medoid_indices is not None, None
        if self.metric == "precomputed":
            precomputed = checked_medoids(self.medoid_indices, "medoid_indices", *centers.shape)
        measure = measure_of(self.metric, squared=not medoids)
        if self.metric in SPHERES:
            places = centers[:, :: -1 if self._longitude_first else 1].astype(np.float64)
            return PlaceLabeller(places, measure, self.columns, medoids, None, self.metric)
        return Labeller(centers, measure, self.columns, medoids, precomputed)

    def _summary(self) -> dict[str, Any]:
        k, d = self.centers.shape
        medoids = None if self.medoid_indices is None else self.medoid_indices.tolist()
        summary = {"columns": d, "k": k, **super()._summary(), "medoid_indices": medoids}
        if self.method != "multilevel":
            del summary["exact_labels"]
        return summary

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"history": history_to_json(self.history)}

    def _stored_arrays(self, labels: bool) -> dict[str, HostArray]:
        arrays = super()._stored_arrays(labels)
        if self._rescales:
            arrays["scaled_centers"] = self._labeller().centers
        return arrays

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        header = header | {"history": _stored_history(header["history"])}
        model = super()._from_file(header, arrays)
        if not model._rescales:
            return model
        scaled = np.ascontiguousarray(arrays["scaled_centers"])
        return replace(model, _scaled_centers=ScaledCenters(scaled, arrays["centers"].copy()))

    def _check_stored(self) -> None:
        super()._check_stored()
        if self.centers is None or self.centers.dtype.kind != "f":
            raise ValueError("its centres are not a table of finite numbers")
        k, d = checked_centers(self.centers, "the centres").shape
        if self.metric in SPHERES:
            sphere.unit_vectors(self._labeller().centers, self.metric, "centre {}".format)
        if self.columns is not None and len(self.columns) != d:
            raise ValueError(f"it names {len(self.columns)} columns, but its centres have {d}")
        if self._preprocessing is not None:
            if any(len(array) != d for array in self._preprocessing.arrays.values()):
                raise ValueError(f"its columns' statistics are not for its {d} columns")
            if self.metric == "precomputed":
                raise ValueError("precomputed distances have no scale and no missing values")
            if self._scaled_centers is not None:
                self._scaled_centers.check_stored(self._preprocessing)
        if not self.exact_labels and self.method != "multilevel":
            raise ValueError("only method 'multilevel' can do without exact labels")
        if self.inertia < 0:
            raise ValueError(f"its inertia cannot be {self.inertia}")
        if self.n_iter != len(self.history):
            raise ValueError(f"its n_iter is {self.n_iter}, with a history of {len(self.history)}")
        least = self._least_label
        for each in (self.labels, self.sketch_labels):
            if each is not None and not (len(each) and least <= each.min() <= each.max() < k):
                raise ValueError(f"its labels are not all between {least} and {k - 1}")
        if self._saved_sizes is not None and len(self._saved_sizes) != k:
            raise ValueError(f"its sizes are not {k} counts")
        if (self.method == "medoids") != (self.medoid_indices is not None):
            raise ValueError("medoid_indices belong to method 'medoids', and to no other")
        if self.medoid_indices is not None:
            n = None if self.labels is None else len(self.labels)
            n = d if self.metric == "precomputed" else n
            checked_medoids(self.medoid_indices, "medoid_indices", k, n)


def _rows_at(positions: HostArray, source: Source) -> HostArray:
    rows, start = np.empty((len(positions), source.shape[1])), 0
    for piece in source.pieces(source.scan_rows):
        if (inside := (start <= positions) & (positions < start + piece.shape[0])).any():
            rows[inside] = on_host_and_dense(piece)[positions[inside] - start]
        start += piece.shape[0]
    return rows


def _stored_history(steps: Any) -> tuple[Iteration, ...]:
    for shift, share, bought in stored_value("history", steps, list):
        if stored_value("history's shift", shift, float) < 0:
            raise ValueError(f"its history's shift cannot be {shift}")
        if share is not None and not 0 <= stored_value("boundary_share", share, float) <= 1:
            raise ValueError(f"its boundary_share cannot be {share}")
        if bought is not None:
            stored_value("history's bought", bought, int)
    return history_from_json(steps)
