"""Each cluster's mean, which stands in for the centre that some models lack."""

import operator
from functools import partial

import numpy as np

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Stopping, Sums
from gpukm.data import sphere
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.session import Session
from gpukm.metrics import SPHERES


def group_means(
    session: Session, labels: HostArray, k: int, weights: HostArray | None, metric: str
) -> HostArray:
    """(k + 1) x d, with the mean of the rows labelled -1 last. Places get their mean direction.

    They come from exact sums, and a group without weight has NaN.
    """
    if metric in SPHERES:
        session.read_as_unit_vectors(metric)
    needs = MemoryNeeds(fixed_bytes=64 * k * session.source.shape[1], row_bytes=12)
    means = _means(Dataset.load(session, needs, weights), labels, k)
    if metric not in SPHERES:
        return means
    places = sphere.places_of(np.nan_to_num(means), metric)
    return np.where(np.isnan(means[:, :1]), np.nan, places)


def _means(data: Dataset, labels: HostArray, k: int) -> HostArray:
    sum_format = data.stats().sum_format
    means = np.full((k + 1, data.shape[1]), np.nan, data.center_dtype)  # the last is the noise's
    clusters = NumpyBackend().clusters(means, sum_format, Stopping(1, 0))
    clusters.sums.limbs[...] = data.parts.reduce(
        partial(_sums, labels, k, sum_format), operator.add
    )
    clusters.recenter()
    return clusters.centers


def _sums(labels: HostArray, k: int, sum_format: FixedPointFormat, local: LocalData) -> HostArray:
    backend = local.backend
    sums = Sums(backend.zeros(sum_format.shape(k + 1, local.shape[1]), np.int64), sum_format)
    for block in local.blocks():
        own = labels[block.span]
        backend.add_rows(block, backend.to_device(np.where(own < 0, k, own), np.int32), sums)
    return backend.to_host(sums.limbs)
