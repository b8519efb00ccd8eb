"""Lloyd's iteration: the one loop of k-means and k-medians, wherever the rows are."""

from gpukm.backends.protocol import Clusters, Stopping
from gpukm.methods.centroid.step import LloydStep
from gpukm.run.monitor import Monitor
from gpukm.run.state import FitState, Iteration


def lloyd(
    step: LloydStep, start: FitState, stopping: Stopping, monitor: Monitor | None = None
) -> FitState:
    monitor = monitor or Monitor()
    state = monitor.resume(start)
    done = len(state.history) - len(start.history)
    clusters = step.begin(state, Stopping(stopping.max_iter - done, stopping.shift))

    def iteration() -> None:
        step.assign(clusters)  # each row goes to its nearest centre
        clusters.recenter()  # each centre goes to the mean of its rows

    # A GPU is given several iterations between two syncs, unless a callback must see each one.
    iterate = iteration if monitor.has_callback else step.batched(iteration)
    while not (state.finished or monitor.stopped):
        iterate()
        state = _sync(step, clusters, state, monitor.has_callback or monitor.has_checkpoint)
        monitor.report(state)
    return state


def _sync(step: LloydStep, clusters: Clusters, state: FitState, copy_centers: bool) -> FitState:
    """Waits for the backend, and returns the state that it has reached.

    Until the loop ends, the state's centres are brought up to date only with `copy_centers`.
    """
    status, n_empty = clusters.status(), 0
    shifts = status.shifts
    if status.waits_for_refill:  # empty clusters move to the rows farthest from their centres
        empty = clusters.empty()
        rows = step.farthest_rows(clusters, len(empty))
        clusters.refill(empty[: len(rows)], rows)
        status, n_empty = clusters.status(), len(empty) - len(rows)
        shifts += status.shifts
    numbered = enumerate(shifts, len(state.history) + 1)
    history = (*state.history, *(step.end_iteration(Iteration(*each)) for each in numbered))
    converged, finished = status.converged or step.converged, status.stopped or step.converged
    centers, arrays = state.centers, state.arrays
    if finished or copy_centers:
        centers, arrays = step.backend.to_host(clusters.centers).copy(), step.state_arrays()
    return FitState(centers, history, converged, finished, n_empty, arrays)
