"""Passing a fit's progress to its callback, its progress bar and its checkpoint."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.run.checkpoint import Checkpoint
from gpukm.run.progress import Bar
from gpukm.run.state import FitState, Iteration


class Monitor:
    """An inner loop, such as a trial on a sample, has a bare one, which nobody watches.

    A checkpoint knows its entries by their order, so every run of one fit must make the same
    calls of `resume` and `checkpoint`.
    """

    def __init__(self, callback: Callable[[Iteration], object] | None = None) -> None:
        self.stopped = False  # the callback has returned True
        self.to_original_units: Callable[[HostArray], HostArray] | None = None  # if X is scaled
        self.shift_unit = 1.0  # what users are shown for a shift of 1
        self._callback = callback
        self._checkpoint: Checkpoint | None = None
        self._bar: Bar | None = None

    @property
    def has_callback(self) -> bool:
        return self._callback is not None

    @property
    def has_checkpoint(self) -> bool:
        return self._checkpoint is not None

    def inner(self) -> "Monitor":
        """For a loop that only prepares a start: it has the checkpoint and the bar, no callback."""
        inner = Monitor()
        inner._checkpoint, inner._bar = self._checkpoint, self._bar
        return inner

    def resume(
        self, start: FitState, check: Callable[[FitState], object] | None = None
    ) -> FitState:
        """Begins a loop: from where an interrupted fit left it, or else from `start`.

        `check` raises a ValueError for a stored state whose own arrays the loop cannot use.
        """
        if self._checkpoint is None or self.stopped:
            return start
        return self._checkpoint.next_entry(start.centers.shape, start, check) or start

    def report(self, state: FitState) -> None:
        """The loop has done one or more iterations."""
        if self._checkpoint:
            self._checkpoint.record(state)
        last = replace(state.history[-1], shift=state.history[-1].shift * self.shift_unit)
        if self._bar:
            self._bar.show_iteration(last)
        if self._callback:
            centers = (self.to_original_units or np.ndarray.copy)(state.centers)
            answer = self._callback(replace(last, centers=centers))
            self.stopped = isinstance(answer, bool | np.bool_) and bool(answer)

    def checkpoint(
        self, compute: Callable[[], HostArray], shape: tuple[int, ...] | None = None
    ) -> HostArray:
        """`compute()`, stored so that a resumed fit need not compute it again.

        A stored array that has not this `shape` is refused.
        """
        if self._checkpoint is None or self.stopped:
            return compute()
        state = self._checkpoint.next_entry(shape)
        if state is None:
            state = FitState(compute())
            self._checkpoint.record(state)
        return state.centers
