"""Exact labels: skip what the bounds settle, screen the rest, recheck what is close."""

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.numpy import subspace
from gpukm.backends.numpy.boundary import Bounds, Layout
from gpukm.backends.numpy.device import Cpu, Selection, part_of, positions_of
from gpukm.backends.numpy.panels import Panels
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.screen import Ranking, Screen
from gpukm.backends.numpy.subspace import Subspace
from gpukm.backends.numpy.sums import move_rows
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, Clusters, HostArray, Sums, center_dtype

_SPAN_BYTES = 1 << 23  # of a span's temporaries: over long spans, threads seldom wait for the GIL
_WORTH_SKIPPING = 0.15  # below this share of a span, gathering the rest costs more than it saves
_PATIENCE = 4  # after so many iterations in which pruning skipped nothing ...
_REST = 8  # ... the bounds are dropped for so many


def state_bytes(_: Cpu, d: int, dtype: DTypeLike, k: int) -> int:
    bounds = 4 * Layout.plan(k, d * np.dtype(dtype).itemsize).groups  # no fewer than unpruned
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
        self._trials = [] if reserve else subspace.trials(cpu, block.rows, k, prune)
        self._screened = 0.0

    def follow(self, clusters: Clusters) -> None:
        self.relabel(clusters.centers, clusters.sums)

    def margins(self) -> HostArray:
        if not self._keep_bounds:
            return np.zeros(len(self.labels))
        return self._bounds.margins() / self._screen.scale

    def relabel(self, centers: HostArray, sums: Sums | None = None) -> None:
        if self._trials and self._screened >= self._trials[0]:
            self._try_subspace(centers)
        self._use_bounds = self._prune and self._centers is not None and self._futile < _PATIENCE
        self._keep_bounds = not self._may_rest or not _PATIENCE <= self._futile < _PATIENCE + _REST
        self._guess = self._centers is not None
        self._aim(centers)
        self._close = [np.zeros(0, np.intp)]
        old, n, layout = self.labels.copy(), len(self.labels), self._layout
        span_rows = min(self._span_rows(), self._cpu.share_of(n))
        pairs = sum(self._cpu.map_spans(self._relabel_span, n, span_rows))
        close = np.concatenate(self._close)
        recheck_rows = self._cpu.span_rows(24 * layout.slots)
        self._cpu.map_spans(lambda span: self._recheck(close[span]), len(close), recheck_rows)
        self._screened += pairs * (1 + subspace.GATHER_COST / layout.panel_size)
        self._futile = (self._futile + 1) % (_PATIENCE + _REST + 1) * (pairs == n * layout.slots)
        if sums is not None:
            move_rows(self._cpu, self._block, old, self.labels, sums)

    def _span_rows(self) -> int:
        row_bytes = self._subspace.row_bytes if self._subspace else 4 * self._layout.groups
        return self._cpu.span_rows(row_bytes + 128, _SPAN_BYTES)

    def _try_subspace(self, centers: HostArray) -> None:
        del self._trials[0]
        targets = self._screen.targets(centers, len(centers))
        trial = Subspace(self._cpu, self._screen, self._block.rows.shape, len(centers))
        if trial.pays(targets):
            trial.rebase(targets)
            self._trials.clear()
            vars(self).pop("_panels", None)
            # Its scores are so cheap that bounds on groups would cost more than they save.
            self._subspace, self._layout = trial, Layout(1, 1, len(centers))
            self._bounds, self._centers, self._futile = Bounds(len(self.labels), 1, 0.0), None, 0

    def _aim(self, centers: HostArray) -> None:
        if self._centers is None:
            self._center_in = self._layout.arrange(centers, self._prune)
            self._slot_of = np.argsort(self._center_in[: len(centers)])
        else:
            step = centers.astype(np.float64) - self._centers
            step *= self._screen.scale
            self._bounds.advance(np.sqrt(np.vecdot(step, step))[self._center_in])
            cheap = len(centers) * centers.size <= len(self.labels)
            if cheap and self._use_bounds and self._layout.groups == 1:
                self._bounds.localize(centers.astype(np.float64) * self._screen.scale)
        self._centers = centers.copy()
        self._reference = Reference(self._cpu, self._block.rows, centers)
        self._targets = self._screen.targets(centers[self._center_in], len(centers))
        if self._subspace:
            if self._subspace.is_stale():
                self._subspace.rebase(self._targets)
            self._subspace.aim(self._targets)
        else:
            self._panels = Panels(self._cpu, self._screen, self._layout, self._targets)

    def _relabel_span(self, span: slice) -> int:
        """Returns how many pairs of a row and a centre it screened."""
        slots = self._slot_of.take(self.labels[span], mode="clip")  # a row without one guesses
        if not self._use_bounds:
            return self._screen_all(span, slots)
        upper = self._bounds.loosen(span, slots)
        clearances = self._bounds.clearances(span, self._layout.panels)
        active = np.flatnonzero(~(clearances.min(axis=0) > upper))
        if not len(active):
            return 0
        if len(active) >= (1 - _WORTH_SKIPPING) * len(slots):
            return self._screen_reached(span, slots, clearances)
        rows = active + span.start
        return self._screen_reached(rows, slots.take(active), clearances.take(active, axis=1))

    def _screen_reached(self, rows: Selection, slots: HostArray, clearances: HostArray) -> int:
        """The score of its own centre may spare a row whole panels."""
        if self._layout.panels == 1:
            return self._screen_all(rows, slots)
        score = self._screen.pair_scores(rows, slots, self._targets)
        squares = self._screen.at_most(rows, score, self._targets.error[slots])
        wanted = ~(clearances > self._bounds.set_upper(rows, squares))
        screens = int(np.count_nonzero(wanted))
        if screens >= (1 - _WORTH_SKIPPING) * wanted.size:
            return self._screen_all(rows, slots)
        self._settle(rows, self._panels.rank(rows, slots, score, wanted, self._bounds))
        return screens * self._layout.panel_size

    def _screen_all(self, rows: Selection, slots: HostArray) -> int:
        if self._subspace:
            ranking = self._subspace.rank(rows, slots if self._guess else None)
        else:
            renewed = self._bounds if self._keep_bounds and self._layout.groups > 1 else None
            ranking = self._panels.rank(rows, slots, bounds=renewed)
        self._settle(rows, ranking)
        return len(slots) * self._layout.slots

    def _settle(self, rows: Selection, ranking: Ranking) -> None:
        screen, bounds = self._screen, self._bounds
        slots, score, error, runner_up = ranking
        self.labels[rows] = self._center_in.take(slots)
        close = np.flatnonzero(~(runner_up > screen.doubt(rows, score, error)))
        self._close.append(doubted := positions_of(part_of(rows, close)))
        if not self._keep_bounds:
            return
        squares = screen.at_most(rows, score, error)
        squares[close] = np.inf
        bounds.set_upper(rows, squares)
        if self._layout.groups == 1:
            bounds.set_lower(slice(0, 1), rows, screen.at_least(rows, runner_up[None]))
        else:  # the recheck may depose these leaders
            groups = slots[close] // self._layout.group_size
            bounds.cut_lower(groups, doubted, screen.at_least(doubted, score[close]))

    def _recheck(self, rows: HostArray) -> None:
        """Label the rows by the reference distance to every centre that the screen leaves open."""
        scores = self._screen.scores(rows, self._targets)
        doubt = self._screen.doubt(rows, scores, self._targets.error[:, None]).min(axis=0)
        row, center = np.nonzero(~(scores[self._slot_of] > doubt).T)
        distances = self._reference.of_pairs(rows[row], center)
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        nearest = ~(distances > np.minimum.reduceat(distances, starts)[row])
        self.labels[rows] = np.minimum.reduceat(np.where(nearest, center, len(scores)), starts)
