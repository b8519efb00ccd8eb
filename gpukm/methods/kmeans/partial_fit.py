"""One more batch for a fitted model: the step behind `MiniBatchKMeans.partial_fit`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray, Measure
from gpukm.data.inputs import checked_weights
from gpukm.data.session import Session
from gpukm.methods.centroid.labels import Labels, Objective
from gpukm.methods.centroid.problem import inertia_and_labels
from gpukm.methods.centroid.scores import cluster_means
from gpukm.models.clustering import Clustering


def partial_fit(
    model: Clustering, masses: HostArray, session: Session, sample_weight: Any
) -> tuple[Clustering, HostArray]:
    """The model after the session's rows, and the new `masses`: the weight behind each centre."""
    labeller = model._labeller()
    weights = checked_weights(sample_weight, session.source.shape[0])
    data = labeller.load(session, weights, rereads=True)
    centers = labeller.centers.astype(data.center_dtype)
    objective = Objective(len(centers), data.stats().sum_format, Measure.SQUARED)
    arriving, means, _ = cluster_means(data, objective, centers)
    total = masses + arriving
    share = (arriving / np.where(total > 0, total, 1))[:, None]
    centers[:] = np.where(share == 1, means, centers + (means - centers) * share)
    unlabelled = data.parts.map(partial(Labels, objective=objective))
    inertia, labels = inertia_and_labels(unlabelled, centers)
    changes = {"centers": session.output(centers), "labels": session.output_rows(labels)}
    return replace(model, inertia=float(inertia), **changes), total
