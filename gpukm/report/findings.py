"""What the page and the summary sheet say, gathered from a few passes and a bounded sample."""

import operator
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import Block, HostArray
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.local import LocalData
from gpukm.data.preprocessing.one_hot import are_indicators, names_in_x
from gpukm.data.sample import SampleIndices
from gpukm.metrics import OF_PAIRS, SPHERES
from gpukm.models.model import Model
from gpukm.models.profile import Profile
from gpukm.models.profiling import described, fitted
from gpukm.models.profiling.described import NumberColumns, Summary
from gpukm.models.profiling.membership import Membership, Sample
from gpukm.report.memory import release_unused

if TYPE_CHECKING:
    from gpukm.io.cells import Cells

_ONE_PASS = MemoryNeeds(row_bytes=8, rereads=False)


@dataclass(frozen=True)
class Findings:
    """Of X's rows, which may be new to the model. Each part is computed when it is first needed."""

    model: Model
    X: Any
    labels: HostArray
    weights: Any
    running: dict[str, Any]  # the backend and the memory limit
    table: "Cells | None"  # all of X's columns, fitted or not
    describe: "Cells | NumberColumns | None"
    are_new: bool

    @cached_property
    def members(self) -> Membership:
        return self.model._membership(self.X, self.weights, self.labels, **self.running)

    @cached_property
    def profile(self) -> Profile:
        """The model's own, with its notes; for new rows, only the clusters' sizes."""
        if self.are_new:
            found = fitted.without_columns(self.members)
        elif categorical := self.model._categorical:  # so that they are counted only once
            found = fitted.of_features(self.model, self.X, self.weights, **self.running)
            found = fitted.with_categories(found, categorical, self._group_means, self.members)
        else:
            found = fitted.profile_of(self.model, self.X, self.weights, **self.running)
        return (
            found if self.described is None else described.attached(found, self.described.profile)
        )

    @cached_property
    def features(self) -> tuple[str, ...]:
        """Their names. A categorical column has one for each category."""
        if self.model.metric in OF_PAIRS:
            return ()
        d = self.model._n_columns or len(self._group_means[0])
        if self.model.columns is None and self.model.metric in SPHERES:
            return "latitude", "longitude"
        return fitted.distinct_names(self.model.columns, d)

    @property
    def fitted_columns(self) -> tuple[str, ...]:
        return names_in_x(self.model._categorical, self.features)

    @property
    def unused_columns(self) -> list[str]:
        """Those of the table that were neither fitted nor described."""
        if self.table is None or self.model._given_columns is None:
            return []
        lists = (name.rpartition("[")[0] for name in self.features)  # of which "x[0]" is a value
        used = {*self.fitted_columns, *lists, *(self.describe.names if self.describe else ())}
        counts = Counter(self.table.names)  # a repeated name does not say which column it is
        return [name for name, count in counts.items() if count == 1 and name not in used]

    @cached_property
    def gaps(self) -> dict[str, int]:
        """How many cells are empty, in each fitted column that has any such."""
        model, learned = self.model, self.model._preprocessing
        if learned is None or not (learned.imputes or len(self.members.dropped.positions)):
            return {}
        as_given = replace(
            learned.without_scale(), missing="error", fills=None, longitude_first=False
        )
        release_unused()
        with replace(model, _preprocessing=as_given)._session(self.X, **self.running) as session:
            counts = Dataset.load(session, _ONE_PASS).reduce_blocks(_gaps, operator.add)
        for column in reversed(model._categorical):
            counts = np.delete(counts, np.s_[column.start + 1 : column.features.stop])
        return {
            name: int(count)
            for name, count in zip(self.fitted_columns, counts, strict=True)
            if count
        }

    @cached_property
    def described(self) -> Summary | None:
        if self.describe is None:
            return None
        release_unused()
        return described.summary_of(self.describe, self.members)

    @cached_property
    def fitted(self) -> Summary | None:
        """Unlike the model's profile it has exact means, which a reader can check in the table.

        None for places, and where X has no columns of its own.
        """
        if self.model.metric in SPHERES or (sample := self.sample) is None:
            return None
        members, means = self.members, self._group_means
        sample = sample._replace(rows=fitted.in_given_units(self.model, sample.rows))
        overall = members.totals(means).sum(axis=0) / members.masses.sum()
        variances = fitted.means_and_variances(sample.rows, sample.weights)[1]
        found = described.summary_from(
            self.features, means[:-1], overall, variances, sample, members
        )
        if not self.model._categorical:
            return found
        profile = fitted.with_categories(found.profile, self.model._categorical, means, members)
        kept = ~are_indicators(self.model._categorical, len(overall))
        sample = sample._replace(rows=sample.rows[:, kept])
        return Summary(profile, overall[kept], variances[kept], sample)

    @property
    def summaries(self) -> list[Summary]:
        return [each for each in (self.fitted, self.described) if each is not None]

    @cached_property
    def sample(self) -> Sample | None:
        """Its rows are scaled as in the fit, and places have their latitude first."""
        if self.model.metric in OF_PAIRS or not self.members.masses.any():
            return None
        release_unused()
        with self.model._session(self.X, **self.running) as session:
            (n, d), stored = session.source.shape, session.source.stored
            sample = self.members.sample(d if stored is None else stored // n + 1)
            indices = SampleIndices(sample.positions, None)
            rows = fitted.sampled_rows(Dataset.load(session, _ONE_PASS), indices, cosine=False)
        is_dense = self.model.metric in SPHERES and issparse(rows)
        return sample._replace(rows=rows.toarray() if is_dense else rows)

    @cached_property
    def places(self) -> HostArray | None:
        """For a fit of places, each cluster's centre in degrees, the latitude first."""
        if self.model.metric not in SPHERES or self.sample is None:
            return None
        own = self.model._own_centers
        centers = self._group_means[:-1] if own is None else on_host(own, "the centres")
        return self.in_degrees(centers[:, ::-1] if self.model._longitude_first else centers)

    def in_degrees(self, places: HostArray) -> HostArray:
        return places.astype(np.float64) * (180 / SPHERES[self.model.metric].half_turn)

    def largest(self, count: int) -> list[int]:
        """The numbers of so many clusters that have rows, in order."""
        sizes = self.members.sizes
        chosen = np.sort(np.argsort(-sizes, kind="stable")[:count])
        return chosen[sizes[chosen] > 0].tolist()

    @cached_property
    def _group_means(self) -> HostArray:
        release_unused()
        labels, weights = self.members.labels, self.members.weights
        return self.model._group_means(self.X, labels, weights, **self.running).astype(np.float64)


def _gaps(local: LocalData, block: Block) -> HostArray:
    rows = local.backend.to_host(block.rows)
    return np.zeros(rows.shape[1], int) if issparse(rows) else np.isnan(rows).sum(axis=0)
