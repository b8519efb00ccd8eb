"""DBSCAN's result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray, NeighborIndex, Rows
from gpukm.models.density.model import DensityClustering
from gpukm.models.fitted_rows import RowLabeller
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import ORTHOGONAL, limit_for


@dataclass(frozen=True)
class _WithinEps(RowLabeller):
    eps: float

    def of_zero_rows(self, fitted: HostArray) -> int:
        if limit_for(self.eps, self.metric) >= ORTHOGONAL:
            return 0
        return int(self.labels[fitted[0]]) if len(fitted) else -1

    def of_queries(self, index: NeighborIndex, queries: Rows, distinct: Distinct) -> HostArray:
        limit = limit_for(self.eps, self.metric)
        return index.least_label(queries, limit, self.labels[distinct.rows])


@dataclass(frozen=True, kw_only=True, eq=False)
class DBSCANClustering(DensityClustering):
    """What DBSCAN returns. Clusters are numbered in the order of their first core rows.

    Any other row, new or fitted, has the lowest label of the core rows within `eps`, or is noise.

    Attributes:
        eps: As given to `fit`.
        core_indices: The numbers of the core rows, ascending.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "dbscan"
    _arrays = ("core_indices",)
    _private_arrays = (*DensityClustering._private_arrays, "_core_labels")

    eps: float
    core_indices: Any = field(repr=False)
    _core_labels: HostArray = field(repr=False)  # of each row that was not dropped; -1 if not core

    @property
    def _n_kept(self) -> int:
        return len(self._core_labels)

    def _labeller(self) -> RowLabeller:
        labels = self._core_labels
        kept = labels if self._rows is None else labels[labels >= 0]
        return _WithinEps(self._rows, kept, self.metric, self.eps)

    def _fit_columns(self) -> dict[str, Any]:
        return {"core": self._of_all_rows(self._core_labels >= 0)}

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"core_rows": len(self.core_indices)}

    def _check_stored(self) -> None:
        super()._check_stored()
        labels = self._core_labels
        if labels is None or labels.dtype != np.int32 or labels.ndim != 1 or not len(labels):
            raise ValueError("its core labels are not one int32 for each row")
        if labels.min() < -1 or labels.max() != self.n_clusters - 1:
            raise ValueError(f"its n_clusters cannot be {self.n_clusters}")
        if self.eps <= 0:
            raise ValueError(f"its eps cannot be {self.eps}")
        self._check_stored_rows(int(np.count_nonzero(labels >= 0)))
        cores = np.flatnonzero(self._of_all_rows(labels) >= 0)
        if not np.array_equal(self.core_indices, cores):
            raise ValueError("its core_indices are not those of its core labels")
