"""One more batch for a fitted model: the step behind `partial_fit`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpukm import inputs
from gpukm.backends.protocol import HostArray, Measure
from gpukm.methods.members import Members, Objective
from gpukm.methods.problem import settle
from gpukm.methods.scores import cluster_means
from gpukm.methods.survey import survey
from gpukm.result import Clustering
from gpukm.workspace import Workspace


def absorb(
    model: Clustering, masses: HostArray, X: Any, sample_weight: Any
) -> tuple[Clustering, HostArray]:
    """`masses` are the weights behind the centres."""

    def work(workspace: Workspace) -> tuple[Clustering, HostArray]:
        targets = model._targets()
        weights = inputs.checked_weights(sample_weight, workspace.source.shape[0])
        dataset = targets.dataset(workspace, weights, rereads=True)
        centers = targets.centers.astype(dataset.center_dtype)
        objective = Objective(len(centers), survey(dataset, variance=False).grid, Measure.SQUARED)
        arriving, means, _ = cluster_means(dataset, objective, centers)
        total = masses + arriving
        share = (arriving / np.where(total > 0, total, 1))[:, None]
        centers[:] = np.where(share == 1, means, centers + (means - centers) * share)
        inertia, labels = settle(dataset.parts.map(partial(Members, objective=objective)), centers)
        changes = {"centers": workspace.deliver(centers), "labels": workspace.deliver_rows(labels)}
        return replace(model, inertia=float(inertia), **changes), total

    return model._on(X, None, None, work)
