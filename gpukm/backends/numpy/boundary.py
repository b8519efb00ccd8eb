"""Bounds that let a row keep its label unscreened. kernels/boundary.cu is the twin.

A row has an upper bound on the distance to its own centre, and a lower bound for each *group*
of the other centres. Groups of neighbouring centres make up *panels*, one product each.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.screen import Selection
from gpukm.backends.protocol import HostArray

_OUTWARD = 2.0**-20  # covers every float32 rounding of a bound
_PANEL_CENTERS = 128
_MOST_GROUPS = 128


class Layout(NamedTuple):
    panels: int
    panel_groups: int
    group_size: int

    @classmethod
    def plan(cls, k: int, row_bytes: int) -> "Layout":
        """As many groups as are cheap beside the rows themselves."""
        groups = min(k, _MOST_GROUPS, max(1, row_bytes // 16))
        panels = -(-k // _PANEL_CENTERS)
        if panels > groups:
            panels = groups
        panel_size = -(-k // panels)
        group_size = -(-panel_size // (groups // panels))
        return cls(panels, -(-panel_size // group_size), group_size)

    @classmethod
    def unpruned(cls, k: int) -> "Layout":
        return cls(1, 1, k)

    @property
    def panel_size(self) -> int:
        return self.panel_groups * self.group_size

    @property
    def groups(self) -> int:
        return self.panels * self.panel_groups

    @property
    def slots(self) -> int:
        return self.groups * self.group_size

    def arrange(self, centers: HostArray) -> HostArray:
        """The centre in each slot, neighbours together; -1 in the spare slots at the end."""
        order = np.full(self.slots, -1)
        order[: len(centers)] = np.arange(len(centers))
        if self.groups > 1:
            points = centers.astype(np.float64)
            points /= np.abs(points).max() or 1
            sizes = (self.panel_size, self.group_size)
            _bisect(points, order[: len(centers)], sizes)
        return order


def _bisect(points: HostArray, order: HostArray, sizes: tuple[int, int]) -> None:
    """Sort `order` in place by halving along the main axis, never cutting a panel or group."""
    size = sizes[0] if len(order) > sizes[0] else sizes[1]
    if len(order) <= size:
        return
    centred = points[order] - points[order].mean(axis=0)
    position = centred @ centred[np.vecdot(centred, centred).argmax()]
    for _ in range(4):
        position = centred @ (position @ centred)
        position /= np.abs(position).max() or 1
    order[:] = order[np.argsort(position)]
    cut = -(-len(order) // size) // 2 * size
    _bisect(points, order[:cut], sizes)
    _bisect(points, order[cut:], sizes)


class Bounds:
    """Lower bounds are stored plus their group's travel so far, so they need no rewriting."""

    def __init__(self, n: int, groups: int, reserve: float) -> None:
        self._reserve = reserve
        self._upper = np.full(n, np.inf, np.float32)
        self._lower = np.zeros((groups, n), np.float32)
        self._travel = np.zeros((groups, 1))
        self._drift = np.zeros(0, np.float32)

    def advance(self, slot_drift: HostArray) -> None:
        """The centres in these slots have moved so far."""
        slot_drift = slot_drift * (1 + _OUTWARD)
        self._drift = slot_drift.astype(np.float32)
        self._travel += slot_drift.reshape(len(self._travel), -1).max(axis=1, keepdims=True)

    def boundary_mask(self, span: slice, slots: HostArray) -> HostArray:
        """[group, row]: whether the group may now hold a centre nearer than the row's own."""
        upper = self._upper[span]
        upper += self._drift[slots]
        upper *= 1 + _OUTWARD
        return np.asarray(~(self._lower[:, span] - (self._travelled(+1) + self._reserve) > upper))

    def set_upper(self, rows: Selection, squares: HostArray) -> None:
        self._upper[rows] = np.sqrt(squares) * (1 + _OUTWARD)

    def set_lower(self, groups: Selection | int, rows: Selection, squares: HostArray) -> None:
        lower = np.sqrt(squares, out=squares)
        travel = self._travelled(-1)
        lower += travel[groups] if isinstance(groups, slice) else travel[groups, 0]
        lower *= 1 - _OUTWARD
        self._lower[groups, rows] = lower

    def margins(self) -> HostArray:
        lower = (self._lower - self._travelled(+1)).min(axis=0)
        return np.asarray(np.fmax(lower - self._upper * (1 + _OUTWARD), 0), np.float64)

    def _travelled(self, rounding: int) -> HostArray:
        return (self._travel * (1 + rounding * _OUTWARD)).astype(np.float32)
