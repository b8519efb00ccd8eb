"""The scores of several fits of the same rows, for each family of methods."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray, PairMetric
from gpukm.choice.criteria import Curves
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import SampleIndices
from gpukm.methods.balanced.method import Balanced
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.method import Method
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.mixture.scores import labeller_of, mixture_scores
from gpukm.metrics import ANGULAR, SPHERES
from gpukm.run import Run
from gpukm.scoring.compared import PAIR_METRICS, unit_vectors
from gpukm.scoring.labelling import LabelRows, given_labels, nearest_centers
from gpukm.scoring.sampled import CosineSample, mean_silhouettes
from gpukm.scoring.spreads import calinski_harabasz, cluster_spreads


def curves_of(
    fits: dict[int, Any],
    method: Method,
    data: Dataset,
    indices: SampleIndices,
    learned: Preprocessing,
    run: Run,
) -> Curves:
    """The `fits` are of `data`: the rows as `learned` has scaled them."""
    if isinstance(method, GaussianMixture):
        labellers = {k: labeller_of(model) for k, model in fits.items()}
        widths = _pair_silhouettes(data, indices, labellers, PairMetric.EUCLIDEAN, run)
        return mixture_scores(fits, method, data, learned) | {"silhouette": widths}
    if not isinstance(method, CentroidMethod):
        labellers = {k: _own_labels(model, data) for k, model in fits.items()}
        if method.metric in (*SPHERES, "correlation"):
            data = unit_vectors(data, method.metric)
        metric = "cosine" if method.metric in ANGULAR else method.metric
        return _of_labels(labellers, {}, metric, data, indices, run)
    centers = {k: method.labelling_centers(data.backend.to_host(fits[k].centers)) for k in fits}
    if method.metric == "cosine":
        centers = {k: cosine.unit_centers(data.backend, own) for k, own in centers.items()}
    labellers = {
        k: _own_labels(model, data)  # they are not those of the nearest centres
        if isinstance(method, Balanced)
        else partial(nearest_centers, centers[k], method.measure)
        for k, model in fits.items()
    }
    curves = _of_labels(labellers, centers, method.metric, data, indices, run)
    return curves | {"inertia": {k: model.inertia for k, model in fits.items()}}


def _of_labels(
    labellers: Mapping[int, LabelRows],
    centers: Mapping[int, HostArray],
    metric: str,
    data: Dataset,
    indices: SampleIndices,
    run: Run,
) -> Curves:
    """Under the cosine metric the rows are brought to length 1. Places must be so already."""
    n = data.shape[0] if data.weights is None else int(np.count_nonzero(data.weights))
    if metric == "cosine":
        data = cosine.normalized(data, max(centers, default=0))
    stats, sample = data.stats(), CosineSample(data, indices) if metric == "cosine" else None
    inertia, ratios, widths = {}, {}, {}
    for k, label in labellers.items():
        spreads = cluster_spreads(data, stats, k, label, centers.get(k))
        inertia[k] = spreads.inertia
        ratios[k] = calinski_harabasz(spreads.weights, spreads.means, inertia[k], n)
        if sample:
            widths[k] = sample.mean_silhouette(label, spreads)
        run.show_stage("means", len(inertia) / len(labellers))
    if not sample:
        widths = _pair_silhouettes(data, indices, labellers, PAIR_METRICS[metric], run)
    if metric in SPHERES:
        inertia = {k: cost * SPHERES[metric].squared_radius for k, cost in inertia.items()}
    return {"inertia": inertia, "silhouette": widths, "calinski_harabasz": ratios}


def _pair_silhouettes(
    data: Dataset,
    indices: SampleIndices,
    labellers: Mapping[int, LabelRows],
    metric: PairMetric,
    run: Run,
) -> dict[int, float]:
    on_progress = partial(run.show_stage, "silhouettes")
    return mean_silhouettes(data, indices, labellers, metric, run.rng("members"), on_progress)


def _own_labels(model: Any, data: Dataset) -> LabelRows:
    assert data.session is not None
    labels, dropped = on_host(model.labels, "labels"), data.session.dropped
    return partial(given_labels, labels if dropped is None else dropped.kept(labels))
