"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in three searches that keep no neighbour lists."""

import math
from dataclasses import dataclass

import numpy as np

from gpukm import checks
from gpukm.backends import host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.backends.protocol.neighbors import MOST_WEIGHT
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.density.method import DensityMethod
from gpukm.methods.option import option
from gpukm.models.density.dbscan import DBSCANClustering
from gpukm.models.fitted_rows import kept_by_model
from gpukm.neighbors.core import OnStage, Stage
from gpukm.neighbors.precomputed import reached_from, warn_if_distances
from gpukm.neighbors.space import ORTHOGONAL, Space, all_rows, limit_for
from gpukm.run import Run

_ROW_BYTES = 64


@dataclass(frozen=True, kw_only=True)
class Dbscan(DensityMethod):
    """Clusters of any shape that are denser than a threshold; the other rows are noise."""

    name = "dbscan"
    model = DBSCANClustering

    eps: float = option(
        "Rows that are this far apart, or less, are neighbours.", default=0.5, check=checks.positive
    )
    min_samples: int = option(
        "A row is core if its neighbours, itself included, weigh this much.", default=5
    )

    def memory(self, shape: DataShape) -> MemoryNeeds:
        return self._needs(shape, _ROW_BYTES)

    def fit(self, data: Dataset, run: Run) -> DBSCANClustering:
        rows, session = all_rows(data, self.metric == "precomputed"), data.session
        assert session is not None
        warn_if_distances(data.backend, rows, self.metric)
        space = Space.of(data.backend, rows, self.metric)
        with host_beside(data.backend) as host:
            labels, core_labels = self._labels(host, space, data.weights, run.show_stage)
        cores = np.flatnonzero(core_labels >= 0)
        return self.result(
            data,
            labels=labels,
            n_clusters=int(core_labels.max()) + 1,
            eps=self.eps,
            min_samples=self.min_samples,
            core_indices=cores if session.dropped is None else session.dropped.among_all(cores),
            _core_labels=core_labels,
            **kept_by_model(session, None if self.metric == "precomputed" else rows, cores),
        )

    def _labels(
        self, host: NumpyBackend, space: Space, weights: HostArray | None, on_stage: OnStage
    ) -> tuple[HostArray, HostArray]:
        """The labels of all the rows, and those of the core rows alone."""
        n, limit, stage = len(space), limit_for(self.eps, self.metric), Stage(on_stage)
        index = space.index(stage)
        weights, enough = _whole_weights(weights, self.min_samples, n)
        own_weights = np.broadcast_to(1 if weights is None else weights, n)
        alone = space.zero_rows if limit < ORTHOGONAL else space.zero_rows[:0]

        stage.begin("finding core rows")
        totals = index.weight_within(limit, weights, enough)
        totals[alone] = own_weights[alone]
        is_core = totals >= enough

        stage.begin("joining core rows")
        is_given = self.metric == "precomputed"  # a graph of nearest neighbours is not symmetric
        if is_given:
            lowest = reached_from(space.rows, limit, is_core)
        else:
            lowest = index.components(limit, is_core)
        lowest[alone] = np.where(is_core[alone], alone, -1)
        firsts = np.flatnonzero(lowest == np.arange(n, dtype=np.int32))
        numbers = np.zeros(n + 1, np.int32)  # of each cluster's first row; the last is for no row
        numbers[firsts], numbers[-1] = np.arange(len(firsts)), -1
        core_labels = host.gather(numbers, lowest)
        if is_given:  # `reached_from` has labelled the border rows too
            return core_labels, np.where(is_core, core_labels, -1)

        stage.begin("labelling border rows")
        may_border = ~is_core
        if weights is None or weights.all():  # then any neighbour adds to a row's total
            may_border &= totals > own_weights
        may_border[alone] = False
        labels, queries = core_labels.copy(), index.order[host.gather(may_border, index.order)]
        labels[queries] = index.least_label(queries, limit, core_labels)
        return labels, core_labels


def _whole_weights(
    weights: HostArray | None, min_samples: int, n: int
) -> tuple[HostArray | None, int]:
    """The weights as integers, which add up in any order; and the sum that makes a core row.

    They are rounded up, so that ten weights of 0.1 are worth one row.
    """
    if weights is None:
        return None, min(min_samples, n + 1)
    scale = MOST_WEIGHT / 2 ** min_samples.bit_length()
    whole = np.ceil(np.minimum(weights, min_samples) * scale).astype(np.int64)
    return whole, math.ceil(min_samples * scale)
