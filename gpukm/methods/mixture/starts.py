"""The parameters that expectation-maximisation starts from."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends import host_backend
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.protocol import Backend, Block, HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import kmeans_step
from gpukm.methods.mixture.maximization import Maximizer
from gpukm.methods.mixture.spreads import ColumnSpreads
from gpukm.models.mixture.gaussians import Gaussians
from gpukm.run import Run
from gpukm.run.state import FitState

_OTHER_UNITS = 8  # the ratio of two columns' spreads past which k-means nearly ignores the smaller
# A column is not rescaled if more than this fraction of the rows share one value. A component of
# just those rows would have no variance there, and so the highest likelihood whatever the rest.
_MOST_TIED = 1 / 8
_ROWS_PER_CLUSTER = 4  # the fewest sample rows per cluster
_FARTHEST = 1e30  # in spreads
_LEAST_SPREAD = 1e-125  # so that its square has an inverse


def from_seeds(maximizer: Maximizer, problem: Problem, iterate: bool) -> Iterator[Gaussians]:
    """A mixture from each k-means start's clusters; with `iterate`, after Lloyd's iteration."""
    for centers in starts(problem):
        if iterate:
            step = kmeans_step(problem.data, problem.objective)
            centers = lloyd(step, FitState(centers), problem.stopping, problem.run.inner()).centers
            del step  # its labels and bounds, before the sums take their room
        yield _clusters(maximizer, centers.astype(np.float64))


def rescaled_clusters(spreads: ColumnSpreads, k: int, key: int) -> Components | None:
    """k-means on a sample whose columns are rescaled alike; None if X's nearly are already.

    A row's likeliest component is its nearest centre on that scale.
    """
    used = (spreads.tied_fractions <= _MOST_TIED) & (spreads.sampled >= _LEAST_SPREAD)
    if not used.any() or k < 2 or _ROWS_PER_CLUSTER * k > len(spreads.sample):
        return None
    if spreads.sampled.max() <= _OTHER_UNITS * spreads.sampled[used].min():
        return None
    origin = np.median(spreads.sample.astype(np.float64), axis=0)
    scales = spreads.sampled[used]
    rows = ((spreads.sample[:, used] - origin[used]) / scales).clip(-_FARTHEST, _FARTHEST)
    method, host = CentroidMethod(metric="euclidean", k=k, improve=True), host_backend()
    with host.activate():  # so few rows are not worth a GPU's launches
        sample = Dataset.of(host, Block(host.to_device(rows)))
        *_, centers = starts(Problem.of(method, sample, Run(key)))
    means, factors = np.tile(origin, (k, 1)), np.full((k, len(used)), _LEAST_SPREAD)
    means[:, used], factors[:, used] = origin[used] + centers * scales, 1 / scales
    return Components(np.full(k, 1 / k), means, factors)


def from_likeliest(maximizer: Maximizer, components: Components) -> Gaussians:
    return maximizer.maximize(partial(_add_to_likeliest, components), components.means)[0]


def from_means(maximizer: Maximizer, means: HostArray) -> Gaussians:
    """Components at the given means, with the weight and covariance of their nearest rows.

    One that no row is nearest to starts as the lightest of the others does.
    """
    found = _clusters(maximizer, means)
    empty = found.weights == 0
    model = np.where(empty, np.where(empty, np.inf, found.weights).argmin(), np.arange(len(means)))
    covariances = found.covariances if found.covariance == "tied" else found.covariances[model]
    weights = found.weights[model] / sum_in_order(found.weights[model])
    return replace(found, weights=weights, means=means, covariances=covariances)


def from_random_responsibilities(maximizer: Maximizer, k: int, key: int) -> Gaussians:
    centers = np.zeros((k, maximizer.data.shape[1]))
    return maximizer.maximize(partial(_add_at_random, k, key), centers)[0]


def _clusters(maximizer: Maximizer, centers: HostArray) -> Gaussians:
    narrowed = centers.astype(maximizer.data.center_dtype)
    return maximizer.maximize(partial(_add_to_nearest, narrowed), centers)[0]


def _add_to_nearest(
    centers: HostArray, backend: Backend, block: Block, moments: Moments
) -> Fraction:
    labels = backend.nearest(block.rows, backend.to_device(centers))
    backend.add_labelled_moments(block, labels, None, moments)
    return Fraction(0)


def _add_to_likeliest(
    components: Components, backend: Backend, block: Block, moments: Moments
) -> Fraction:
    labels = backend.posterior(block.rows, components).labels
    backend.add_labelled_moments(block, labels, None, moments)
    return Fraction(0)


def _add_at_random(k: int, key: int, backend: Backend, block: Block, moments: Moments) -> Fraction:
    positions = block.start + np.arange(len(block))
    totals = sum(uniform(key, positions, [component]) for component in range(k))
    for component in range(k):
        labels = backend.to_device(np.full(len(block), component, np.int32))
        responsibilities = backend.to_device(uniform(key, positions, [component]) / totals)
        backend.add_labelled_moments(block, labels, responsibilities, moments)
    return Fraction(0)
