"""What `choose_k` reports of mixtures. Only the silhouette needs any rows again."""

import math

import numpy as np

from gpukm.backends.protocol import Block, Measure
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.methods.centroid.scores import silhouettes
from gpukm.models.mixture.gaussians import Gaussians
from gpukm.models.mixture.model import Mixture
from gpukm.models.mixture.scoring import Likelihood, log_volume


def mixture_scores(
    fits: dict[int, Mixture], reg_covar: float, data: Dataset, sample: Block, learned: Preprocessing
) -> dict[str, dict[int, float]]:
    """Each score's curve, by name. The `fits` are of the rows as `learned` has scaled them."""
    backend, weights, n = data.backend, data.weights, data.shape[0]
    weight, counted = (n, n) if weights is None else (math.fsum(weights), np.count_nonzero(weights))
    labelings, found = [], {}
    for k, model in fits.items():
        gaussians = model._gaussians
        labels = backend.posterior(sample.rows, gaussians.components).labels
        labelings.append(backend.to_host(labels))
        likelihood = Likelihood(model.log_likelihood - log_volume(learned), float(weight))
        within = gaussians.weights @ np.maximum(gaussians.variances - reg_covar, 0).sum(axis=1)
        found[k] = {
            "inertia": float(weight * within),
            "calinski_harabasz": _calinski_harabasz(gaussians, within, int(counted)),
            "bic": likelihood.bic(model.n_parameters),
            "aic": likelihood.aic(model.n_parameters),
        }
    curves = {name: {k: each[name] for k, each in found.items()} for name in found[max(found)]}
    widths = silhouettes(backend, sample, Measure.SQUARED, labelings)
    return curves | {"silhouette": dict(zip(fits, widths, strict=True))}


def _calinski_harabasz(gaussians: Gaussians, within: float, n: int) -> float:
    """`within` is a row's mean squared distance from the means, by its shares."""
    weights, means, k = gaussians.weights, gaussians.means, np.count_nonzero(gaussians.weights)
    between = weights @ np.square(means - weights @ means).sum(axis=1)
    if k < 2:
        return np.nan
    return float(between * (n - k) / (within * (k - 1))) if within > 0 else np.inf
