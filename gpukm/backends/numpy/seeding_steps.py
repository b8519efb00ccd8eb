"""The sequential parts of k-means++ by rejection sampling. They run on the host for any backend.

methods/centroid/proposals.py and rejection.py explain them.
"""

import math
from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, Pairs
from gpukm.backends.randomness import uniform

_SERIES_TERMS = 10  # enough for float64


class Targets(NamedTuple):
    """Some rows, and for each proposal the ones that it would bring nearer."""

    positions: HostArray
    weights: HostArray
    nearest: HostArray  # their distances to the seeds, which the steps update
    pairs: Pairs


class StepRule(NamedTuple):
    candidates: int  # a step takes the first so many accepted proposals
    window: int  # and is not taken unless they are among the queue's next so many
    most_seeds: int


def greedy_steps(
    _: Cpu,
    sample: Targets,
    batch: Targets,
    numbers: HostArray,
    thresholds: HostArray,
    rule: StepRule,
    next_number: int,
) -> tuple[HostArray, int]:
    """Takes steps while the batch has candidates. Each keeps the one that gains most on `sample`.

    The proposals are `batch`'s rows, with these `numbers` in their queue. `next_number` is the
    first unused one. A proposal is accepted if, at its turn, its distance is above its threshold.
    Returns the chosen ones' indices in the batch, and the new `next_number`.
    """
    offsets, rows, distances = sample.pairs
    owners = np.repeat(np.arange(len(numbers), dtype=np.int32), np.diff(offsets))
    # A candidate's gain on its own row is known. In the estimate it would swamp the rest.
    weights = sample.weights[rows]
    weights[sample.positions[rows] == batch.positions[owners]] = 0
    chosen: list[int] = []
    first = 0
    while len(chosen) < rule.most_seeds:
        window = slice(first, numbers.searchsorted(next_number + rule.window))
        accepted = first + np.flatnonzero(thresholds[window] < batch.nearest[window])
        if len(accepted := accepted[: rule.candidates]) < rule.candidates:
            break
        end = int(accepted[-1]) + 1
        span = slice(offsets[first], offsets[end])
        saved = np.maximum(sample.nearest[rows[span]] - distances[span], 0)
        others = np.bincount(owners[span] - first, saved * weights[span], end - first)
        own = batch.weights[accepted] * batch.nearest[accepted]
        chosen.append(int(accepted[(own + others[accepted - first]).argmax()]))
        _bring_nearer(sample, chosen[-1])
        _bring_nearer(batch, chosen[-1])
        first, next_number = end, int(numbers[end - 1]) + 1
    return np.array(chosen, np.int64), next_number


def _bring_nearer(targets: Targets, seed: int) -> None:
    nearest, pairs = targets.nearest, targets.pairs
    span = slice(pairs.offsets[seed], pairs.offsets[seed + 1])
    rows = pairs.rows[span]
    nearest[rows] = np.minimum(nearest[rows], pairs.distances[span])


def proposals(
    _: Cpu, positions: HostArray, rates: HostArray, sample_key: int, key: int
) -> HostArray:
    """The events before time 1 of a Poisson process for each row, in order, as rows' indices."""
    first_times = _exponential(uniform(sample_key, positions)) / rates
    # Events after a row's first: one process for the whole sample, split among the rows by rate.
    ends = np.cumsum(rates)
    steps = np.arange(int(ends[-1] + 8 * math.sqrt(ends[-1])) + 32)
    times = np.cumsum(_exponential(uniform(key, steps, [0]))) / ends[-1]
    places = np.searchsorted(ends, uniform(key, steps, [1]) * ends[-1])
    later = times > first_times[places]
    times = np.concatenate([first_times, times[later]])
    places = np.concatenate([np.arange(len(rates)), places[later]])
    return np.asarray(places[np.argsort(times, kind="stable")[: np.count_nonzero(times < 1)]])


def _exponential(uniforms: HostArray) -> HostArray:
    """-log(1 - u), by arithmetic alone: the last bit of a library's logarithm varies by machine."""
    fractions, exponents = np.frexp(1 - uniforms)
    low = fractions < math.sqrt(0.5)
    fractions, exponents = np.where(low, 2 * fractions, fractions), exponents - low
    ratios = (1 - fractions) / (1 + fractions)
    squares, series = ratios * ratios, np.zeros(len(uniforms))
    for term in reversed(range(_SERIES_TERMS)):
        series = series * squares + 1 / (2 * term + 1)
    return np.asarray(2 * ratios * series - exponents * 0.6931471805599453)
