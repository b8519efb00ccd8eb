"""What every kind of fitted model has."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing import fitting
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.session import Session, device_holding, open_session
from gpukm.models import file
from gpukm.models.columns import with_columns

_PLAIN_TYPES = str, int, float, bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A kind of model is a subclass that names its `_kind`, adds fields and defines `_predict`.

    Its fields are saved by this class: those named in `_arrays` and `_row_arrays` as arrays,
    and the others as JSON. Users see every name without an underscore.
    """

    _kind: ClassVar[str]  # its name in model files
    _arrays: ClassVar[tuple[str, ...]] = ()
    _row_arrays: ClassVar[tuple[str, ...]] = ("labels",)  # int32, with a label for each row of X

    labels: Any = field(repr=False)
    method: str
    metric: str
    backend: str
    n_passes: int
    columns: tuple[str, ...] | None = field(default=None, repr=False)
    _requested_backend: str = field(default="auto", repr=False)
    _memory_limit: int | str | None = field(default=None, repr=False)
    _preprocessing: Preprocessing | None = field(default=None, repr=False)

    @property
    def scale(self) -> Scale | None:
        """As given to `fit`. New rows are scaled by the statistics of the fit's."""
        return None if self._preprocessing is None else self._preprocessing.scale

    @property
    def missing(self) -> Missing:
        """As given to `fit`. New rows are dropped too, or filled with the fit's values."""
        return "error" if self._preprocessing is None else self._preprocessing.missing

    def predict(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The cluster of each row of X. The options default to the fit's.

        If the model and X both name their columns, the model's are found by name.
        """
        with self._session(X, backend, memory_limit) as session:
            return self._predict(session)

    def save(self, path: str | os.PathLike[str], *, labels: bool = True) -> None:
        """Write a file that `gpukm.load` reads on any machine; a small one, without `labels`."""
        file.write(Path(path), self._kind, self._header(), self._stored_arrays(labels))

    def _stored_arrays(self, labels: bool) -> dict[str, HostArray]:
        learned = {} if self._preprocessing is None else self._preprocessing.arrays
        return learned | {
            name: on_host(array, name)
            for name in self._arrays + (self._row_arrays if labels else ())
            if (array := getattr(self, name)) is not None
        }

    def _predict(self, session: Session) -> Any:
        raise NotImplementedError

    def _of_given_rows(self, preprocessing: Preprocessing, session: Session) -> Self:
        """The model that a method made of preprocessed rows, as one of the rows that were given."""
        return self if preprocessing.is_default else replace(self, _preprocessing=preprocessing)

    @property
    def _least_dtype(self) -> np.dtype[Any]:
        """Scaling rounds new rows to no narrower type than this."""
        return np.dtype(np.float32)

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
        opening = open_session(with_columns(X, self.columns), backend or default, limit)
        return opening if self._preprocessing is None else self._preprocessed(opening, omit_dropped)

    @contextmanager
    def _preprocessed(
        self, opening: AbstractContextManager[Session], omit_dropped: bool
    ) -> Iterator[Session]:
        assert self._preprocessing is not None
        with opening as session:
            fitting.apply(session, self._preprocessing, self._least_dtype, omit_dropped)
            yield session

    def _summary(self) -> dict[str, Any]:
        """What the command line reports."""
        names = [name for name, kind in self._json_fields().items() if kind in _PLAIN_TYPES]
        return {name: getattr(self, name) for name in names} | self._preprocessing_options()

    def _header(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._json_fields()}
        return values | self._preprocessing_options()

    def _preprocessing_options(self) -> dict[str, Any]:
        return {} if self._preprocessing is None else {"scale": self.scale, "missing": self.missing}

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        values = {
            name: stored_value(name, header[name], kind) if kind in _PLAIN_TYPES else header[name]
            for name, kind in cls._json_fields().items()
        }
        if (columns := values["columns"]) is not None:
            names = stored_value("columns", columns, list)
            values["columns"] = tuple(stored_value("column name", each, str) for each in names)
        values |= {name: arrays.get(name) for name in cls._arrays + cls._row_arrays}
        by_row = [values[name] for name in cls._row_arrays if values[name] is not None]
        if any(each.dtype != np.int32 or each.shape != (by_row[0].size,) for each in by_row):
            raise ValueError("its labels are not one int32 for each row")
        if "missing" in header:
            values["_preprocessing"] = _stored_preprocessing(header, arrays)
        return cls(**values)

    @classmethod
    def _json_fields(cls) -> dict[str, Any]:
        """Their names and types."""
        arrays = cls._arrays + cls._row_arrays
        return {
            each.name: each.type
            for each in fields(cls)
            if each.name not in arrays and not each.name.startswith("_")
        }


def _stored_preprocessing(header: dict[str, Any], arrays: dict[str, HostArray]) -> Preprocessing:
    options = Preprocessing(header["scale"], header["missing"])
    names = ["fills"] * options.imputes + ["offsets", "divisors"] * (options.scale is not None)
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
    """A value of a file's header, if it is of this kind. A number is finite; an int is a count."""
    usable = type(value) is kind or (kind is float and type(value) is int)
    if usable and kind in (int, float):
        usable = 0 <= value < 2**63 if kind is int else abs(value) <= sys.float_info.max
    if not usable:
        raise ValueError(f"its {name} cannot be {value!r:.40}")
    return kind(value)
