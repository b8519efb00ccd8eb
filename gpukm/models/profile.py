"""What each cluster is like: the result of `Model.profile`."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.migrations import pickles
from gpukm.models.profiling import printing

# A smaller difference is not reported as distinctive.
_LEAST_DEVIATION = 0.25  # in standard deviations
_LEAST_EXCESS = 0.05  # of a category's share of a cluster, over its share of all the rows


@dataclass(frozen=True, kw_only=True, eq=False)
class CategoryShares:
    """How the c categories of one column are spread over k clusters.

    Attributes:
        names: The categories.
        shares: k x c: each one's share of a cluster's rows.
        overall: Each one's share of all the rows, noise included.
    """

    __module__ = "gpukm"  # pickles name the public path

    names: tuple[str, ...]
    shares: HostArray
    overall: HostArray

    def _of(self, cluster: int | None) -> HostArray:
        """The cluster's shares, or for None the overall ones."""
        return self.overall if cluster is None else self.shares[cluster]

    def _commonest(self, cluster: int | None) -> int | None:
        shares = np.nan_to_num(self._of(cluster))
        return int(shares.argmax()) if shares.any() else None


class Trait(NamedTuple):
    """One way in which a cluster differs from all the rows."""

    column: str
    deviation: float  # in standard deviations; for a category, in those of its 0 or 1
    category: str | None = None  # None for a column of numbers
    share: float = 0  # the category's, of the cluster
    overall: float = 0  # and of all the rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    """A description of k clusters, which prints as a table. The arrays are NumPy's.

    Attributes:
        columns: The names of the d columns of numbers; "column 1" and so on if X had none.
        sizes: How many rows each cluster has.
        shares: The same, over all the rows that were not dropped.
        noise: How many of those rows are in no cluster.
        centers: k x d, in X's own units. For a model without centres, the clusters' means; for
            places, their mean directions on the sphere.
        deviations: k x d: how many standard deviations of a column the centre lies above its mean.
        categories: The `CategoryShares` of each categorical column, by its name.
        separations: How well each column of either kind tells the clusters apart, from 0 to 1.
        variance_shares: Each column's share of the variance of the rows, as the fit compared them.
        described: The `Profile` of the columns given as `describe`, or None.
        note: Says so if one column holds nearly all of that variance; otherwise None.
        notes: That, and whatever else looks wrong, each with what to try.
    """

    __module__ = "gpukm"  # pickles name the public path

    columns: tuple[str, ...]
    sizes: HostArray
    shares: HostArray
    centers: HostArray
    deviations: HostArray
    separations: Mapping[str, float]
    variance_shares: HostArray
    noise: int = 0
    categories: Mapping[str, CategoryShares] = field(default_factory=dict)
    described: "Profile | None" = None
    note: str | None = None
    notes: tuple[str, ...] = ()

    def distinctive(self, cluster: int, count: int = 3) -> dict[str, float]:
        """The deviations of up to `count` columns that set a cluster apart, the largest first.

        Only those of at least 0.25 in size count. A categorical column's is that of the category
        whose share is furthest above the overall.
        """
        return {trait.column: trait.deviation for trait in self._traits(cluster, count)}

    def markers(self, cluster: int, count: int = 10) -> dict[str, float]:
        """The same, of the columns of numbers that are high in the cluster, as marker genes are."""
        traits = self._number_traits(cluster, self.deviations[cluster], count)
        return {trait.column: trait.deviation for trait in traits}

    def to_records(self) -> list[dict[str, Any]]:
        """A dictionary of plain values for each cluster, for JSON or `pandas.json_normalize`.

        It has `cluster`, `size`, `share`, `center` and `distinctive`, with any `categories` and
        `described`.
        """
        return [
            {"cluster": cluster, "size": int(size), "share": float(self.shares[cluster])}
            | self._record(cluster)
            for cluster, size in enumerate(self.sizes)
        ]

    def __repr__(self) -> str:
        return "\n".join([printing.as_text(self), *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        """For a notebook."""
        return printing.as_html(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickles.profile_state(state))

    def _record(self, cluster: int) -> dict[str, Any]:
        record: dict[str, Any] = {
            "center": dict(zip(self.columns, self.centers[cluster].tolist(), strict=True)),
            "distinctive": self.distinctive(cluster),
        }
        if self.categories:
            record["categories"] = {
                name: dict(zip(each.names, each.shares[cluster].tolist(), strict=True))
                for name, each in self.categories.items()
            }
        return record | ({"described": self.described._record(cluster)} if self.described else {})

    def _best_columns(self, count: int) -> list[str]:
        """Up to `count` columns, the one that separates the clusters best first."""
        return heapq.nlargest(count, self.separations, self.separations.__getitem__)

    def _telling_columns(self, count: int) -> list[str]:
        """The same in X's order."""
        best = set(self._best_columns(count))
        return [name for name in self.separations if name in best]

    def _traits(self, cluster: int, count: int) -> list[Trait]:
        traits = self._number_traits(cluster, np.abs(self.deviations[cluster]), count)
        traits += self._category_traits(cluster)
        return sorted(traits, key=lambda trait: -abs(trait.deviation))[:count]

    def _category_traits(self, cluster: int) -> list[Trait]:
        """The strongest first."""
        traits = []
        for name, each in self.categories.items():
            excesses = np.nan_to_num(each.shares[cluster] - each.overall)
            if excesses.max() >= _LEAST_EXCESS:
                traits.append(self._category_trait(cluster, name, int(excesses.argmax())))
        return sorted(traits, key=lambda trait: -trait.deviation)

    def _number_traits(self, cluster: int, strengths: HostArray, count: int) -> list[Trait]:
        order = np.argsort(-strengths, kind="stable")[:count]
        order = order[strengths[order] >= _LEAST_DEVIATION]
        return [Trait(self.columns[i], float(self.deviations[cluster, i])) for i in order]

    def _category_trait(self, cluster: int, column: str, category: int) -> Trait:
        each = self.categories[column]
        share, overall = float(each.shares[cluster, category]), float(each.overall[category])
        spread = float(np.sqrt(max(overall * (1 - overall), 0)))
        deviation = (share - overall) / spread if spread else 0.0
        return Trait(column, deviation, each.names[category], share, overall)
