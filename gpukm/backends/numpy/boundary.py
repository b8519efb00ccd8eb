"""Bounds that let a row keep its label unscreened.

A row has an upper bound on the distance to its own centre, and a lower bound for each *group*
of the other centres. Groups of neighbouring centres make up *panels*, one product each.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.device import Selection, positions_of
from gpukm.backends.protocol import HostArray

_OUTWARD = 2.0**-20  # covers every float32 rounding of a bound
_PANEL_CENTERS = 128
_MOST_GROUPS = 128
_WIDE_PANEL_CENTERS = 1024  # where no panel is skipped, wide ones read the rows less often
_FREE_GROUPS = 16  # so many are cheap beside any rows, if each is a whole panel
_NEIGHBOURS = 5  # more drift farther, and fewer leave the next centre too near
_FARTHEST = 2.0**100  # stands for the next centre where there is none


class Layout(NamedTuple):
    panels: int
    panel_groups: int
    group_size: int

    @classmethod
    def plan(cls, k: int, row_bytes: int) -> "Layout":
        """As many groups as are cheap beside the rows themselves."""
        panels = -(-k // _PANEL_CENTERS)
        groups = min(k, _MOST_GROUPS, max(min(panels, _FREE_GROUPS), row_bytes // 16))
        panels = min(panels, groups)
        panel_size = -(-k // panels)
        group_size = -(-panel_size // (groups // panels))
        return cls(panels, -(-panel_size // group_size), group_size)

    @classmethod
    def unpruned(cls, k: int) -> "Layout":
        panels = min(-(-k // _WIDE_PANEL_CENTERS), _FREE_GROUPS)
        return cls(panels, 1, -(-k // panels))

    @property
    def panel_size(self) -> int:
        return self.panel_groups * self.group_size

    @property
    def groups(self) -> int:
        return self.panels * self.panel_groups

    @property
    def slots(self) -> int:
        return self.groups * self.group_size

    def arrange(self, centers: HostArray, by_place: bool) -> HostArray:
        """The centre in each slot, and -1 in the spare slots at the end."""
        order = np.full(self.slots, -1)
        order[: len(centers)] = np.arange(len(centers))
        if by_place and self.groups > 1:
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
        self._neighbourhoods: tuple[HostArray, HostArray] | None = None

    def advance(self, slot_drift: HostArray) -> None:
        """The centres in these slots have moved so far."""
        slot_drift = slot_drift * (1 + _OUTWARD)
        self._drift = slot_drift.astype(np.float32)
        self._travel += slot_drift.reshape(len(self._travel), -1).max(axis=1, keepdims=True)
        self._neighbourhoods = None

    def localize(self, centers: HostArray) -> None:
        """After `advance`, for a single group. A row need fear only the drift of its centre's
        neighbours, as long as it stays clear of the circle on which the next centre lies."""
        apart = np.linalg.norm(centers[:, None] - centers, axis=2)
        np.fill_diagonal(apart, np.inf)
        order = np.argsort(apart, axis=1)[:, : _NEIGHBOURS + 1]
        circle = np.fmin(apart[np.arange(len(apart)), order[:, -1]], _FARTHEST)
        feared = self._drift[order[:, :-1]].max(axis=1, initial=0) * (1 + _OUTWARD)
        refund = np.maximum(self._drift.max() * (1 - _OUTWARD) - feared, 0)
        ceiling = (circle + self._travel[0]) * (1 - _OUTWARD)
        self._neighbourhoods = refund, ceiling.astype(np.float32)

    def loosen(self, span: slice, slots: HostArray) -> HostArray:
        """Bring these rows' bounds up to the last `advance`, and give the upper ones."""
        upper = self._upper[span]
        upper += self._drift.take(slots)
        upper *= 1 + _OUTWARD
        if self._neighbourhoods:
            lower, (refund, ceiling) = self._lower[0, span], self._neighbourhoods
            local = np.minimum(lower + refund.take(slots), ceiling.take(slots) - upper)
            local *= 1 - _OUTWARD
            np.fmax(lower, local, out=lower)
        return upper

    def clearances(self, span: slice, panels: int) -> HostArray:
        """[panel, row]: a row is on the boundary with each panel that its upper bound reaches."""
        lower = self._lower[:, span] - (self._travelled(+1) + self._reserve)
        return lower if len(lower) == panels else lower.reshape(panels, -1, lower.shape[1]).min(1)

    def set_upper(self, rows: Selection, squares: HostArray) -> HostArray:
        self._upper[rows] = upper = np.sqrt(squares) * (1 + _OUTWARD)
        return np.asarray(upper)

    def set_lower(self, groups: slice, rows: Selection, squares: HostArray) -> None:
        values = _stored(squares, self._travelled(-1)[groups])
        for lower, value in zip(self._lower[groups], values, strict=True):  # faster than at once
            lower[rows] = value

    def cut_lower(self, groups: HostArray, rows: Selection, squares: HostArray) -> None:
        """Make the bounds hold for one more centre each."""
        values = _stored(squares, self._travelled(-1)[groups, 0])
        lower, places = self._lower.reshape(-1), groups * self._lower.shape[1] + positions_of(rows)
        lower[places] = np.minimum(lower.take(places), values)

    def margins(self) -> HostArray:
        lower = (self._lower - self._travelled(+1)).min(axis=0)
        return np.asarray(np.fmax(lower - self._upper * (1 + _OUTWARD), 0), np.float64)

    def _travelled(self, rounding: int) -> HostArray:
        return (self._travel * (1 + rounding * _OUTWARD)).astype(np.float32)


def _stored(squares: HostArray, travel: HostArray) -> HostArray:
    lower = np.sqrt(squares, out=squares)
    lower += travel
    lower *= 1 - _OUTWARD
    return lower
