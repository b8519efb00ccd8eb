"""The cosine metric: the same methods, on rows brought to length 1."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends.protocol import Backend, Block, HostArray, Rows, center_dtype
from gpukm.methods.sample import host_weights, subset
from gpukm.methods.survey import checked_extent
from gpukm.sources.dataset import Dataset
from gpukm.sources.holding import Holding


def on_unit_sphere(dataset: Dataset, k: int, keep: bool = True) -> Dataset:
    """Rows of zeros have no direction, so they lose their weight."""
    return dataset.derived(
        lambda holding: partial(_unit_block, holding),
        dataset.shape[1],
        dataset.wide_row_bytes,
        k,
        keep,
    )


def _unit_block(holding: Holding, block: Block) -> Block:
    checked_extent(holding, block)
    units = replace(block, rows=holding.backend.unit_rows(block.rows))
    return weighted_by_direction(holding.backend, units)


def weighted_by_direction(backend: Backend, units: Block) -> Block:
    directed = _has_direction(backend, units.rows)
    if directed.all():
        return units
    return replace(units, weights=backend.to_device(host_weights(backend, units) * directed))


def _has_direction(backend: Backend, units: Rows) -> HostArray:
    zero = backend.zeros((1, units.shape[1]), center_dtype(units.dtype))
    return np.asarray(backend.to_host(backend.costs(units, zero)) > 0)


def directed(backend: Backend, sample: Block) -> Block:
    """Without the rows of zeros, unless it has no others."""
    chosen = np.flatnonzero(_has_direction(backend, sample.rows))
    return subset(backend, sample, chosen) if 0 < len(chosen) < len(sample) else sample


def cost_of_zero_rows(dataset: Dataset, directed_weight: Fraction) -> Fraction:
    """They are at distance 1 from every centre."""
    backend, weights = dataset.backend, dataset.weights
    weight = dataset.shape[0] if weights is None else backend.total(backend.to_device(weights))
    return weight - directed_weight


def unit_centers(backend: Backend, centers: HostArray) -> HostArray:
    return np.asarray(backend.to_host(backend.unit_rows(backend.to_device(centers))))
