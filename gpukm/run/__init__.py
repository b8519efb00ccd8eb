"""The `run` that a method sees: random numbers, progress reports and the checkpoint."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.backends.faults import WrongResult
from gpukm.backends.randomness import key_for
from gpukm.data.dataset import Dataset
from gpukm.data.stats import DataStats
from gpukm.run.checkpoint import Checkpoint
from gpukm.run.monitor import Monitor
from gpukm.run.progress import open_bar
from gpukm.run.state import Iteration


class Run(Monitor):
    """The arguments are those of `gpukm.fit`, and are checked here."""

    def __init__(
        self,
        random_state: Any = None,
        progress: bool | None = None,
        callback: Callable[[Iteration], object] | None = None,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r}")
        super().__init__(callback)
        self.progress = None if progress is None else checks.flag("progress", progress)
        self._given_seed = _seed_from(random_state)
        self._seed = secrets.randbits(64) if self._given_seed is None else self._given_seed

    @property
    def seed(self) -> int:
        """The `random_state` that would repeat this run."""
        return self._seed

    def rng(self, name: str, index: int = 0) -> int:
        """The key of the random stream with this name and index, for `randomness.uniform`."""
        return key_for(self._seed, name, index)

    def check_data(self, stats: DataStats) -> None:
        """Refuses a checkpoint of other rows or weights. Call it before anything is stored."""
        if self._checkpoint:
            self._checkpoint.check_data(stats)

    def check_rows(self, data: Dataset, normalized: bool) -> None:
        """The same for X as it was given, of which `check_data` may see only `normalized` rows."""
        if self._checkpoint:
            self._checkpoint.check_rows(data, normalized)

    def open_checkpoint(
        self, path: str | os.PathLike[str], settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """`settings` are what decides the result, beside the data and the seed.

        Returns the options that the fit must take over: those that the call omits, and whose
        defaults were different in the release that made the checkpoint.
        """
        settings = {**settings, "random_state": self._given_seed}
        self._checkpoint = Checkpoint(Path(path), settings, self._seed)
        self._seed = self._checkpoint.seed
        return self._checkpoint.inherited

    def show_pass(self, number: int, share: float) -> None:
        self.show_stage(f"pass {number}", share)

    def show_stage(self, stage: str, share: float) -> None:
        """For work that has no iterations: its name, and the share of it that is done."""
        if self._bar:
            self._bar.show_stage(stage, share)

    @contextmanager
    def fitting(self, max_iter: int | None) -> Iterator[None]:
        """Around one fit. However that ends, the checkpoint is written and the bar is closed."""
        self.stopped, self._bar = False, open_bar(self.progress, max_iter)
        try:
            yield
        except WrongResult:
            if self._checkpoint:  # nothing that this GPU computed can be trusted
                self._checkpoint.roll_back()
            raise
        finally:
            if self._bar:
                self._bar.close()
                self._bar = None
            if self._checkpoint:
                self._checkpoint.flush()


def _seed_from(random_state: Any) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    return checks.whole_number("random_state", random_state, least=0) % 2**64
