"""Independent draws from all the rows, with replacement, made from one `CostSample`.

Give each row a Poisson process with rate = weight x cost / unit. Taken in order of time, the events
of all the rows are independent draws in proportion to that rate. A row has an event before time 1
with probability 1 - exp(-rate), which is less than its probability of being in the sample. So one
random number can decide both, and the sample then has every row with such an event.
"""

from gpukm.backends import active_host
from gpukm.backends.protocol import HostArray
from gpukm.methods.centroid.cost_sample import CostSample


def proposals(sample: CostSample, key: int) -> HostArray:
    """The draws, as indices into the sample. On average there are as many as its nominal size."""
    rates = sample.weights * sample.costs / sample.unit
    with active_host() as host:
        return host.proposals(sample.positions, rates, sample.key, key)
