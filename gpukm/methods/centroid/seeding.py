"""Starting centres: random rows, greedy k-means++ and k-means||."""

import math
import operator
from functools import partial

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure
from gpukm.backends.randomness import random_bits, uniform
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import TopRows, dense_rows, highest, host_weights, integer_masses
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.rejection import Plan, seeds_by_rejection

_ROUNDS = 5  # of k-means||


def random_rows(data: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """k different rows, the heavier ones more likely."""
    backend, k = data.backend, objective.k
    chosen = highest(host_weights(backend, sample) / uniform(key, np.arange(len(sample))), k)
    return dense_rows(backend, sample.rows, np.resize(chosen, k))


def kmeans_plus_plus(data: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """Greedy: each step draws candidates by weight x squared distance, and keeps the best."""
    backend, k, plan = data.backend, objective.k, Plan.of(*data.shape, objective.k)
    if plan.gain_rows >= data.shape[0]:  # then the sample is all the rows
        return _greedy(backend, sample, objective, plan.candidates, key)
    ends = np.cumsum(host_weights(backend, sample))
    first = dense_rows(backend, sample.rows, np.searchsorted(ends, uniform(key, [0]) * ends[-1]))
    return seeds_by_rejection(data, first, k, seeding_measure(objective), plan, key)


def seeding_measure(objective: Objective) -> Measure:
    return Measure.MANHATTAN if objective.measure == Measure.MANHATTAN else Measure.SQUARED


def _greedy(
    backend: Backend, sample: Block, objective: Objective, candidates: int, key: int
) -> HostArray:
    """k-means++ as published, on a few rows that are all on the backend."""
    k = objective.k
    uniforms = uniform(key, np.arange(k)[:, None], np.arange(2 * candidates)).reshape(k, -1, 2)
    uniforms[0] = uniforms[0, 0]  # the first seed is a single draw, by weight alone
    potential = backend.potential(sample, uniforms, objective.measure == Measure.MANHATTAN)

    def add_seed() -> None:
        potential.draw()
        potential.keep_best()

    backend.repeat(add_seed)(k)
    return dense_rows(backend, sample.rows, backend.to_host(potential.seeds))


def kmeans_parallel(data: Dataset, sample: Block, objective: Objective, key: int) -> HostArray:
    """Oversample all the rows in a few rounds, then seed from the weighted candidates."""
    backend = data.backend
    candidates = random_rows(data, sample, objective, key)[:1]
    for round_key in random_bits(key, np.arange(_ROUNDS), [1]).tolist():
        drawn = data.parts.reduce(partial(_draw, candidates, objective, round_key), TopRows.merge)
        candidates = np.concatenate([candidates, drawn.rows])
    heaviest = 1.0 if data.weights is None else float(data.weights.max())
    weigh = partial(_candidate_masses, objective.measure, heaviest, data.shape[0])
    weights = data.reduce_blocks(weigh, operator.add, candidates) * 2.0**-60
    weighted = Block(backend.to_device(candidates), backend.to_device(weights))
    return _greedy(backend, weighted, objective, 2 + int(math.log(objective.k)), key)


SEEDINGS = {"k-means++": kmeans_plus_plus, "k-means||": kmeans_parallel, "random": random_rows}


def _draw(candidates: HostArray, objective: Objective, key: int, local: LocalData) -> TopRows:
    """One round of k-means||: rows drawn in proportion to weight x cost at the candidates."""
    backend, measure = local.backend, objective.measure
    centers, drawn = backend.to_device(candidates), TopRows.none(local, objective.k // 2 + 8)
    for block in local.blocks():
        labels = backend.nearest(block.rows, centers, measure)
        costs = backend.to_host(backend.costs(block.rows, centers, labels, measure))
        chances = uniform(key, block.start + np.arange(len(block)))
        drawn = drawn.with_block(backend, block, costs * host_weights(backend, block) / chances)
    return drawn


def _candidate_masses(
    measure: Measure, heaviest: float, n: int, local: LocalData, block: Block, candidates: Array
) -> HostArray:
    """The weight of the rows nearest each candidate, as integers that add up in any order."""
    backend, masses = local.backend, np.zeros(len(candidates), np.int64)
    labels = backend.to_host(backend.nearest(block.rows, candidates, measure))
    np.add.at(masses, labels, integer_masses(host_weights(backend, block), heaviest, n))
    return masses
