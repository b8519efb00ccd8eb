"""The course of a fit from one start, and who watches it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from gpukm.backends.protocol import HostArray


@dataclass(frozen=True)
class Iteration:
    """One line of a fit's history.

    Attributes:
        number: Counted from 1, for each start.
        shift: The sum of the centres' squared movements.
        boundary_share: For an FEKM iteration that began with a pass, the share of rows it kept.
        bought: For the same iteration, how many iterations that pass served.
        centers: In a callback only: a NumPy copy of the centres, of the sketch if there is one.
    """

    number: int
    shift: float
    boundary_share: float | None = None
    bought: int | None = None
    centers: HostArray | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Descent:
    """All that is needed to go on."""

    centers: HostArray
    history: tuple[Iteration, ...] = ()
    converged: bool = False
    finished: bool = False
    unfilled: int = 0  # clusters for which no distinct row was left
    memory: Mapping[str, HostArray] = field(default_factory=dict)  # the method's own


class Journal(Protocol):
    """The descents of a fit, in the order in which it begins them."""

    def check_data(self, fingerprint: str) -> None: ...

    def next_entry(self) -> Descent | None:
        """Moves on to the next descent, and says how far an earlier run got with it."""

    def record(self, descent: Descent) -> None: ...


class Watch:
    """Passes a fit's progress on to its callback, its bar and its checkpoint."""

    def __init__(
        self,
        callback: Callable[[Iteration], object] | None = None,
        journal: Journal | None = None,
        show: Callable[[Iteration], None] | None = None,
    ) -> None:
        self.journal = journal
        self.stopped = False  # by the callback
        self.every_iteration = callback is not None
        self.wants_centers = callback is not None or journal is not None
        self._callback = callback
        self._show = show

    def begin(self, start: Descent) -> Descent:
        stored = self.journal.next_entry() if self.journal and not self.stopped else None
        return stored or start

    def report(self, descent: Descent) -> None:
        if self.journal:
            self.journal.record(descent)
        if self._show:
            self._show(descent.history[-1])
        if self._callback:
            answer = self._callback(replace(descent.history[-1], centers=descent.centers.copy()))
            self.stopped = isinstance(answer, bool | np.bool_) and bool(answer)

    def recall(self, compute: Callable[[], HostArray]) -> HostArray:
        """A result that a resumed fit need not work out again."""
        if self.journal is None or self.stopped:
            return compute()
        descent = self.journal.next_entry() or Descent(compute())
        self.journal.record(descent)
        return descent.centers
