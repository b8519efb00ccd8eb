"""How far a fit has come from one start."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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

    __module__ = "gpukm"  # pickles name the public path

    number: int
    shift: float
    boundary_share: float | None = None
    bought: int | None = None
    centers: HostArray | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class FitState:
    """All that is needed to go on, and so all that a checkpoint stores."""

    centers: HostArray
    history: tuple[Iteration, ...] = ()
    converged: bool = False
    finished: bool = False  # converged, or out of iterations
    n_empty: int = 0  # clusters for which no distinct row was left
    arrays: Mapping[str, HostArray] = field(default_factory=dict)  # the method's own, by name


def history_to_json(history: tuple[Iteration, ...]) -> list[list[Any]]:
    return [[step.shift, step.boundary_share, step.bought] for step in history]


def history_from_json(steps: list[list[Any]]) -> tuple[Iteration, ...]:
    return tuple(
        Iteration(number, float(shift), share, bought)
        for number, (shift, share, bought) in enumerate(steps, 1)
    )
