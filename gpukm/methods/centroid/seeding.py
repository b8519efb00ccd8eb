"""Starting centres: random rows, greedy k-means++ and k-means||."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure
from gpukm.backends.randomness import random_bits, uniform
from gpukm.data import cosine
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import (
    SampleIndices,
    TopRows,
    dense_rows,
    highest,
    host_weights,
    integer_masses,
)
from gpukm.methods.centroid.head_start import HeadStart
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.rejection import seeds_by_rejection
from gpukm.methods.centroid.seeding_plan import (
    SeedingPlan,
    exact_candidates,
    few_rows,
    usual_candidates,
)

_ROUNDS = 5  # of k-means||
_CANDIDATE_COPIES = 4  # copies of k-means||'s dense candidates: joined, and laid out for a screen


class Seeding(NamedTuple):
    """What a start is drawn from."""

    data: Dataset
    objective: Objective
    sample: Block | None  # a uniform sample; k-means++ does not need one
    head_start: HeadStart
    gain_share: float = 1.0  # scales the number of rows on which k-means++ compares candidates


def random_rows(seeding: Seeding, key: int) -> HostArray:
    """k different rows, the heavier ones more likely."""
    backend, sample, k = seeding.data.backend, seeding.sample, seeding.objective.k
    assert sample is not None
    chosen = highest(host_weights(backend, sample) / uniform(key, np.arange(len(sample))), k)
    return dense_rows(backend, sample.rows, np.resize(chosen, k))


def kmeans_plus_plus(seeding: Seeding, key: int) -> HostArray:
    """Greedy: each step draws candidates by weight x squared distance, and keeps the best."""
    data, objective, _, head_start, gain_share = seeding
    (n, d), k, measure = data.shape, objective.k, objective.measure
    if few_rows(n, d, k):
        if (rows := head_start.all_rows) is None:
            rows = data.gather(SampleIndices.draw(n, n, data.weights, key))
            if measure == Measure.COSINE:
                rows = cosine.without_zero_rows(data.backend, rows)
        return _greedy(data.backend, rows, objective, key, exact_candidates(n, k))
    first, plan = head_start.first_seed(data, measure, key), SeedingPlan.of(n, d, k)
    plan = plan._replace(gain_share=gain_share)
    return seeds_by_rejection(data, first, k, measure, plan, key, head_start.collected(key))


def _greedy(
    backend: Backend, block: Block, objective: Objective, key: int, candidates: int = 0
) -> HostArray:
    """k-means++ with exact gains, on a few rows that are all on the backend."""
    k, candidates = objective.k, candidates or usual_candidates(objective.k)
    uniforms = uniform(key, np.arange(k)[:, None], np.arange(2 * candidates)).reshape(k, -1, 2)
    uniforms[0] = uniforms[0, 0]  # the first seed is a single draw, by weight alone
    potential = backend.potential(block, uniforms, objective.measure == Measure.MANHATTAN)

    def add_seed() -> None:
        potential.draw()
        potential.keep_best()

    backend.repeat(add_seed)(k)
    return dense_rows(backend, block.rows, backend.to_host(potential.seeds))


def kmeans_parallel(seeding: Seeding, key: int) -> HostArray:
    """Oversample all the rows in a few rounds, then seed from the weighted candidates."""
    data, objective, backend = seeding.data, seeding.objective, seeding.data.backend
    candidates = random_rows(seeding, key)[:1]
    for round_key in random_bits(key, np.arange(_ROUNDS), [1]).tolist():
        drawn = data.parts.reduce(partial(_draw, candidates, objective, round_key), TopRows.merge)
        candidates = np.concatenate([candidates, drawn.rows])
        del drawn
    heaviest = 1.0 if data.weights is None else float(data.weights.max())
    weigh = partial(_candidate_masses, objective.measure, heaviest, data.shape[0])
    weights = data.reduce_blocks(weigh, operator.add, candidates) * 2.0**-60
    weighted = Block(backend.to_device(candidates), backend.to_device(weights))
    return _greedy(backend, weighted, objective, key)


SEEDINGS = {"k-means++": kmeans_plus_plus, "k-means||": kmeans_parallel, "random": random_rows}


def seeding_bytes(init: str, shape: DataShape, k: int) -> int:
    """The memory for drawing a start, beyond a uniform sample and a few copies of the centres."""
    if init == "k-means||":  # its candidates are dense, even if the rows are not
        candidates = min(1 + _ROUNDS * _round_rows(k), _ROUNDS * shape.n)
        return _CANDIDATE_COPIES * candidates * shape.d * shape.dtype.itemsize
    if init != "k-means++":
        return 0
    if few_rows(shape.n, shape.d, k):
        return shape.n * (2 * shape.row_bytes + 32 + 16 * exact_candidates(shape.n, k))
    return SeedingPlan.of(shape.n, shape.d, k).memory(shape, k)


def _round_rows(k: int) -> int:
    return k // 2 + 8


def _draw(candidates: HostArray, objective: Objective, key: int, local: LocalData) -> TopRows:
    """One round of k-means||: rows drawn in proportion to weight x cost at the candidates."""
    backend, measure = local.backend, objective.measure
    centers, drawn = backend.to_device(candidates), TopRows.none(local, _round_rows(objective.k))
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
