"""What a screen is asked to do."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import cupy
import numpy as np

from gpukm.backends.cuda.launch.limits import round_up
from gpukm.backends.cuda.launch.loader import Definition, Launch
from gpukm.backends.cuda.screens.planning import GROUP, TARGET_UNIT
from gpukm.backends.protocol import Array


class Reducer(IntEnum):
    """As in kernels/common/reducers.cuh."""

    LABEL = 0
    KEEP = 1
    GUESS = 2
    GUESS_WARD = 3
    KEEP_MUTUAL = 4

    @property
    def guesses(self) -> bool:
        return self in (Reducer.GUESS, Reducer.GUESS_WARD)


class Task(NamedTuple):
    reducer: Reducer
    members: Mapping[str, Any]  # of the `Worklist` struct for LABEL, and otherwise of `Candidates`
    n_rows: int  # the most that it can list
    penalized: bool = False

    @property
    def definitions(self) -> dict[str, Definition]:
        struct = "Worklist" if self.reducer == Reducer.LABEL else "Candidates"
        return {"Task": struct, "REDUCER": int(self.reducer), "PENALIZED": self.penalized}


class Screen(Protocol):
    # The time of the screen that follows this one, per pair, in units of the recheck's.
    next_cost: float

    def launches(self, task: Task, centers: Array) -> list[Launch]:
        """One that prepares the centres, and then one for each window of the rows."""


def described_candidates(count: int, targets: int) -> dict[str, Any]:
    """The `Candidates` struct of kernels/common/candidates.cuh, without room for guesses."""
    targets = round_up(targets, TARGET_UNIT)
    return {
        "listed": cupy.empty(count, np.int32),
        "limits": cupy.empty(count, np.float64),
        "slopes": cupy.zeros(count, np.float64),
        "penalties": cupy.zeros(targets, np.float32),
        "bits": cupy.empty((count, targets // 32), np.uint32),
        "guesses": None,
        "tally": cupy.zeros(4, np.uint64),
        "words": targets // 32,
        "classes": 0,
        "run": TARGET_UNIT // GROUP,
    }
