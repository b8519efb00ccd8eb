"""Starting centres: random rows, greedy k-means++ and k-means||."""

import math

import numpy as np

from gpukm.backends.protocol import Backend, Block, HostArray, center_dtype
from gpukm.backends.randomness import random_bits, uniform
from gpukm.methods.partition import nearest
from gpukm.methods.sample import TopRows, highest
from gpukm.sources.dataset import Dataset

_ROUNDS = 5


def random_rows(dataset: Dataset, sample: Block, k: int, key: int) -> HostArray:
    """k different rows, the heavier ones more likely."""
    backend = dataset.backend
    weights = 1.0 if sample.weights is None else backend.to_host(sample.weights)
    chosen = highest(weights / uniform(key, np.arange(len(sample))), k)
    return _rows(backend, sample, np.resize(chosen, k))


def kmeans_plus_plus(dataset: Dataset, sample: Block, k: int, key: int) -> HostArray:
    """Draw candidates in proportion to weight x squared distance, and keep the best of them."""
    backend = dataset.backend
    candidates = 2 + int(math.log(k))
    uniforms = uniform(key, np.arange(k)[:, None], np.arange(2 * candidates)).reshape(k, -1, 2)
    uniforms[0] = uniforms[0, 0]  # the first seed is a single draw, by weight alone
    potential = backend.potential(sample, uniforms)

    def add_seed() -> None:
        potential.draw()
        potential.keep_best()

    backend.repeat(add_seed)(k)
    return _rows(backend, sample, backend.to_host(potential.seeds))


def kmeans_parallel(dataset: Dataset, sample: Block, k: int, key: int) -> HostArray:
    """Oversample all the rows in a few rounds, then seed from the weighted candidates."""
    backend = dataset.backend
    candidates = random_rows(dataset, sample, 1, key)
    for round_key in random_bits(key, np.arange(_ROUNDS), [1]).tolist():
        drawn = TopRows(dataset, k // 2 + 8)
        centers = backend.to_device(candidates)
        for block in dataset.blocks():
            costs = backend.costs(block.rows, centers, nearest(backend, block, centers))
            mass = backend.to_host(costs) * _weights(dataset, block)
            drawn.offer(block, mass / uniform(round_key, block.start + np.arange(len(block))))
        candidates = np.concatenate([candidates, drawn.rows])

    centers, weights = backend.to_device(candidates), np.zeros(len(candidates))
    for block in dataset.blocks():
        # Added a row at a time, in order, so the blocking cannot change the rounding.
        np.add.at(
            weights, backend.to_host(nearest(backend, block, centers)), _weights(dataset, block)
        )
    return kmeans_plus_plus(dataset, Block(centers, backend.to_device(weights)), k, key)


SEEDINGS = {"k-means++": kmeans_plus_plus, "k-means||": kmeans_parallel, "random": random_rows}


def _weights(dataset: Dataset, block: Block) -> HostArray | float:
    return 1.0 if dataset.weights is None else dataset.weights[block.span]


def _rows(backend: Backend, sample: Block, chosen: HostArray) -> HostArray:
    return backend.to_host(backend.take(sample.rows, chosen)).astype(
        center_dtype(sample.rows.dtype)
    )
