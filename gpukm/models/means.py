"""Each cluster's mean, which stands in for the centre that some models lack."""

import operator
from functools import partial

import numpy as np

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Stopping, Sums
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData


def cluster_means(data: Dataset, labels: HostArray, k: int) -> HostArray:
    """k x d weighted means, from exact sums. Noise is left out; a weightless cluster has NaN."""
    sum_format = data.stats().sum_format
    means = np.full((k + 1, data.shape[1]), np.nan, data.center_dtype)  # the last is the noise's
    clusters = NumpyBackend().clusters(means, sum_format, Stopping(1, 0))
    clusters.sums.limbs[...] = data.parts.reduce(
        partial(_sums, labels, k, sum_format), operator.add
    )
    clusters.recenter()
    return clusters.centers[:k]


def _sums(labels: HostArray, k: int, sum_format: FixedPointFormat, local: LocalData) -> HostArray:
    backend = local.backend
    sums = Sums(backend.zeros(sum_format.shape(k + 1, local.shape[1]), np.int64), sum_format)
    for block in local.blocks():
        own = labels[block.span]
        backend.add_rows(block, backend.to_device(np.where(own < 0, k, own), np.int32), sums)
    return backend.to_host(sums.limbs)
