"""Trying a sketch on a sample, to see what its noise costs before all the rows are sketched."""

import math
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray
from gpukm.data.sample import host_weights

_CAPPED_SHARE = 0.02  # of the sample: its costliest rows count no more than the next one


class Noise(NamedTuple):
    """The cost that a sketch adds by sending rows to other centres than their nearest.

    It is large when the sketch's error is large beside the gaps between the centres.
    """

    per_row: float  # for each unit of weight
    share: float  # of the rows' cost at their nearest centres


class Trial:
    """A sample's exact costs at some centres, against which a sketch's labels are priced."""

    def __init__(self, backend: Backend, sample: Block, centers: HostArray) -> None:
        self.sample, self.centers = sample, backend.to_device(centers)
        self._backend, self._weights = backend, host_weights(backend, sample)
        self._least = self._costs(backend.nearest(sample.rows, self.centers))
        # A few far rows would otherwise hide the damage to all the others.
        cap = np.sort(self._least)[int((1 - _CAPPED_SHARE) * len(sample))]
        self._cost = self._mean(np.minimum(self._least, cap))

    def noise(self, labels: Array) -> Noise:
        """Of a sketch that gives the sample these labels."""
        added = self._mean(np.maximum(self._costs(labels) - self._least, 0))
        return Noise(added, added / self._cost if self._cost else math.inf)

    def _costs(self, labels: Array) -> HostArray:
        backend = self._backend
        return np.asarray(backend.to_host(backend.costs(self.sample.rows, self.centers, labels)))

    def _mean(self, values: HostArray) -> float:
        return math.fsum(values * self._weights) / math.fsum(self._weights)
