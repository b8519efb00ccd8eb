"""What a clustering method is. docs/design.md shows how to add one."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.models.model import Model
from gpukm.run import Run
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class Method:
    """A frozen dataclass whose fields, each declared with `option`, are the method's options.

    The first line of a subclass's docstring describes it in `help(gpukm.fit)`. Options arrive
    checked one by one; a rule about several belongs in `__post_init__`.
    """

    name: ClassVar[str]  # as users give it
    model: ClassVar[type[Model]]  # what `fit` returns
    metrics: ClassVar[tuple[str, ...]] = ("euclidean",)  # of metrics.METRICS, the default first
    takes_sparse: ClassVar[bool] = True
    streams: ClassVar[bool] = True  # if not, `data.local.resident` holds all the rows
    runs_on_cluster: ClassVar[bool] = True

    metric: str

    @property
    def fits_unit_vectors(self) -> bool:
        """Whether X holds places, which `data` must give as n x 3 unit vectors."""
        return False

    def preprocessed(self, preprocessing: Preprocessing, dropped: DroppedRows | None) -> Self:
        """The method, with any option that holds rows or row numbers converted as X has been."""
        return self

    def checked_against(self, source: Source) -> Self:
        """The method, with the options that depend on X's shape or type checked and converted."""
        return self

    def memory(self, shape: DataShape) -> MemoryNeeds:
        """The memory needed beyond the rows, which decides whether they are loaded or streamed."""
        return MemoryNeeds()

    def refuse_weights(self, shape: DataShape) -> None:
        """For the `memory` of a method that has no use for them."""
        if shape.weighted:
            raise ValueError(
                f"method {self.name!r} takes no sample_weight: repeat a row to make it count more"
            )

    def refuse_checkpoint(self, shape: DataShape) -> None:
        """For the `memory` of a method that cannot resume."""
        if shape.checkpointed:
            raise ValueError(f"method {self.name!r} cannot resume, so it takes no checkpoint")

    def fit(self, data: Dataset, run: Run) -> Model:
        raise NotImplementedError

    def result(self, data: Dataset, **values: Any) -> Any:
        """The `model` with these fields, and those that every model has.

        Arrays may be on the host or the backend; those with a value for each row are NumPy's,
        or `Parts` as `data.map_rows` gives. Private arrays are kept as they are.
        """
        session = data.session
        assert session is not None
        for name, value in values.items():
            if value is not None and name in self.model._arrays:
                values[name] = session.output(value)
            elif value is not None and name in self.model._row_arrays:
                parts = LocalPart(value) if isinstance(value, np.ndarray) else value
                values[name] = session.output_rows(parts, np.zeros(0, self.model._row_type(name)))
        return self.model(
            method=self.name,
            metric=self.metric,
            backend=session.backend_name,
            n_passes=data.n_passes,
            columns=session.source.columns,
            _requested_backend=session.requested_backend,
            _memory_limit=session.memory_limit,
            **values,
        )

    def settings(self) -> dict[str, Any]:
        """The options as a checkpoint stores them: as JSON, with a hash in place of an array."""
        settings: dict[str, Any] = {"method": self.name}
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(value, np.ndarray):
                value = hashlib.sha256(value.tobytes()).hexdigest()[:16]
            settings[each.name] = value
        return settings
