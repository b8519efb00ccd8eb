"""What every kind of fitted model has."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, get_args

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data import coordinates, cosine
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights, on_host
from gpukm.data.preprocessing import fitting
from gpukm.data.preprocessing.one_hot import CategoricalColumn, laid_out, names_in_x, places_in_x
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.session import Session, device_holding, open_session
from gpukm.io.options import PLAIN, ReadOptions
from gpukm.metrics import OF_PAIRS, SPHERES
from gpukm.migrations import pickles
from gpukm.models import categorical, file, private_arrays
from gpukm.models.centers import checked_centers, unit_directions
from gpukm.models.columns import check_columns, with_columns
from gpukm.models.means import group_means
from gpukm.models.profile import Profile
from gpukm.models.profiling import described, tables
from gpukm.models.profiling.fitted import profile_of
from gpukm.models.profiling.membership import Membership
from gpukm.models.sizes import cluster_sizes
from gpukm.sources.dropped import DroppedRows

_PLAIN_TYPES = str, int, float, bool
_NO_PREPROCESSING = Preprocessing()


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """What `fit` returns, whatever the method.

    Attributes:
        labels: Each row's cluster, as int32. A dropped row has -1, and so has noise.
        n_clusters: How many clusters there are.
        method: As given to `fit`.
        metric: As given to `fit`, or the method's default.
        backend: Where the fit ran: "numpy" or "cuda:N".
        n_passes: How often all of X was read, the first check and the last labelling included.
        columns: The columns' names, if the data had any.
    """

    # A kind of model is a subclass that names its `_kind`, adds fields and defines `_predict`.
    # Its fields are saved by this class: those named in `_arrays`, `_row_arrays` and
    # `_private_arrays` as arrays, and the other public ones as JSON.
    # docs/design.md lists what else a subclass may define.

    _kind: ClassVar[str]  # its name in model files
    _arrays: ClassVar[tuple[str, ...]] = ()
    _row_arrays: ClassVar[tuple[str, ...]] = ("labels",)  # with a value for each row of X
    _row_types: ClassVar[Mapping[str, type]] = {}  # np.float64 or np.bool_; the others are labels
    _private_arrays: ClassVar[tuple[str, ...]] = ()  # NumPy's or SciPy's CSR, and always saved
    _has_noise: ClassVar[bool] = False  # the label -1 may mean noise, as well as a dropped row
    # `fit`'s arguments as text, set on the model that it returns. No copy or other cut has them.
    _call: ClassVar[dict[str, str] | None] = None

    labels: Any = field(repr=False)
    method: str
    metric: str
    backend: str
    n_passes: int
    columns: tuple[str, ...] | None = field(default=None, repr=False)
    _requested_backend: str = field(default="auto", repr=False)
    _memory_limit: int | str | None = field(default=None, repr=False)
    _preprocessing: Preprocessing | None = field(default=None, repr=False)
    _saved_sizes: HostArray | None = field(default=None, repr=False)  # of a file without labels

    @property
    def scale(self) -> Scale | None:
        """As given to `fit`. New rows are scaled by the statistics of the fit's."""
        return None if self._preprocessing is None else self._preprocessing.scale

    @property
    def missing(self) -> Missing:
        """As given to `fit`. New rows are dropped too, or filled with the fit's values."""
        return "error" if self._preprocessing is None else self._preprocessing.missing

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """Those of each categorical column, by its name. `columns` has a feature for each."""
        return {column.name: column.categories for column in self._categorical}

    @property
    def categorical_weight(self) -> float:
        """As given to `fit`."""
        return (self._preprocessing or _NO_PREPROCESSING).categorical_weight

    @property
    def _rescales(self) -> bool:
        return self._preprocessing is not None and self._preprocessing.rescales

    @property
    def _given_columns(self) -> tuple[str, ...] | None:
        """The names that X had: `columns`, but with one for each categorical column."""
        if self._preprocessing is None or not self._categorical:
            return self.columns
        names = names_in_x(self._categorical, self.columns or ())
        return names if self._preprocessing.has_names else None

    @property
    def _n_given_columns(self) -> int | None:
        """How many X had: `_n_columns`, but with one for each categorical column."""
        if not self._categorical:
            return self._n_columns
        return len(names_in_x(self._categorical, self.columns or ()))

    def _with_given_columns(self, names: tuple[str, ...]) -> Self:
        """The model as if X's columns had had these names."""
        if self._preprocessing is None or not self._categorical:
            return replace(self, columns=names)
        categories = (column.categories for column in self._categorical)
        by_place = dict(zip(places_in_x(self._categorical), categories, strict=True))
        columns, features = laid_out(names, by_place)
        learned = replace(self._preprocessing, categorical=columns, has_names=True)
        return replace(self, columns=features, _preprocessing=learned)

    @property
    def _categorical(self) -> tuple[CategoricalColumn, ...]:
        """The categorical columns, each with its categories and the features that they became.

        Such a feature is named as in "cut=Ideal". In X's units it is 1 or 0, so a cluster's mean
        is the category's share. The rows that `_session` gives have it divided by its `divisors`.
        """
        return () if self._preprocessing is None else self._preprocessing.categorical

    @property
    def sizes(self) -> HostArray | None:
        """How many of the fit's rows each cluster has, whatever they weigh, as a NumPy array.

        It is saved even where the labels are not. It is None if unknown.
        """
        if self.labels is None:
            return self._saved_sizes
        centers = self._own_centers
        return cluster_sizes(on_host(self.labels, "labels"), 0 if centers is None else len(centers))

    def predict(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The cluster of each row of X. The options default to the fit's.

        If the model and X both name their columns, the model's are found by name.
        """
        with self._session(X, backend, memory_limit) as session:
            return self._predict(session)

    def profile(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        describe: Any = None,
        names: Any = None,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> Profile:
        """Each cluster's size, share and centre, and the columns that set it apart most.

        X is the fit's rows. A stratified sample of them gives each column's mean and spread. For a
        model without centres, each cluster's weighted mean is used; noise is only counted.

        Args:
            describe: Columns that were not fitted, with X's rows in X's order: a frame, a series,
                a dictionary of columns, an array or a sparse matrix; or the names of other columns
                of X. Their profile is the result's `described`.
            names: The names of those columns, such as the genes of a sparse matrix.
        """
        running: dict[str, Any] = {"backend": backend, "memory_limit": memory_limit}
        if describe is None and (pairs := OF_PAIRS.get(self.metric)):
            raise ValueError(
                f"a profile needs the rows' own columns, and not {pairs}: pass some as describe"
            )
        if self.labels is None and (self._saved_sizes is None or self._own_centers is None):
            labelled = replace(self, labels=self.predict(X, **running))
            return labelled.profile(X, sample_weight, describe=describe, names=names, **running)
        if describe is None:
            return profile_of(self, X, sample_weight, **running)
        X, table = tables.opened(X, self)
        members = self._membership(X, sample_weight, **running)
        columns = described.opened(describe, names, table, len(members.labels))
        summary = described.summary_of(columns, members)
        return described.attached(profile_of(self, X, sample_weight, **running), summary.profile)

    def save(self, path: str | os.PathLike[str], *, labels: bool = True) -> None:
        """Write a file that `gpukm.load` reads on any machine; a small one, without `labels`."""
        header, arrays = self._header(), self._stored_arrays(labels)
        try:  # a file that cannot be loaded must not replace one that can
            text = file.header_text(self._kind, header, arrays)
            self._from_file(file.header_from_text(text), arrays)._check_stored()
        except ValueError as error:
            raise ValueError(f"the model was not saved, as it would not load: {error}") from error
        file.write(Path(path), self._kind, header, arrays)

    def __getstate__(self) -> dict[str, Any]:
        """The contents of a model file, so that a pickle names no private class."""
        arrays = self._stored_arrays(labels=True)
        return {
            "header": file.header_text(self._kind, self._header(), arrays),
            "arrays": arrays,
            "backend": self._requested_backend,
            "memory_limit": self._memory_limit,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Without a file's checks: a pickle is trusted, and keeps whatever a user has edited."""
        state = pickles.model_state(self._kind, state)
        model = self._from_file(file.header_from_text(state["header"]), state["arrays"])
        vars(self).update(
            vars(model), _requested_backend=state["backend"], _memory_limit=state["memory_limit"]
        )

    def _stored_arrays(self, labels: bool) -> dict[str, HostArray]:
        learned = {} if self._preprocessing is None else self._preprocessing.arrays
        arrays = learned | {
            name: on_host(array, name)
            for name in self._arrays + (self._row_arrays if labels else ())
            if (array := getattr(self, name)) is not None
        }
        for name in self._private_arrays:
            arrays |= private_arrays.to_members(name, getattr(self, name))
        sizes = None if "labels" in arrays else self.sizes
        return arrays if sizes is None else arrays | {"sizes": sizes}

    def _predict(self, session: Session) -> Any:
        raise NotImplementedError

    @property
    def _own_centers(self) -> Any:
        """k x d in X's units, if the model has centres."""
        return None

    @property
    def _n_columns(self) -> int | None:
        """How many columns new rows must have; None for any number."""
        return None if self._own_centers is None else self._own_centers.shape[1]

    @property
    def _follows_units(self) -> bool:
        """Whether a column of far greater spread than the others would decide the clusters."""
        return self.metric not in SPHERES

    @property
    def _longitude_first(self) -> bool:
        """Whether X's columns are the reverse of those that the haversine metrics compare."""
        return self._preprocessing is not None and self._preprocessing.longitude_first

    @property
    def _n_clusters(self) -> int:
        each = self.sizes if self._own_centers is None else self._own_centers
        return 0 if each is None else len(each)

    def _output_columns(self, X: Any, labels: HostArray, **running: Any) -> dict[str, Any]:
        """The columns that `--output` adds after the labels, for a block of rows."""
        return {}

    def _fit_columns(self) -> dict[str, Any]:
        """Those columns for all the training rows, if the fit has computed them already."""
        return {}

    def _load(self, session: Session) -> Dataset:
        """New rows for one pass, checked against the model's columns, and normalised for cosine."""
        check_columns(session.source, self._n_columns, self.columns)
        data = Dataset.load(session, MemoryNeeds(rereads=False))
        return cosine.normalized(data, 0, keep=False) if self.metric == "cosine" else data

    def _as_compared(self, centers: HostArray, data: Dataset) -> HostArray:
        """Scales and normalises centres in X's units, to match the rows that `_load` gave."""
        if self._preprocessing is not None:
            centers = self._preprocessing.scaled(centers, np.dtype(np.float64))
        if self.metric == "cosine" and (known := np.isfinite(centers).all(axis=1)).any():
            centers = centers.copy()
            centers[known] = unit_directions(data.backend, centers[known])
        return centers

    def _centers_or_means(
        self,
        X: Any,
        sample_weight: Any,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> HostArray:
        """k x d on the host, in X's units. X is the fit's rows."""
        if self._own_centers is not None:
            return checked_centers(self._own_centers, "the centres").copy()
        running: dict[str, Any] = {"backend": backend, "memory_limit": memory_limit}
        labels = on_host(self.labels, "labels")
        return self._group_means(X, labels, sample_weight, **running)[:-1]

    def _group_means(self, X: Any, labels: HostArray, weights: Any, **running: Any) -> HostArray:
        """The clusters' means in X's units, and then that of the rows labelled -1.

        A dropped row counts there as zeros. Leaving it out would take a copy of the labels.
        """
        # The means are of filled but unscaled rows, as scaling there and back would round them.
        filling = (self._preprocessing or _NO_PREPROCESSING).without_scale()
        with replace(self, _preprocessing=filling)._session(X, **running) as session:
            check_columns(session.source, self._n_columns, self.columns)
            if (n := session.source.shape[0]) != len(labels):
                raise ValueError(f"X must be the fit's {len(labels):,} rows, but it has {n:,}")
            weights = checked_weights(weights, n)
            means = group_means(session, labels, self._n_clusters, weights, self.metric)
        return filling.unscaled(means)

    def _membership(
        self, X: Any, sample_weight: Any, labels: Any = None, **running: Any
    ) -> Membership:
        """The clusters of X's rows. Without `labels`, X is the fit's rows."""
        labels = self.labels if labels is None else labels
        labels = on_host(self.predict(X, **running) if labels is None else labels, "labels")
        weights = checked_weights(sample_weight, len(labels))
        dropped = self._dropped_among(X, labels, **running)
        return Membership(labels, self._n_clusters, weights, dropped)

    def _dropped_among(self, X: Any, labels: HostArray, **running: Any) -> DroppedRows:
        """The rows of X that `missing="drop"` leaves out. `labels` are X's."""
        if self.missing != "drop":
            return DroppedRows.none(len(labels))
        if not self._has_noise:
            return DroppedRows(len(labels), np.flatnonzero(labels < 0))
        with self._session(X, **running) as session:
            return session.dropped or DroppedRows.none(len(labels))

    def _of_given_rows(self, preprocessing: Preprocessing, session: Session) -> Self:
        """Converts a model of preprocessed rows to the units and row numbers of X."""
        return self if preprocessing.is_default else replace(self, _preprocessing=preprocessing)

    @property
    def _least_dtype(self) -> np.dtype[Any]:
        """The narrowest type in which new rows are kept once they are scaled."""
        return np.dtype(np.float32)

    @property
    def _reading(self) -> ReadOptions:
        """What finds the categorical columns of new rows."""
        if not (places := places_in_x(self._categorical)):
            return PLAIN
        return ReadOptions(known_columns=self._given_columns or (), known_categorical=places)

    def _session(
        self,
        X: Any,
        backend: str | None = None,
        memory_limit: int | str | None = None,
        omit_dropped: bool = False,
    ) -> AbstractContextManager[Session]:
        """For new rows, with the fit's options unless others are given or X is on a GPU.

        Dropped rows keep their places, and `output_rows` marks them, unless they are omitted.
        """
        default = self._requested_backend if device_holding(X) is None else "auto"
        limit = memory_limit or self._memory_limit
        names, reading, learned = self._given_columns, self._reading, self._preprocessing
        if (
            learned
            and learned.categorical
            and categorical.holds_features(X, learned, self.columns or ())
        ):
            names, reading = None, PLAIN
        rows = with_columns(X, names, self.categories)
        opening = open_session(rows, backend or default, limit, reading)
        is_plain = self._preprocessing is None and self.metric not in (*SPHERES, "precomputed")
        return opening if is_plain else self._preprocessed(opening, omit_dropped, reading != PLAIN)

    @contextmanager
    def _preprocessed(
        self, opening: AbstractContextManager[Session], omit_dropped: bool, is_coded: bool
    ) -> Iterator[Session]:
        learned = self._preprocessing or _NO_PREPROCESSING
        with opening as session:
            if is_coded:
                categorical.read_as_features(session, learned, self.columns or ())
            session.keeps_zeros = self.metric == "precomputed"
            # If the model names its columns, `with_columns` has put them in order already.
            is_unnamed = self.metric in SPHERES and self.columns is None
            if is_unnamed and coordinates.is_longitude_first(session.source.columns):
                fills = None if learned.fills is None else learned.fills[::-1]
                learned = replace(learned, fills=fills, longitude_first=True)
            fitting.apply(session, learned, self._least_dtype, omit_dropped)
            yield session

    def _summary(self) -> dict[str, Any]:
        """What the command line reports."""
        names = [name for name, kind in self._json_fields().items() if _plain_type(kind)]
        facts = {name: getattr(self, name) for name in names} | self._preprocessing_options()
        if self._categorical:
            facts["columns"] = self._n_given_columns
            facts["categorical"] = list(self.categories)
            facts["categorical_weight"] = self.categorical_weight
        return facts

    def _header(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._json_fields()}
        values |= {"longitude_first": True} if self._longitude_first else {}
        if self._preprocessing is not None and self._categorical:
            values |= categorical.to_header(self._preprocessing)
        return values | self._preprocessing_options()

    def _preprocessing_options(self) -> dict[str, Any]:
        options = {"scale": self.scale, "missing": self.missing}
        return options if self._rescales or self.missing != "error" else {}

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        values = {name: header[name] for name in cls._json_fields()}
        for name, kind in cls._json_fields().items():
            if (plain := _plain_type(kind)) and (values[name] is not None or plain is kind):
                values[name] = stored_value(name, values[name], plain)
        if (columns := values["columns"]) is not None:
            names = stored_value("columns", columns, list)
            values["columns"] = tuple(stored_value("column name", each, str) for each in names)
        values |= {name: arrays.get(name) for name in cls._arrays + cls._row_arrays}
        values |= {name: private_arrays.from_members(name, arrays) for name in cls._private_arrays}
        values["_saved_sizes"] = arrays.get("sizes")
        if header.keys() & {"missing", "longitude_first", "categorical"}:
            values["_preprocessing"] = _stored_preprocessing(header, arrays)
        return cls(**values)

    def _check_stored(self) -> None:
        """Raises a ValueError if the parts of a loaded file contradict each other."""
        for name in self._row_arrays:
            array, dtype = getattr(self, name), self._row_type(name)
            if array is not None and (array.dtype, array.shape) != (dtype, (np.size(self.labels),)):
                raise ValueError(f"its {name} are not one {dtype} for each row")
        sizes = self._saved_sizes
        if sizes is not None and (sizes.ndim != 1 or sizes.dtype != np.int64 or (sizes < 0).any()):
            raise ValueError("its sizes are not counts")

    @classmethod
    def _row_type(cls, name: str) -> np.dtype[Any]:
        return np.dtype(cls._row_types.get(name, np.int32))

    @classmethod
    def _json_fields(cls) -> dict[str, Any]:
        """Their names and types."""
        arrays = cls._arrays + cls._row_arrays
        return {
            each.name: each.type
            for each in fields(cls)
            if each.name not in arrays and not each.name.startswith("_")
        }


def _plain_type(annotation: Any) -> type | None:
    """T for an annotation `T` or `T | None` where T is str, int, float or bool; else None."""
    kinds = set(get_args(annotation)) if isinstance(annotation, UnionType) else {annotation}
    return next((kind for kind in _PLAIN_TYPES if kinds - {NoneType} == {kind}), None)


def _stored_preprocessing(header: dict[str, Any], arrays: dict[str, HostArray]) -> Preprocessing:
    options = Preprocessing()
    if "missing" in header:
        options = Preprocessing(header["scale"], header["missing"])
    if "longitude_first" in header:
        if header["longitude_first"] is not True or header["metric"] not in SPHERES:
            raise ValueError("its longitude_first is not true, or is not for its metric")
        options = replace(options, longitude_first=True)
    if "categorical" in header:
        options = categorical.from_header(header, options)
    names = ["fills"] * options.imputes + ["offsets", "divisors"] * options.rescales
    if names != [name for name in ("fills", "offsets", "divisors") if name in arrays]:
        raise ValueError("its arrays are not those that its scale and missing need")
    for name in names:
        array, shape = arrays[name], (arrays[names[0]].size,)
        if array.dtype != np.float64 or array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"its {name} are not one finite float64 for each column")
    if "divisors" in names and not (arrays["divisors"] > 0).all():
        raise ValueError("its divisors are not all above 0")
    learned: dict[str, Any] = {name: arrays[name] for name in names}
    return replace(options, **learned)


def stored_value(name: str, value: Any, kind: type) -> Any:
    """Checks that a header's value has this type: a float must be finite, an int not negative."""
    usable = type(value) is kind or (kind is float and type(value) is int)
    if usable and kind in (int, float):
        usable = 0 <= value < 2**63 if kind is int else abs(value) <= sys.float_info.max
    if not usable:
        raise ValueError(f"its {name} cannot be {value!r:.40}")
    return kind(value)
