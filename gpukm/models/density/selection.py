"""Choosing HDBSCAN's clusters from its condensed tree, by scikit-learn's rules."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from gpukm import checks
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.condensed_tree import CondensedTree
from gpukm.backends.numpy.graphs.edges import roots_of
from gpukm.backends.protocol import HostArray
from gpukm.metrics import ANGULAR
from gpukm.neighbors.spanning_tree import numbered_by_first_row

SelectionMethod = Literal["eom", "leaf"]

_REACH = 2  # a new row's core distance may be this many times that of its cluster's edge
_FRINGE = 0.95  # a cluster's edge is this quantile of the distances at which its rows fall out


class Selection(NamedTuple):
    labels: HostArray
    probabilities: HostArray
    clusters: HostArray  # for each label, its cluster in the tree
    reaches: HostArray  # for each label, the greatest distance at which a row belongs to it


@dataclass(frozen=True)
class Selector:
    """HDBSCAN's options that leave the spanning tree as it is, checked."""

    min_cluster_size: int
    cluster_selection_method: SelectionMethod
    cluster_selection_epsilon: float
    max_cluster_size: int | None
    allow_single_cluster: bool

    def __post_init__(self) -> None:
        method, most = self.cluster_selection_method, self.max_cluster_size
        checks.one_of("cluster_selection_method", method, get_args(SelectionMethod))
        vars(self).update(
            min_cluster_size=checks.whole_number("min_cluster_size", self.min_cluster_size, 2),
            cluster_selection_epsilon=checks.non_negative(
                "cluster_selection_epsilon", self.cluster_selection_epsilon
            ),
            max_cluster_size=None
            if most is None
            else checks.whole_number("max_cluster_size", most),
            allow_single_cluster=checks.flag("allow_single_cluster", self.allow_single_cluster),
        )

    def select(self, host: NumpyBackend, tree: CondensedTree) -> Selection:
        takes_leaves = self.cluster_selection_method == "leaf"
        chosen = self._leaves(tree) if takes_leaves else self._eom(host, tree)
        chosen &= tree.sizes >= self.min_cluster_size  # only the root can be smaller
        highest, reaches = highest_chosen(tree, self._raised(tree, chosen)), tree.births.copy()
        reaches[0] = self.cluster_selection_epsilon or tree.deaths[0]

        def owner(clusters: HostArray, exits: HostArray) -> HostArray:
            own = highest.take(clusters)
            return np.where((exits > reaches.take(own)) | (exits == np.inf), -1, own)

        def probability(own: HostArray, exits: HostArray) -> HostArray:
            deaths, result = tree.deaths.take(own), (own >= 0).astype(np.float64)
            return np.divide(deaths, exits, out=result, where=(own >= 0) & (exits > deaths))

        owners = host.map_arrays(owner, tree.row_clusters, tree.row_exits)
        labels, clusters = numbered_by_first_row(owners)
        probabilities = host.map_arrays(probability, owners, tree.row_exits)
        return Selection(labels, probabilities, clusters, reaches[clusters])

    def reaches_of_rows(self, tree: CondensedTree, found: Selection, metric: str) -> HostArray:
        """The greatest core distance at which a new row takes each row's label; -1 for noise.

        The cluster's birth distance alone would not do: for an isolated cluster it is huge.
        """
        labels, exits = found.labels, tree.row_exits
        reach = _REACH**2 if metric in ANGULAR else _REACH  # 1 - cos grows as the angle squared
        counted = np.flatnonzero((labels >= 0) & (exits > 0))
        ranked = exits[counted[np.lexsort((exits[counted], labels[counted]))]]
        sizes = np.bincount(labels[counted], minlength=len(found.clusters))
        ranks = np.cumsum(sizes) - sizes + (_FRINGE * (sizes - 1)).astype(np.intp)
        fringes = np.zeros(len(sizes) + 1)  # 0 for a cluster of equal rows; the last is the noise's
        fringes[:-1][sizes > 0] = ranked[ranks[sizes > 0]]
        near = np.maximum(
            reach * np.maximum(exits, fringes[labels]), self.cluster_selection_epsilon
        )
        return np.asarray(np.minimum(near, np.append(found.reaches, [-1])[labels]))

    @staticmethod
    def _leaves(tree: CondensedTree) -> HostArray:
        chosen = np.ones(len(tree.parents), bool)
        chosen[tree.parents] = False
        return chosen

    def _eom(self, host: NumpyBackend, tree: CondensedTree) -> HostArray:
        sizes = tree.sizes.copy()
        sizes[0] = sizes[1:3].sum()  # the root's label goes to the rows that last until it splits
        allowed = sizes <= (self.max_cluster_size or np.inf)
        allowed[0] &= self.allow_single_cluster
        return host.excess_of_mass(tree, allowed)

    def _raised(self, tree: CondensedTree, chosen: HostArray) -> HostArray:
        """Replaces each cluster born below epsilon by its first ancestor born above it."""
        epsilon = self.cluster_selection_epsilon
        stays = (tree.births > epsilon) | ((tree.parents == 0) & (not self.allow_single_cluster))
        ancestors = roots_of(np.where(stays, np.arange(len(chosen)), tree.parents))
        raised = chosen & (tree.births >= epsilon)
        raised[ancestors[chosen & ~raised]] = True
        return raised


def highest_chosen(tree: CondensedTree, chosen: HostArray) -> HostArray:
    """For each cluster, the chosen one at or above it that is nearest the root, or -1."""
    owners, above = np.where(chosen, np.arange(len(chosen), dtype=np.int32), -1), tree.parents
    while True:  # each step looks twice as far up
        owners = np.where((higher := owners.take(above)) >= 0, higher, owners)
        if not above.any():
            return owners
        above = above.take(above)


def outlier_scores(host: NumpyBackend, tree: CondensedTree) -> HostArray:
    """GLOSH: 1 - a row's density over the greatest finite one in or below its cluster."""

    def score(clusters: HostArray, exits: HostArray) -> HostArray:
        ratios = (exits < np.inf).astype(np.float64)
        np.divide(tree.peaks.take(clusters), exits, out=ratios, where=(exits > 0) & (ratios > 0))
        return 1 - ratios

    return host.map_arrays(score, tree.row_clusters, tree.row_exits)


def persistence(tree: CondensedTree, found: Selection) -> HostArray:
    """For each label, the mean over its rows of (λ at their exit - λ at its birth) / the top λ.

    With λ = 1 / distance, and the tree's greatest finite λ as the top. Equal rows that leave only
    at the distance 0 count as 1.
    """
    is_member = found.labels >= 0
    labels = found.labels[is_member]
    clusters = found.clusters[labels]
    exits = np.maximum(tree.row_exits[is_member], tree.deaths[clusters])
    least, lives, ends = min(tree.peaks[0], tree.births.min()), np.ones(len(labels)), exits > 0
    lives[ends] = least / exits[ends] - least / tree.births[clusters[ends]]
    return np.asarray(np.bincount(labels, lives) / np.bincount(labels))


def exemplars(tree: CondensedTree, found: Selection) -> list[HostArray]:
    """For each label, the rows that stay longest in each leaf of the tree at or below it."""
    own = tree.row_clusters
    stays = ~np.isin(own, tree.parents[1:]) & (tree.row_exits == tree.deaths[own])
    return rows_by_label(np.where(stays, found.labels, -1), len(found.clusters))


def rows_by_label(labels: HostArray, n_clusters: int) -> list[HostArray]:
    """Each cluster's rows, in ascending order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(n_clusters)))[1:]
