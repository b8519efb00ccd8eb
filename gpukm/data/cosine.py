"""The cosine metric: rows are scaled to length 1, and then treated as Euclidean ones."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends.protocol import Backend, Block, HostArray, Rows, center_dtype
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import host_weights, subset
from gpukm.data.stats import checked_extent


def normalized(data: Dataset, k: int, keep: bool = True) -> Dataset:
    """The rows at length 1. Rows of zeros have no direction, so they get weight 0."""
    return data.derived(
        lambda local: partial(_normalize, local), data.shape[1], data.wide_row_bytes, k, keep
    )


def _normalize(local: LocalData, block: Block) -> Block:
    checked_extent(local, block)
    units = replace(block, rows=local.backend.unit_rows(block.rows))
    return unweight_zero_rows(local.backend, units)


def unweight_zero_rows(backend: Backend, units: Block) -> Block:
    nonzero = is_nonzero(backend, units.rows)
    if nonzero.all():
        return units
    return replace(units, weights=backend.to_device(host_weights(backend, units) * nonzero))


def without_zero_rows(backend: Backend, sample: Block) -> Block:
    """A sample that has no other rows is returned whole."""
    chosen = np.flatnonzero(is_nonzero(backend, sample.rows))
    return subset(backend, sample, chosen) if 0 < len(chosen) < len(sample) else sample


def is_nonzero(backend: Backend, units: Rows) -> HostArray:
    zero = backend.zeros((1, units.shape[1]), center_dtype(units.dtype))
    return np.asarray(backend.to_host(backend.costs(units, zero)) > 0)


def cost_of_zero_rows(data: Dataset, weight_of_others: Fraction) -> Fraction:
    """Rows of zeros are at distance 1 from every centre, so their cost is their weight."""
    backend, weights = data.backend, data.weights
    weight = data.shape[0] if weights is None else backend.total(backend.to_device(weights))
    return weight - weight_of_others


def unit_centers(backend: Backend, centers: HostArray) -> HostArray:
    return np.asarray(backend.to_host(backend.unit_rows(backend.to_device(centers))))
