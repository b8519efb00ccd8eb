"""The loop of expectation-maximisation."""

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.protocol import Backend, Block
from gpukm.methods.mixture.maximization import Maximizer
from gpukm.models.mixture import gaussians
from gpukm.models.mixture.gaussians import Gaussians
from gpukm.models.mixture.scoring import mean_log_density, total_below_bound
from gpukm.run.monitor import Monitor
from gpukm.run.state import FitState, Iteration


class Solution(NamedTuple):
    """The result of one start."""

    gaussians: Gaussians
    lower_bounds: tuple[float, ...]  # the mean log-density that each iteration's E-step found
    converged: bool


def expectation_maximization(
    maximizer: Maximizer,
    start: Gaussians,
    max_iter: int,
    tol: float,
    monitor: Monitor,
    bound_before: float = -math.inf,
) -> Solution:
    """`bound_before` is the last lower bound of an earlier fit that this one continues."""
    solution, dtype = Solution(start, (), False), maximizer.data.center_dtype
    first = FitState(start.means.astype(dtype), arrays=_arrays(solution))
    state = monitor.resume(first, partial(_stored_solution, start))
    if state is not first:
        solution = _stored_solution(start, state)
    while not (solution.converged or len(state.history) >= max_iter or monitor.stopped):
        old, components = solution.gaussians, solution.gaussians.components
        new, total = maximizer.maximize(
            partial(_add_by_responsibilities, components), old.means, old
        )
        bound = mean_log_density(components, total, maximizer.weight)
        change = bound - (bound_before, *solution.lower_bounds)[-1]
        solution = Solution(new, (*solution.lower_bounds, bound), abs(change) < tol)

        shift = float(sum_in_order(np.square(new.means - old.means).reshape(-1)))
        history = (*state.history, Iteration(len(state.history) + 1, shift))
        finished = solution.converged or len(history) == max_iter
        new.factors  # noqa: B018 - a singular covariance is refused before a checkpoint has it
        centers = new.means.astype(dtype)
        state = FitState(centers, history, solution.converged, finished, arrays=_arrays(solution))
        monitor.report(state)
    return solution


def _add_by_responsibilities(
    components: Components, backend: Backend, block: Block, moments: Moments
) -> Fraction:
    log_densities = backend.add_moments(block, components, moments)
    return total_below_bound(backend, components, log_densities, block.weights)


def _arrays(solution: Solution) -> dict[str, np.ndarray]:
    names = "weights", "means", "covariances"
    own = {name: getattr(solution.gaussians, name) for name in names}
    return own | {"lower_bounds": np.array(solution.lower_bounds)}


def _stored_solution(start: Gaussians, state: FitState) -> Solution:
    """A checkpoint's solution. Raises if no run from `start` could have stored it."""
    arrays, shape, covariance = state.arrays, start.means.shape, start.covariance
    covariances = gaussians.checked_array(
        arrays["covariances"], "its covariances", start.covariances.shape
    )
    gaussians.checked_factors(covariance, covariances, "its covariances")
    stored = Gaussians(
        covariance,
        gaussians.checked_mixing_weights(arrays["weights"], "its weights", shape[0]),
        gaussians.checked_means(arrays["means"], "its means", shape),
        covariances,
    )
    bounds = gaussians.checked_array(arrays["lower_bounds"], "its bounds", (len(state.history),))
    return Solution(stored, tuple(bounds.tolist()), state.converged)
