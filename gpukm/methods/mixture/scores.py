"""What `choose_k` reports of mixtures. Only the silhouette needs any rows again."""

import math
from functools import partial

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Rows
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import SampleIndices
from gpukm.methods.centroid.silhouette import silhouettes
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.mixture.spreads import ColumnSpreads
from gpukm.models.mixture.gaussians import Gaussians
from gpukm.models.mixture.model import Mixture
from gpukm.models.mixture.scoring import Likelihood, log_volume


def mixture_scores(
    fits: dict[int, Mixture],
    method: GaussianMixture,
    data: Dataset,
    indices: SampleIndices,
    learned: Preprocessing,
    key: int,
) -> dict[str, dict[int, float]]:
    """Each score's curve, by name. The `fits` are of the rows as `learned` has scaled them."""
    weights, n, added = data.weights, data.shape[0], method.regularizer(ColumnSpreads(data)).amounts
    weight, counted = (n, n) if weights is None else (math.fsum(weights), np.count_nonzero(weights))
    found = {}
    for k, model in fits.items():
        gaussians = model._gaussians
        likelihood = Likelihood(model.log_likelihood - log_volume(learned), float(weight))
        within = gaussians.weights @ np.maximum(gaussians.variances - added, 0).sum(axis=1)
        found[k] = {
            "inertia": float(weight * within),
            "calinski_harabasz": _calinski_harabasz(gaussians, within, int(counted)),
            "bic": likelihood.bic(model.n_parameters),
            "aic": likelihood.aic(model.n_parameters),
        }
    curves = {name: {k: each[name] for k, each in found.items()} for name in found[max(found)]}
    labellers = {k: partial(_likeliest, each._gaussians.components) for k, each in fits.items()}
    widths = silhouettes(data, indices, labellers, Measure.EUCLIDEAN, data.stats().extent, key)
    return curves | {"silhouette": widths}


def _likeliest(components: Components, backend: Backend, rows: Rows, positions: HostArray) -> Array:
    return backend.posterior(rows, components).labels


def _calinski_harabasz(gaussians: Gaussians, within: float, n: int) -> float:
    """`within` is a row's mean squared distance from the means, weighted by responsibility."""
    weights, means, k = gaussians.weights, gaussians.means, np.count_nonzero(gaussians.weights)
    between = weights @ np.square(means - weights @ means).sum(axis=1)
    if k < 2:
        return np.nan
    return float(between * (n - k) / (within * (k - 1))) if within > 0 else np.inf
