"""A tree of merges, and the clusters of one cut through it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.models.fitted_rows import RowLabeller, RowsModel
from gpukm.models.merge_tree import (
    LINKAGES,
    check_cut,
    check_merges,
    clusters_at,
    has_inversions,
    labels_at,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Hierarchy(RowsModel):
    """What agglomerative clustering returns. A new row gets the cluster of its nearest fitted row.

    Attributes:
        labels: Each row's cluster, as int32. Clusters are numbered in the order of their first
            rows.
        linkage: "ward", "single", "average", "complete", "weighted", "centroid" or "median".
        linkage_matrix: SciPy's (n - 1) x 4 table of merges. Its leaves are the rows that were not
            dropped.
        n_clusters: How many clusters the cut leaves.
        distance_threshold: The height of the cut, if it was given as one.
        n_connected_components: Of the graph `connectivity`, if there was one.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "hierarchy"
    _arrays = ("linkage_matrix",)

    linkage: str
    linkage_matrix: Any = field(repr=False)
    distance_threshold: float | None = None
    n_connected_components: int | None = None

    def cut(self, k: int | None = None, *, distance_threshold: float | None = None) -> Self:
        """The same tree, cut into k clusters or below a height. It shares this model's arrays."""
        check_cut(k, distance_threshold)
        if k is not None and (k := checks.whole_number("k", k)) > self._n_kept:
            raise ValueError(f"k is {k}, but the tree has only {self._n_kept} rows")
        if distance_threshold is not None:
            distance_threshold = checks.non_negative("distance_threshold", distance_threshold)
        k = clusters_at(merges := self._merges, self.linkage, k, distance_threshold)
        labels = self._like_labels(self._of_all_rows(labels_at(merges, k)))
        return replace(
            self,
            labels=labels,
            n_clusters=k,
            distance_threshold=distance_threshold,
            _saved_sizes=None,
        )

    @property
    def _merges(self) -> HostArray:
        return on_host(self.linkage_matrix, "linkage_matrix")

    @property
    def _n_kept(self) -> int:
        return len(self.linkage_matrix) + 1

    def _labeller(self) -> RowLabeller:
        return RowLabeller(self._rows, labels_at(self._merges, self.n_clusters), self.metric)

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        return super()._from_file({"n_connected_components": None} | header, arrays)

    def _check_stored(self) -> None:
        super()._check_stored()
        if self.metric not in LINKAGES.get(self.linkage, ()):
            raise ValueError(f"its linkage cannot be {self.linkage!r:.40}")
        merges, components = self.linkage_matrix, self.n_connected_components
        check_merges(merges, has_inversions(self.linkage, components is not None))
        n, k, threshold = self._n_kept, self.n_clusters, self.distance_threshold
        if components is not None and not 1 <= components <= n:
            raise ValueError(f"its n_connected_components cannot be {components}")
        cut = k if threshold is None else clusters_at(merges, self.linkage, None, threshold)
        if not 1 <= k <= n or k != cut:
            raise ValueError(f"its n_clusters cannot be {k}")
        self._check_stored_rows(n)
        labels = self._of_all_rows(labels_at(merges, k))
        if self.labels is not None and not np.array_equal(self.labels, labels):
            raise ValueError("its labels are not those of its tree")
