"""One more batch for a fitted model: the step behind `MiniBatchKMeans.partial_fit`."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray, Measure
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights
from gpukm.data.session import Session
from gpukm.methods.centroid.labels import Labels, Objective
from gpukm.methods.centroid.problem import inertia_and_labels
from gpukm.methods.kmeans.batch_means import cluster_means
from gpukm.methods.kmeans.minibatch import Tuning
from gpukm.methods.kmeans.reassignment import USUAL_RATIO, drawn_rows, light_centers
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.models.places import squared_chords

_MISSED_ROWS = 10  # a centre is unused once it got no row in enough batches to expect this many


class Past(NamedTuple):
    """What each centre remembers of the batches so far."""

    masses: HostArray  # the total weight of its rows
    lengths: HostArray  # its rows' mean = the centre x this length, which is 1 except on a sphere
    waits: HostArray  # how many more rows may go to other centres before it counts as unused

    @classmethod
    def of(cls, masses: HostArray, length: float = 1.0) -> "Past":
        return cls(masses, np.full(len(masses), length), _waits(masses))


def _waits(masses: HostArray) -> HostArray:
    """The rows in which each centre expects `_MISSED_ROWS`. One of weight 0 expects 1 row in k."""
    rows_for_one = np.full(len(masses), float(len(masses)))
    return _MISSED_ROWS * np.divide(masses.sum(), masses, out=rows_for_one, where=masses > 0)


def partial_fit(
    model: Clustering, past: Past, session: Session, sample_weight: Any, tuning: Tuning, key: int
) -> tuple[Clustering, Past]:
    """The model after one step on the session's rows.

    Unless labels are computed, its inertia is that of the centres before the step.
    """
    labeller = model._labeller()
    weights = checked_weights(sample_weight, session.source.shape[0])
    data = labeller.load(session, weights, rereads=True)
    stats, centers = data.stats(), labeller.centers_for(data).copy()
    objective = Objective(len(centers), stats.sum_format, labeller.measure)
    spherical = objective.measure == Measure.COSINE

    arriving, means, inertia = cluster_means(data, objective, centers)
    masses, lengths = past.masses + arriving, past.lengths.copy()
    n = data.shape[0] if weights is None else np.count_nonzero(weights)
    waits = np.where(arriving > 0, _waits(masses), past.waits - n)
    share = (arriving / np.where(masses > 0, masses, 1))[:, None]
    before = centers * lengths[:, None] if spherical else centers
    means = np.where(share == 1, means, before + (means - before) * share)
    if spherical:
        units = cosine.unit_centers(data.backend, means)
        turned = (arriving > 0) & units.any(axis=1)  # rows that cancel give no direction
        centers[turned], lengths = units[turned], np.sqrt(np.square(means).sum(axis=1))
        inertia /= 2
    else:
        centers[:] = means
    past = Past(masses, lengths, waits)
    _reassign(data, centers, past, tuning.reassignment_ratio, key)

    labels, shown = None, centers
    if model.metric in SPHERES:  # the rows are labelled by the places that the model keeps
        shown = model._places_of(centers)
        centers = replace(model, centers=shown)._labeller().centers_for(data)
    if tuning.compute_labels:
        unlabelled = data.parts.map(partial(Labels, objective=objective))
        exact, by_part = inertia_and_labels(unlabelled, centers)
        inertia, labels = float(exact), session.output_rows(by_part)
    if model.metric in SPHERES:
        inertia = float(squared_chords(Fraction(inertia), model.metric))
    elif spherical:
        inertia += float(cosine.cost_of_zero_rows(data, stats.weight))
    return replace(model, centers=session.output(shown), labels=labels, inertia=inertia), past


def _reassign(data: Dataset, centers: HostArray, past: Past, ratio: float, key: int) -> None:
    """Moves the centres of very small clusters to rows of the batch, in place."""
    light = light_centers(past.masses, ratio)
    if ratio <= USUAL_RATIO:
        light = light[past.waits[light] <= 0]
    if not len(light):
        return
    # A moved centre gets the weight of the lightest that stays, so it is not at once moved again.
    mass = past.masses[past.masses >= min(ratio, 1) * past.masses.max()].min()
    rows = drawn_rows(data, centers, min(len(light), max(data.shape[0] // 2, 1)), key)
    moved = light[: len(rows)]
    centers[moved] = rows
    past.masses[moved], past.lengths[moved] = mass, 1
    past.waits[moved] = _waits(past.masses)[moved]
