"""Centres laid out for a screen: grouped for Yinyang's bounds, and cached for small calls."""

import os
import weakref
from typing import Any

import numpy as np

from gpukm.backends.compiled.centering import Centering, centering_of
from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.compiled.planning import TILE_CENTERS, Plan
from gpukm.backends.protocol import HostArray

Prepared = Any  # the extension's `Centers`

_KEPT_BYTES = 1 << 25  # larger centres are not worth holding a second time between calls
_FEW_ROWS = 4096  # up to this many rows, preparing the centres is much of the work

# Keyed by the id of the centres' array. An entry is dropped when that array is freed.
_cache: dict[int, tuple[Any, Any, Prepared]] = {}
if hasattr(os, "register_at_fork"):  # another thread may hold an entry's lock at the fork
    os.register_at_fork(after_in_child=_cache.clear)


def prepare(
    cpu: CompiledCpu, centers: HostArray, plan: Plan, centering: Centering, manhattan: bool = False
) -> Prepared:
    order = compact_order(centers, TILE_CENTERS * plan.panels_per_group)
    prepared = cpu.kernels_for(centers.dtype).Centers(
        centering, plan.screen, manhattan, order, plan.panels_per_group
    )
    update(cpu, prepared, centers)
    return prepared


def update(cpu: CompiledCpu, prepared: Prepared, centers: HostArray) -> None:
    prepared.update(cpu.map_tasks, TILE_CENTERS * (20 + centers.shape[1]), packed(centers))


def worth_caching(n: int, centers: HostArray) -> bool:
    """Whether a call on n rows should cache these centres once they are prepared."""
    return n <= _FEW_ROWS and centers.nbytes <= _KEPT_BYTES


def prepare_cached(cpu: CompiledCpu, centers: HostArray, plan: Plan, manhattan: bool) -> Prepared:
    """`prepare`, unless it was done for this array, and the array's values are still the same."""
    key, purpose = id(centers), (cpu.path, centers.dtype, plan, manhattan)
    _, known_purpose, prepared = _cache.get(key, (None, None, None))
    if known_purpose != purpose or not prepared.equals(centers):
        prepared = prepare(cpu, centers, plan, centering_of(cpu, centers, plan.screen), manhattan)
        forget = _cache.pop
        _cache[key] = weakref.ref(centers, lambda _: forget(key, None)), purpose, prepared
    return prepared


def compact_order(points: HostArray, size: int) -> HostArray:
    """An order of the points in which each run of `size` is compact."""
    order = np.arange(len(points), dtype=np.int32)
    if len(points) > size:
        _bisect((points / (np.abs(points).max() or 1)).astype(np.float32, copy=False), order, size)
    return order


def _bisect(points: HostArray, order: HostArray, size: int) -> None:
    """Sorts `order` in place along the points' first principal axis, and then each half."""
    if len(order) <= size:
        return
    centred = points[order]
    centred -= centred.mean(axis=0)
    position = centred @ centred[np.vecdot(centred, centred).argmax()]
    for _ in range(4):  # the power method
        position /= np.abs(position).max() or 1
        position = centred @ (position @ centred)
    order[:] = order[np.argsort(position)]
    cut = -(-len(order) // size) // 2 * size
    del centred
    _bisect(points, order[:cut], size)
    _bisect(points, order[cut:], size)
