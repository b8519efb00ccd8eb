"""What every kind of fitted model has."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.session import Session, device_holding, open_session
from gpukm.models import file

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

    def predict(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The cluster of each row of X. The options default to the fit's."""
        with self._session(X, backend, memory_limit) as session:
            return self._predict(session)

    def save(self, path: str | os.PathLike[str], *, labels: bool = True) -> None:
        """Write a file that `gpukm.load` reads on any machine; a small one, without `labels`."""
        arrays = {
            name: on_host(array, name)
            for name in self._arrays + (self._row_arrays if labels else ())
            if (array := getattr(self, name)) is not None
        }
        file.write(Path(path), self._kind, self._header(), arrays)

    def _predict(self, session: Session) -> Any:
        raise NotImplementedError

    def _session(
        self, X: Any, backend: str | None = None, memory_limit: int | str | None = None
    ) -> AbstractContextManager[Session]:
        """For new rows, with the fit's options unless others are given or X is on a GPU."""
        default = self._requested_backend if device_holding(X) is None else "auto"
        return open_session(X, backend or default, memory_limit or self._memory_limit)

    def _summary(self) -> dict[str, Any]:
        """What the command line reports."""
        names = [name for name, kind in self._json_fields().items() if kind in _PLAIN_TYPES]
        return {name: getattr(self, name) for name in names}

    def _header(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._json_fields()}

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        values = {
            name: kind(header[name]) if kind in _PLAIN_TYPES else header[name]
            for name, kind in cls._json_fields().items()
        }
        values["columns"] = values["columns"] and tuple(values["columns"])
        values |= {name: arrays.get(name) for name in cls._arrays + cls._row_arrays}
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
