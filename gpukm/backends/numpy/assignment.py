"""Exact labels: skip what the bounds settle, screen the rest, recheck what is close."""

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.numpy import subspace
from gpukm.backends.numpy.boundary import Bounds, Layout
from gpukm.backends.numpy.device import Cpu, spans
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screen import Screen, Selection, positions_of
from gpukm.backends.numpy.subspace import Ranking, Subspace, best_two
from gpukm.backends.numpy.sums import move_rows
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, Clusters, HostArray, Sums, center_dtype

_SCORE_BYTES = 1 << 22
_WORTH_SKIPPING = 0.15  # below this share of a span, gathering the rest costs more than it saves
_MANY_CENTERS = 2048
_PATIENCE = 4  # after so many iterations in which pruning skipped nothing ...
_REST = 8  # ... the bounds are dropped for so many


def state_bytes(_: Cpu, d: int, dtype: DTypeLike, k: int) -> int:
    bounds = 4 * Layout.plan(k, d * np.dtype(dtype).itemsize).groups
    return 48 + bounds + subspace.columns_for(d, k) * center_dtype(dtype).itemsize


class NumpyAssignment:
    steps_per_look = 1

    def __init__(
        self,
        cpu: Cpu,
        block: Block,
        k: int,
        labels: HostArray | None,
        prune: bool,
        reserve: float = 0.0,
    ) -> None:
        self.labels = np.full(len(block), -1, np.int32) if labels is None else labels
        self._cpu = cpu
        self._block = block
        self._prune = prune
        self._screen = Screen(cpu, block.rows)
        row_bytes = row_values(block.rows) * block.rows.dtype.itemsize
        self._layout = Layout.plan(k, row_bytes) if prune else Layout.unpruned(k)
        self._bounds = Bounds(len(block), self._layout.groups, reserve * self._screen.scale)
        self._centers: HostArray | None = None
        self._futile = 0
        self._may_rest = prune and not reserve  # whoever asks for a reserve reads the margins
        self._subspace: Subspace | None = None
        self._patience = subspace.price(block.rows, k) if self._may_rest else np.inf

    def follow(self, clusters: Clusters) -> None:
        self.relabel(clusters.centers, clusters.sums)

    def margins(self) -> HostArray:
        return self._bounds.margins() / self._screen.scale

    def relabel(self, centers: HostArray, sums: Sums | None = None) -> None:
        if self._patience <= 0:
            self._try_subspace(centers)
        self._use_bounds = self._prune and self._centers is not None and self._futile < _PATIENCE
        self._keep_bounds = not self._may_rest or not _PATIENCE <= self._futile < _PATIENCE + _REST
        self._aim(centers)
        self._close = [np.zeros(0, np.intp)]
        old, n, layout = self.labels.copy(), len(self.labels), self._layout
        row_bytes = 4 * (layout.panel_size + layout.panels + 16)
        span_rows = min(self._cpu.span_rows(row_bytes, _SCORE_BYTES), self._cpu.share_of(n))
        pairs = sum(self._cpu.map_spans(self._relabel_span, n, span_rows))
        close = np.concatenate(self._close)
        recheck_rows = self._cpu.span_rows(16 * layout.slots, _SCORE_BYTES // 4)
        self._cpu.map_spans(lambda span: self._recheck(close[span]), len(close), recheck_rows)
        self._patience -= pairs * (1 + subspace.GATHER_COST / layout.panel_size)
        self._futile = (self._futile + 1) % (_PATIENCE + _REST + 1) * (pairs == n * layout.slots)
        if sums is not None:
            move_rows(self._cpu, self._block, old, self.labels, sums)

    def _try_subspace(self, centers: HostArray) -> None:
        """Once, when the full screen has cost as much as that will."""
        self._patience, targets = np.inf, self._screen.targets(centers, len(centers))
        trial = Subspace(self._cpu, self._screen, self._block.rows.shape, len(centers))
        if trial.pays(targets):
            trial.rebase(targets)
            # Its scores are so cheap that bounds on groups would cost more than they save.
            self._subspace, self._layout = trial, Layout.unpruned(len(centers))
            self._bounds, self._centers, self._futile = Bounds(len(self.labels), 1, 0.0), None, 0

    def _aim(self, centers: HostArray) -> None:
        if self._centers is None:
            self._center_in = self._layout.arrange(centers)
            self._slot_of = np.argsort(self._center_in[: len(centers)])
        else:
            step = centers.astype(np.float64) - self._centers
            step *= self._screen.scale
            self._bounds.advance(np.sqrt(np.vecdot(step, step))[self._center_in])
        self._centers = centers.copy()
        self._reference = Reference(self._cpu, self._block.rows, centers)
        self._targets = self._screen.targets(centers[self._center_in], len(centers))
        if self._subspace:
            if self._subspace.is_stale():
                self._subspace.rebase(self._targets)
            self._subspace.aim(self._targets)
        if self._layout.groups == 1:
            return
        self._panels = [
            self._targets.part(span) for span in spans(self._layout.slots, self._layout.panel_size)
        ]

    def _relabel_span(self, span: slice) -> int:
        """Returns how many pairs of a row and a centre it screened."""
        layout, count = self._layout, span.stop - span.start
        if self._use_bounds:
            slots = self._slot_of[self.labels[span]]
            mask = self._bounds.boundary_mask(span, slots)
            if layout.groups == 1:
                return self._screen_some(span, np.flatnonzero(mask[0]))
            wanted = mask.reshape(layout.panels, layout.panel_groups, count).any(axis=1)
            active = np.flatnonzero(wanted.any(axis=0))
            wanted = wanted.take(active, axis=1)
            wanted[slots[active] // layout.panel_size, np.arange(len(active))] = True
            screens = int(np.count_nonzero(wanted))
            if screens < (1 - _WORTH_SKIPPING) * layout.panels * count:
                if screens:
                    self._screen_rows(active + span.start, wanted)
                return screens * layout.panel_size
        self._screen_rows(span, None)
        return count * layout.slots

    def _screen_some(self, span: slice, active: HostArray) -> int:
        count = span.stop - span.start
        worth_it = len(active) < (1 - _WORTH_SKIPPING) * count
        if len(active):
            self._screen_rows(active + span.start if worth_it else span, None)
        return (len(active) if worth_it else count) * self._layout.slots

    def _screen_rows(self, rows: Selection, wanted: HostArray | None) -> None:
        layout, screen, positions = self._layout, self._screen, positions_of(rows)
        if self._subspace:
            slots, score, error, runner_up = self._subspace.rank(rows)
            sibling = runner_up
        else:
            (slots, score, error, runner_up), sibling = self._rank_panels(rows, wanted)
        close = ~(runner_up > screen.doubt(rows, score, error))
        self.labels[rows] = self._center_in[slots]
        if self._keep_bounds:
            upper = np.where(close, np.inf, screen.at_most(rows, score, error))
            self._bounds.set_upper(rows, upper)
            lower = screen.at_least(rows, sibling)
            if layout.groups > 1:
                self._bounds.set_lower(slots // layout.group_size, positions, lower)
            else:
                self._bounds.set_lower(0, rows, lower)
        self._close.append(positions[close])

    def _rank_panels(self, rows: Selection, wanted: HostArray | None) -> tuple[Ranking, HostArray]:
        """Screen each row against the panels that `wanted[panel, row]` marks, or against all.
        Also gives the best score among the others in the winner's group."""
        layout, screen, positions = self._layout, self._screen, positions_of(rows)
        if layout.groups == 1:
            if layout.slots > _MANY_CENTERS:
                slots, score, second = best_two(screen.scores_by_row(rows, self._targets))
            else:
                scores = screen.scores(rows, self._targets)
                slots, score, second, _ = _rank(scores[None], scores.min(axis=0, keepdims=True))
            return Ranking(slots, score, self._targets.error[slots], second), second
        best, second, sibling = np.full((3, layout.panels, len(positions)), np.inf, screen.dtype)
        seats = np.zeros(best.shape, np.intp)
        for panel, targets in enumerate(self._panels):
            chosen = slice(None) if wanted is None else np.flatnonzero(wanted[panel])
            part = rows if wanted is None else positions[chosen]
            if wanted is not None and not len(positions[chosen]):
                continue
            scores = screen.scores(part, targets).reshape(
                layout.panel_groups, layout.group_size, -1
            )
            floors = scores.min(axis=1)
            ranking = _rank(scores, floors)
            for table, values in zip((seats, best, second, sibling), ranking, strict=True):
                table[panel, chosen] = values
            if self._keep_bounds:
                groups = slice(panel * layout.panel_groups, (panel + 1) * layout.panel_groups)
                self._bounds.set_lower(groups, part, screen.at_least(part, floors))

        score = best.min(axis=0)
        winner = _first(best == score), np.arange(len(positions))
        slots = winner[0] * layout.panel_size + seats[winner]
        best[winner] = second[winner]
        return Ranking(slots, score, self._targets.error[slots], best.min(axis=0)), sibling[winner]

    def _recheck(self, rows: HostArray) -> None:
        """Label the rows by the reference distance to every centre that the screen leaves open."""
        scores = self._screen.scores(rows, self._targets)
        best = scores.min(axis=0)
        doubt = self._screen.doubt(rows, best, self._targets.error[_first(scores == best)])
        row, center = np.nonzero(~(scores[self._slot_of] > doubt).T)
        distances = self._reference.of_pairs(rows[row], center)
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        nearest = ~(distances > np.minimum.reduceat(distances, starts)[row])
        self.labels[rows] = np.minimum.reduceat(np.where(nearest, center, len(scores)), starts)


def _rank(scores: HostArray, floors: HostArray) -> tuple[HostArray, ...]:
    """From scores[group, member, row] and each group's least: for each row, the best's place,
    its score, the second best's, and that of the best other member of its group."""
    groups, size, count = scores.shape
    each = np.arange(count)
    best = floors.min(axis=0)
    seats = _first(scores.reshape(-1, count) == best)
    scores.reshape(-1)[seats * count + each] = np.inf
    if groups == 1:
        second = scores[0].min(axis=0)
        return seats, best, second, second
    first_member = seats // size * size * count + each
    sibling = scores.take(first_member + count * np.arange(size)[:, None]).min(axis=0)
    return seats, best, scores.reshape(-1, count).min(axis=0), sibling


def _first(mask: HostArray) -> HostArray:
    """`mask.argmax(axis=0)`, several times faster: it never walks down a column."""
    count = len(mask)
    ranks = np.arange(count - 1, -1, -1, dtype=np.min_scalar_type(count))
    return np.asarray(count - 1 - (mask.view(np.uint8) * ranks[:, None]).max(axis=0), np.intp)
