"""A cheaper screen for wide rows whose centres lie near a subspace, as those of images do.

x·c is the product of their coordinates in it, give or take the product of their distances from
it. A mean's distance is small, so few pairs need the whole row. docs/design.md has the bound.
"""

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.error_bound import float64_error
from gpukm.backends.numpy.device import Cpu, Selection, positions_of
from gpukm.backends.numpy.screen import Ranking, Screen, Targets
from gpukm.backends.protocol import HostArray, Rows

GATHER_COST = 50  # of fetching a row from memory, in products of it with a centre

_WIDTHS = range(192, 8193)
_LEAST_ROWS = 8192
_LEAST_CENTERS = 48
_LEAST_SINGLE_WORK = 10**10  # multiplications, beside which a trial that fails is cheap
_SAMPLE_ROWS = 1024
_EXTRA_COLUMNS = 3  # a row's distance from the subspace, its length, and 1 for the bias
_USUAL_ACTIVE_SHARE = 0.4  # that bounds on groups of centres leave to the full screen
_UPWARD = 1 + 2.0**-10


def columns_for(d: int, k: int) -> int:
    """How many values are kept for each row; none where a subspace cannot pay."""
    return 16 * min(d // 96, 16) if d in _WIDTHS and k >= _LEAST_CENTERS else 0


def trials(cpu: Cpu, rows: Rows, k: int, repeated: bool) -> list[int]:
    """When to try a subspace, in products of a row with a centre that the full screen has made.

    At once if a single labelling would repay the coordinates, and then, as a start's centres
    lie farther out than means do, when the screen has cost as much as the coordinates will.
    """
    (n, d), columns = rows.shape, columns_for(rows.shape[1], k)
    sample_fits = 20 * _SAMPLE_ROWS * d <= cpu.budget // 8
    if n < _LEAST_ROWS or not columns or issparse(rows) or not sample_fits:
        return []
    at_once = k >= 2 * columns and n * k * d >= _LEAST_SINGLE_WORK
    return [0] * at_once + [n * columns] * repeated


class Subspace:
    """Spanned by the centres if they are few enough, and otherwise by the rows' main axes."""

    def __init__(self, cpu: Cpu, screen: Screen, shape: tuple[int, int], k: int) -> None:
        n, d = shape
        self._pairs = 0  # scored in full since the last `rebase`
        self._cpu, self._screen, self._dim = cpu, screen, columns_for(d, k) - _EXTRA_COLUMNS
        self._sample = np.linspace(0, n - 1, _SAMPLE_ROWS).astype(np.intp)
        rows = np.nan_to_num(screen.framed(self._sample).astype(np.float64), posinf=0, neginf=0)
        rows /= np.abs(rows).max(axis=1, keepdims=True) + 1e-300  # lest outliers set the axes
        self._main_axes = rows.T @ (rows @ rows[:: _SAMPLE_ROWS // self._dim][: self._dim].T)
        self._error = (screen.error + 16 * self._dim * float64_error(d)) * _UPWARD
        self._coordinates = np.empty((n, columns_for(d, k)), screen.dtype)
        self.row_bytes = screen.dtype.itemsize * (2 * k + columns_for(d, k))  # that `rank` works in

    def pays(self, targets: Targets) -> bool:
        """By a trial on the sample, with the main axes alone: the centres will move on."""
        k, d = targets.vectors.shape
        self._span(self._main_axes)
        self._place(self._sample)
        self.aim(targets)
        scores, _, limits = self._lead(self._sample, None)
        pairs = self._pairs + np.count_nonzero(scores <= limits[:, None])
        cost = k * self._dim / d + GATHER_COST * pairs / _SAMPLE_ROWS
        return bool(cost < _USUAL_ACTIVE_SHARE * (k + GATHER_COST))

    def is_stale(self) -> bool:
        """Whether the centres have left it so far behind that a `rebase` is worth its price."""
        spans_centers = len(self._targets.bias) <= self._dim
        return spans_centers and GATHER_COST * self._pairs > self._coordinates.size

    def rebase(self, targets: Targets) -> None:
        if len(targets.bias) <= self._dim:
            self._span(np.hstack([targets.columns, self._main_axes])[:, : self._dim])
        self._cpu.map_spans(self._place, len(self._coordinates), self._screen.product_rows)
        self._pairs = 0

    def _span(self, vectors: HostArray) -> None:
        self._basis = np.linalg.qr(vectors)[0]
        self._axes = self._basis.astype(self._screen.dtype)

    def _place(self, rows: Selection) -> None:
        within, norms = self._screen.framed(rows) @ self._axes, self._screen.most_norms(rows)
        slack = 1 + (2 * np.sqrt(within.shape[1]) + 3) * self._error
        outside = np.maximum(norms * slack - np.vecdot(within, within), 0)
        extra = np.sqrt(outside), np.sqrt(norms), np.ones(len(norms))
        self._coordinates[rows] = np.column_stack([within, *extra])

    def aim(self, targets: Targets) -> None:
        vectors, bias = targets.columns.astype(np.float64), targets.bias.astype(np.float64)
        within = self._basis.T @ vectors
        squares, inside = np.square(vectors).sum(axis=0), np.square(within).sum(axis=0)
        margin = 32 * len(within) * float64_error(len(vectors))
        outside = np.sqrt(np.maximum(squares * (1 + margin) - inside, 0))
        rounding = self._error * (np.abs(within).sum(axis=0) + 3 * np.sqrt(squares))
        widths = np.stack([outside, rounding, self._error * np.abs(bias)]) * _UPWARD
        factors = np.vstack([within, -widths[:2], bias - widths[2]])
        self._factors, self._widths = (
            each.astype(self._screen.dtype) for each in (factors, widths.T.copy())
        )
        self._targets = targets

    def rank(self, rows: Selection, guess: HostArray | None) -> Ranking:
        scores, (slots, score, error, runner_up), limits = self._lead(rows, guess)
        if len(rivalled := np.flatnonzero(runner_up <= limits)):
            table = self._cpu.gathered("rivalled", scores, rivalled)
            open_pairs = np.flatnonzero(table <= limits[rivalled, None])
            row, center = np.divmod(open_pairs, table.shape[1])
            table[row, center] = self._sharp(positions_of(rows)[rivalled[row]], center)
            table[np.arange(len(rivalled)), slots[rivalled]] = score[rivalled]
            slots[rivalled], score[rivalled], runner_up[rivalled] = _best_two(table, None)
            error[rivalled] = self._targets.error[slots[rivalled]]
        return Ranking(slots, score, error, runner_up)

    def _lead(
        self, rows: Selection, guess: HostArray | None
    ) -> tuple[HostArray, Ranking, HostArray]:
        """The rivals' scores, the leaders, and the score up to which a rival may yet win."""
        screen, errors, positions = self._screen, self._targets.error, positions_of(rows)
        coordinates = self._cpu.gathered("coordinates", self._coordinates, rows)
        scores = self._cpu.scratch("scores", (len(positions), len(errors)), screen.dtype)
        np.matmul(coordinates, self._factors, out=scores)
        slots, score, runner_up = _best_two(scores, guess)
        error = np.einsum("ij,ij->i", coordinates[:, -_EXTRA_COLUMNS:], self._widths.take(slots, 0))
        error += errors[slots]

        # The leader's own score settles most of the doubts.
        doubted = np.flatnonzero(runner_up <= screen.doubt(rows, score, error))
        score[doubted] = self._sharp(positions[doubted], slots[doubted])
        error[doubted] = errors[slots[doubted]]
        return scores, Ranking(slots, score, error, runner_up), screen.doubt(rows, score, error)

    def _sharp(self, rows: HostArray, centers: HostArray) -> HostArray:
        """The full screen's scores for these pairs."""
        self._pairs += len(rows)
        return self._screen.pair_scores(rows, centers, self._targets)


def _best_two(scores: HostArray, guess: HostArray | None) -> tuple[HostArray, HostArray, HostArray]:
    """Each row's least score with its place, which is left infinite, and the next least."""
    firsts, values = np.arange(0, scores.size, scores.shape[1]), scores.reshape(-1)
    places = scores.argmin(axis=1) if guess is None else guess.copy()
    least = values[firsts + places]
    values[firsts + places] = np.inf
    rivals = scores.argmin(axis=1)  # faster than `min`
    second = values[firsts + rivals]
    if len(wrong := np.flatnonzero(second < least)):
        values[firsts[wrong] + places[wrong]] = least[wrong]
        values[firsts[wrong] + rivals[wrong]] = np.inf
        places[wrong], least[wrong] = rivals[wrong], second[wrong]
        second[wrong] = values[firsts[wrong] + scores[wrong].argmin(axis=1)]
    return places, least, second
