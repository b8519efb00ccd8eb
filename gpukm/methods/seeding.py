"""Starting centres: random rows, greedy k-means++ and k-means||."""

import math
import operator
from functools import partial

import numpy as np

from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.backends.randomness import random_bits, uniform
from gpukm.methods.members import Objective
from gpukm.methods.sample import TopRows, dense_rows, highest, host_weights, integer_masses
from gpukm.sources.dataset import Dataset
from gpukm.sources.holding import Holding

_ROUNDS = 5


def random_rows(dataset: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """k different rows, the heavier ones more likely."""
    backend, k = dataset.backend, objective.k
    chosen = highest(host_weights(backend, sample) / uniform(key, np.arange(len(sample))), k)
    return dense_rows(backend, sample.rows, np.resize(chosen, k))


def kmeans_plus_plus(dataset: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """Draw candidates in proportion to weight x squared distance, and keep the best of them."""
    backend, k = dataset.backend, objective.k
    candidates = 2 + int(math.log(k))
    uniforms = uniform(key, np.arange(k)[:, None], np.arange(2 * candidates)).reshape(k, -1, 2)
    uniforms[0] = uniforms[0, 0]  # the first seed is a single draw, by weight alone
    potential = backend.potential(sample, uniforms, objective.measure == Measure.MANHATTAN)

    def add_seed() -> None:
        potential.draw()
        potential.keep_best()

    backend.repeat(add_seed)(k)
    return dense_rows(backend, sample.rows, backend.to_host(potential.seeds))


def kmeans_parallel(dataset: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """Oversample all the rows in a few rounds, then seed from the weighted candidates."""
    backend = dataset.backend
    candidates = random_rows(dataset, sample, objective, key)[:1]
    for round_key in random_bits(key, np.arange(_ROUNDS), [1]).tolist():
        drawn = dataset.parts.reduce(
            partial(_draw, candidates, objective, round_key), TopRows.merge
        )
        candidates = np.concatenate([candidates, drawn.rows])
    heaviest = 1.0 if dataset.weights is None else float(dataset.weights.max())
    weigh = partial(_weigh, candidates, objective.measure, heaviest, dataset.shape[0])
    weights = dataset.parts.reduce(weigh, operator.add) * 2.0**-60
    weighted = Block(backend.to_device(candidates), backend.to_device(weights))
    return kmeans_plus_plus(dataset, weighted, objective, key)


SEEDINGS = {"k-means++": kmeans_plus_plus, "k-means||": kmeans_parallel, "random": random_rows}


def _draw(candidates: HostArray, objective: Objective, key: int, holding: Holding) -> TopRows:
    backend, measure = holding.backend, objective.measure
    centers, drawn = backend.to_device(candidates), TopRows.none(holding, objective.k // 2 + 8)
    for block in holding.blocks():
        costs = backend.costs(
            block.rows, centers, backend.nearest(block.rows, centers, measure), measure
        )
        mass = backend.to_host(costs) * host_weights(backend, block)
        drawn = drawn.with_block(
            backend, block, mass / uniform(key, block.start + np.arange(len(block)))
        )
    return drawn


def _weigh(
    candidates: HostArray, measure: Measure, heaviest: float, n: int, holding: Holding
) -> HostArray:
    backend = holding.backend
    centers, masses = backend.to_device(candidates), np.zeros(len(candidates), np.int64)
    for block in holding.blocks():
        labels = backend.to_host(backend.nearest(block.rows, centers, measure))
        np.add.at(masses, labels, integer_masses(host_weights(backend, block), heaviest, n))
    return masses
