"""What `choose_k` reports of mixtures, beside the silhouette. None of it needs the rows again."""

import math
from functools import partial

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.protocol import Array, Backend, HostArray, Rows
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.mixture.spreads import ColumnSpreads
from gpukm.models.mixture.model import Mixture
from gpukm.models.mixture.scoring import Likelihood, log_volume
from gpukm.scoring.labelling import LabelRows
from gpukm.scoring.spreads import calinski_harabasz


def mixture_scores(
    fits: dict[int, Mixture], method: GaussianMixture, data: Dataset, learned: Preprocessing
) -> dict[str, dict[int, float]]:
    """Each score's curve, by name. The `fits` are of the rows as `learned` has scaled them."""
    weights, n, added = data.weights, data.shape[0], method.regularizer(ColumnSpreads(data)).amounts
    weight, counted = (n, n) if weights is None else (math.fsum(weights), np.count_nonzero(weights))
    found = {}
    for k, model in fits.items():
        gaussians = model._gaussians
        likelihood = Likelihood(model.log_likelihood - log_volume(learned), float(weight))
        within = gaussians.weights @ np.maximum(gaussians.variances - added, 0).sum(axis=1)
        inertia, masses = float(weight * within), weight * gaussians.weights
        found[k] = {
            "inertia": inertia,
            "calinski_harabasz": calinski_harabasz(masses, gaussians.means, inertia, int(counted)),
            "bic": likelihood.bic(model.n_parameters),
            "aic": likelihood.aic(model.n_parameters),
        }
    return {name: {k: each[name] for k, each in found.items()} for name in found[max(found)]}


def labeller_of(model: Mixture) -> LabelRows:
    return partial(_likeliest, model._gaussians.components)


def _likeliest(components: Components, backend: Backend, rows: Rows, positions: HostArray) -> Array:
    return backend.posterior(rows, components).labels
