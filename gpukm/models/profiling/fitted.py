"""The profile of the columns that were clustered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights, on_host
from gpukm.data.preprocessing.one_hot import CategoricalColumn
from gpukm.data.sample import SampleIndices
from gpukm.data.session import Session, open_session
from gpukm.data.stats import LARGEST_VALUE
from gpukm.metrics import OF_PAIRS, SPHERES
from gpukm.models.profile import CategoryShares, Profile
from gpukm.models.profiling import notes, separation
from gpukm.models.profiling.membership import Membership, Sample
from gpukm.sources.source import Source

if TYPE_CHECKING:
    from gpukm.models.model import Model

_SAMPLE_ROWS, _SAMPLE_VALUES = 5000, 1 << 20
_SPAN_VALUES = 1 << 16
_FEW_ROWS = 32  # up to this many times the sample's rows, a pass beats fetching them one by one


def profile_of(model: "Model", X: Any, sample_weight: Any, **running: Any) -> Profile:
    """The centres and the sizes are the model's. A sample of X gives the rest, but for categories.

    Their shares are counted in all the rows, as a medoid or a median has only one category.
    """
    if model.metric in OF_PAIRS:
        return _of_sizes(model, X, **running)
    found = of_features(model, X, sample_weight, **running)
    if not model._categorical:
        return found
    members = model._membership(X, sample_weight, **running)
    means = model._group_means(X, members.labels, members.weights, **running)
    return with_categories(found, model._categorical, means, members)


def _of_sizes(model: "Model", X: Any, **running: Any) -> Profile:
    """Where X has a value for each pair of rows, and so no columns to describe."""
    members = model._membership(X, None, **running)
    with model._session(X, **running) as session:
        found = _on_sizes(model, members.sizes, members.labels, session, None)
    return replace(without_columns(members), notes=(found,) if found else ())


def without_columns(members: Membership) -> Profile:
    return Profile(
        columns=(),
        sizes=members.sizes,
        shares=members.shares,
        noise=members.noise,
        centers=np.zeros((members.k, 0)),
        deviations=np.zeros((members.k, 0)),
        separations={},
        variance_shares=np.zeros(0),
    )


def of_features(model: "Model", X: Any, sample_weight: Any, **running: Any) -> Profile:
    """Each of a categorical column's features is still a column of its own here."""
    centers, sizes = model._centers_or_means(X, sample_weight, **running), model.sizes
    labels = None if model.labels is None else on_host(model.labels, "labels")
    assert sizes is not None
    with model._session(X, omit_dropped=True, **running) as session:
        n, (n_kept, d) = session.given_source.shape[0], session.source.shape
        labels = labels if labels is not None and len(labels) == n else None
        sample, compared = _sample_and_centers(model, session, labels, sample_weight, centers)
        on_sizes = _on_sizes(model, sizes, labels, session, sample.rows)
    columns, rows, on_ids = distinct_names(model.columns, d), sample.rows, None
    if model.metric in SPHERES:
        rows, compared = _as_on_a_map(model, rows, compared)
    elif model.metric != "cosine" and not issparse(rows):
        on_ids = notes.on_ids(columns, in_given_units(model, rows), sample.positions, n)
    means, variances = means_and_variances(rows, sample.weights)
    variance_shares, note = variances / (variances.sum() or 1), None
    if model._follows_units:
        can_scale = model.scale != "standard" and not issparse(rows)
        note = notes.on_variance(columns, variance_shares, can_scale)
    noise = int(n_kept - sizes.sum()) if model._has_noise else 0
    separations = separation.of_numbers(sample._replace(rows=rows))
    return Profile(
        columns=columns,
        sizes=sizes,
        shares=sizes / max(sizes.sum() + noise, 1),
        noise=noise,
        centers=centers,
        deviations=deviations_of(compared, means, variances),
        separations=dict(zip(columns, separations.tolist(), strict=True)),
        variance_shares=variance_shares,
        note=note,
        notes=tuple(filter(None, [on_ids, note, on_sizes])),
    )


def _on_sizes(
    model: "Model", sizes: HostArray, labels: HostArray | None, session: Session, rows: Any
) -> str | None:
    if not len(sizes):
        return notes.on_all_noise(model, session.backend, rows, session.source.shape[0])
    return notes.on_lone_rows(model, sizes, labels, session.given_source)


def with_categories(
    features: Profile,
    categorical: Sequence[CategoricalColumn],
    means: HostArray,
    members: Membership,
) -> Profile:
    """Makes one column of each categorical column's features. `means` are the k + 1 groups'."""
    categories, scores = {}, {}
    is_number, owners = np.ones(len(features.columns), bool), np.array(features.columns, object)
    for column in categorical:
        masses = members.totals(means[:, column.features])
        categories[column.name] = CategoryShares(
            names=column.categories,
            shares=means[:-1, column.features].astype(np.float64),
            overall=masses.sum(axis=0) / members.masses.sum(),
        )
        scores[column.name] = separation.of_categories(masses[:-1], int(members.sizes.sum()))
        is_number[column.features], owners[column.features] = False, column.name
    scores = {**features.separations, **scores}
    return replace(
        features,
        columns=tuple(owners[is_number]),
        centers=features.centers[:, is_number],
        deviations=features.deviations[:, is_number],
        variance_shares=features.variance_shares[is_number],
        separations={name: scores[name] for name in owners},
        categories=categories,
    )


def _sample_and_centers(
    model: "Model",
    session: Session,
    labels: HostArray | None,
    sample_weight: Any,
    centers: HostArray,
) -> tuple[Sample, HostArray]:
    """Both as the metric compares them. `labels` are those of X's rows, if they are known."""
    source, weights, data = (
        session.source,
        _kept_weights(session, sample_weight),
        model._load(session),
    )
    n, d = data.shape
    values = d if source.stored is None else source.stored // n + 1
    size = min(n, _SAMPLE_ROWS, max(_SAMPLE_VALUES // values, 256))
    indices = SampleIndices.draw(n, size, weights, 0)
    rows, positions = sampled_rows(data, indices, model.metric == "cosine"), indices.positions
    positions = positions if session.dropped is None else session.dropped.among_all(positions)
    if labels is not None:
        labels = labels[positions]
    else:  # the rows are preprocessed already, so this is not the model's session
        with open_session(rows, session.backend.name, session.memory_limit) as of_sample:
            labels = np.asarray(model._predict(of_sample))
    weights = np.ones(len(positions)) if indices.weights is None else indices.weights
    return Sample(positions, labels, weights, rows), model._as_compared(centers, data)


def _kept_weights(session: Session, sample_weight: Any) -> HostArray | None:
    """The checked weights of the rows that the session does not omit."""
    weights = checked_weights(sample_weight, session.given_source.shape[0])
    if weights is None or session.dropped is None:
        return weights
    return checked_weights(session.dropped.kept(weights), session.dropped.n_kept)


def sampled_rows(data: Dataset, sample: SampleIndices, cosine: bool) -> Any:
    """On the host, in float64, and as the metric compares them."""
    assert data.session is not None
    backend = data.backend
    if (rows := _fetched_one_by_one(data, data.session.source, sample.positions)) is None:
        rows = backend.to_host(data.gather(sample).rows)
    elif cosine and np.isfinite(rows).all():
        rows = backend.to_host(backend.unit_rows(backend.to_device(rows)))
    rows = rows.astype(np.float64)
    if not (np.abs(rows.data if issparse(rows) else rows) <= LARGEST_VALUE).all():
        data.stats()  # it raises the error that says where
    return rows


def _fetched_one_by_one(data: Dataset, source: Source, positions: HostArray) -> HostArray | None:
    """The sample, read without a pass over X. None if that is impossible, or no faster."""
    in_memory = source.array is not None
    few = source.shape[0] <= _FEW_ROWS * len(positions)
    if in_memory or few or source.stored is not None or not source.has_cheap_rows:
        return None
    rows = np.empty((len(positions), source.shape[1]), data.dtype)
    for place, position in enumerate(positions.tolist()):
        if (row := source.row(position)) is None:
            return None
        rows[place] = data.backend.to_host(row)[0]
    return rows


def in_given_units(model: "Model", rows: Any) -> Any:
    """Preprocessed rows in X's units and order of columns. A span at a time takes less memory."""
    if (learned := model._preprocessing) is None or issparse(rows):
        return rows
    parts = spans(len(rows), 1 + _SPAN_VALUES // rows.shape[1])
    return np.concatenate([learned.unscaled(rows[span]) for span in parts])


def _as_on_a_map(model: "Model", places: Any, centers: HostArray) -> tuple[HostArray, HostArray]:
    """Longitudes run on across the date line, and the columns get X's order again."""
    turn = 2 * SPHERES[model.metric].half_turn
    both = np.vstack([places.toarray() if issparse(places) else places, centers])
    west = western_edge(both[np.isfinite(both[:, 1]), 1], turn)
    both[:, 1] = west + (both[:, 1] - west) % turn
    both = both[:, ::-1] if model._longitude_first else both
    return both[: places.shape[0]], both[places.shape[0] :]


def western_edge(longitudes: HostArray, turn: float) -> float:
    """The middle of the widest gap between them, where a map of them is best cut."""
    around = np.sort(longitudes % turn)
    gaps = np.diff(around, append=around[0] + turn)
    return float(around[gaps.argmax()] + gaps.max() / 2 - turn)


def means_and_variances(rows: Any, weights: HostArray) -> tuple[HostArray, HostArray]:
    """Without BLAS, whose order of addition depends on the machine."""
    (n, d), shares = rows.shape, weights / weights.sum()
    if not issparse(rows):
        about_first = rows - rows[0]  # so that a constant column has no variance at all
        shifts = (about_first * shares[:, None]).sum(axis=0)
        return rows[0] + shifts, (np.square(about_first - shifts) * shares[:, None]).sum(axis=0)
    own, columns = np.repeat(shares, np.diff(rows.indptr)), rows.indices
    means = np.bincount(columns, own * rows.data, d)
    unstored = np.where(np.bincount(columns, minlength=d) < n, 1 - np.bincount(columns, own, d), 0)
    squares = np.bincount(columns, own * np.square(rows.data - means[columns]), d)
    variances = squares + unstored.clip(min=0) * np.square(means)
    return means, np.where(variances > np.square(1e-12 * means), variances, 0)


def deviations_of(centers: HostArray, means: HostArray, variances: HostArray) -> HostArray:
    known = (variances > 0) & ~np.isnan(centers)  # a cluster without weight has no mean
    return np.divide(centers - means, np.sqrt(variances), np.zeros(centers.shape), where=known)


def distinct_names(columns: Sequence[str] | None, d: int) -> tuple[str, ...]:
    """Columns are counted from 1, as the command line's flags count them."""
    if columns is None:
        return tuple(f"column {place + 1}" for place in range(d))
    if len(set(columns)) == d:
        return tuple(columns)
    return tuple(f"{name} (column {place + 1})" for place, name in enumerate(columns))
