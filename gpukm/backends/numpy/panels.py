"""Ranking by the full screen, a panel of centres at a time.

Most rows keep their centre, so it leads and the others only challenge it. That takes one pass
over the scores, and a challenger's place is sought only where it wins.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.boundary import Bounds, Layout
from gpukm.backends.numpy.device import Cpu, Selection, count_of, part_of, positions_of, spans
from gpukm.backends.numpy.screen import Ranking, Screen, Targets
from gpukm.backends.protocol import HostArray

_SCORE_BYTES = 1 << 22
_WORTH_GATHERING = 0.25  # where more rows than this share change leader, all are searched


class Panels:
    def __init__(self, cpu: Cpu, screen: Screen, layout: Layout, targets: Targets) -> None:
        self._screen, self._layout, self._errors = screen, layout, targets.error
        self._panels = [targets.part(span) for span in spans(layout.slots, layout.panel_size)]
        self._table_rows = cpu.span_rows(screen.dtype.itemsize * layout.panel_size, _SCORE_BYTES)

    def rank(
        self,
        rows: Selection,
        slots: HostArray,
        score: HostArray | None = None,
        wanted: HostArray | None = None,
        bounds: Bounds | None = None,
    ) -> Ranking:
        """Challenge `slots`, whose `score` may be known, from the panels that `wanted[panel, row]`
        marks, or from all. `bounds` are renewed, and then hold for every centre but the winner."""
        layout, screen = self._layout, self._screen
        unknown = np.full(len(slots), np.inf, screen.dtype)
        lead = _Lead(slots.copy(), unknown.copy() if score is None else score.copy(), unknown)
        for panel, targets in enumerate(self._panels):
            entrants = slice(0, len(slots)) if wanted is None else np.flatnonzero(wanted[panel])
            groups = slice(panel * layout.panel_groups, (panel + 1) * layout.panel_groups)
            for span in spans(count_of(entrants), self._table_rows):
                chosen = part_of(entrants, span)
                part = part_of(rows, chosen)
                scores = screen.scores(part, targets)
                first = panel * layout.panel_size
                floors, lost = lead.defend(chosen, first, scores, layout.panel_groups)
                if not bounds:
                    continue
                bounds.set_lower(groups, part, screen.at_least(part, floors))
                if lost:
                    part = part_of(rows, lost.rows)
                    squares = screen.at_least(part, lost.score)
                    bounds.cut_lower(lost.slots // layout.group_size, part, squares)
        return Ranking(lead.slots, lead.score, self._errors.take(lead.slots), lead.runner_up)


class _Deposed(NamedTuple):
    rows: Selection
    slots: HostArray
    score: HostArray


class _Lead:
    """Each row's best centre so far, and the best score among the others."""

    def __init__(self, slots: HostArray, score: HostArray, runner_up: HostArray) -> None:
        self.slots, self.score, self.runner_up = slots, score, runner_up

    def defend(
        self, chosen: Selection, first: int, scores: HostArray, groups: int
    ) -> tuple[HostArray, _Deposed | None]:
        """Against scores[slot - first, row]. Gives each group's least, without the leaders'."""
        size, count = scores.shape
        seats = self.slots[chosen] - first
        home = (seats >= 0) & (seats < size)
        home = slice(0, count) if home.all() else np.flatnonzero(home)
        self.score[part_of(chosen, home)] = _withdraw(scores, seats[home], positions_of(home))
        floors = _floors(scores, groups)
        best = floors.min(axis=0) if groups > 1 else floors[0]
        ousted = np.flatnonzero(best < self.score[chosen])
        lost = None
        if len(ousted):
            rows = part_of(chosen, ousted)
            beaten = self.score[rows]
            lost = _Deposed(rows, self.slots[rows], beaten)
            self.score[rows] = best[ousted]
            if len(ousted) > _WORTH_GATHERING * count:
                seats = _first(scores == best)[ousted]
                _withdraw(scores, seats, ousted)
                floors = _floors(scores, groups)
            else:
                scores = scores.take(ousted, axis=1)
                seats = _first(scores == best[ousted])
                _withdraw(scores, seats, np.arange(len(ousted)))
                floors[:, ousted] = _floors(scores, groups)
            self.slots[rows] = seats + first
            self.runner_up[rows] = np.minimum(self.runner_up[rows], beaten)
            best = floors.min(axis=0)
        self.runner_up[chosen] = np.minimum(self.runner_up[chosen], best)
        return floors, lost


def _withdraw(scores: HostArray, seats: HostArray, rows: HostArray) -> HostArray:
    """These scores, which are left infinite."""
    values, places = scores.reshape(-1), seats * scores.shape[1] + rows
    withdrawn = values.take(places)
    values[places] = np.inf
    return np.asarray(withdrawn)


def _floors(scores: HostArray, groups: int) -> HostArray:
    return np.asarray(scores.reshape(groups, -1, scores.shape[1]).min(axis=1))


def _first(mask: HostArray) -> HostArray:
    """`mask.argmax(axis=0)`, several times faster: it never walks down a column."""
    count = len(mask)
    ranks = np.arange(count - 1, -1, -1, dtype=np.min_scalar_type(count))
    return np.asarray(count - 1 - (mask.view(np.uint8) * ranks[:, None]).max(axis=0), np.intp)
