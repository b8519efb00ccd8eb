"""Independent draws from all the rows, with replacement, made from one `CostSample`.

Give each row a Poisson process with rate = weight x cost / unit. Taken in order of time, the events
of all the rows are independent draws in proportion to that rate. A row has an event before time 1
with probability 1 - exp(-rate), which is less than its probability of being in the sample. So one
random number can decide both, and the sample then has every row with such an event.
"""

import math

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import uniform
from gpukm.methods.centroid.cost_sample import CostSample

_SERIES_TERMS = 10  # enough for float64


def proposals(sample: CostSample, key: int) -> HostArray:
    """The draws, as indices into the sample. On average there are as many as its nominal size."""
    rates = sample.weights * sample.costs / sample.unit
    first_times = _exponential(uniform(sample.key, sample.positions)) / rates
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
