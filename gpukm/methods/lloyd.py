"""Lloyd's iteration: the one loop that k-means and k-medians run, wherever the rows are."""

from dataclasses import replace

from gpukm.backends.protocol import Clusters, Stopping
from gpukm.methods.descent import Descent, Iteration, Watch
from gpukm.methods.partition import Partition


def lloyd(
    partition: Partition, start: Descent, stopping: Stopping, watch: Watch | None = None
) -> Descent:
    watch = watch or Watch()
    descent = watch.begin(start)
    done = len(descent.history) - len(start.history)
    clusters = partition.clusters(descent, stopping._replace(max_iter=stopping.max_iter - done))

    def iteration() -> None:
        partition.reassign(clusters)
        clusters.recenter()

    iterate = iteration if watch.every_iteration else partition.schedule(iteration)
    while not (descent.finished or watch.stopped):
        iterate()
        descent = _look(partition, clusters, descent)
        if descent.finished or watch.wants_centers:
            centers = partition.backend.to_host(clusters.centers).copy()
            descent = replace(descent, centers=centers, memory=partition.memory())
        watch.report(descent)
    return descent


def _look(partition: Partition, clusters: Clusters, descent: Descent) -> Descent:
    """Catch up with the device. Empty clusters move to the rows farthest from their centres."""
    status, unfilled = clusters.status(), 0
    shifts = status.shifts
    if status.waits_for_refill:
        empty = clusters.empty()
        rows = partition.farthest(clusters, len(empty))
        clusters.refill(empty[: len(rows)], rows)
        status, unfilled = clusters.status(), len(empty) - len(rows)
        shifts += status.shifts
    numbered = enumerate(shifts, len(descent.history) + 1)
    steps = [partition.record(Iteration(number, shift)) for number, shift in numbered]
    return replace(
        descent,
        history=(*descent.history, *steps),
        converged=status.converged or partition.settled,
        finished=status.stopped or partition.settled,
        unfilled=unfilled,
    )
