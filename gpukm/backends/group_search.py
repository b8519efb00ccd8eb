"""The search among groups of centres, as one `k_nearest` for each group. It defines the result."""

from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, Groups, GroupSearch, Rows
from gpukm.backends.spans import spans

_VALUE_BYTES = 128  # a copy of the rows of one group takes at most about a sixteenth of the budget


class PlainGroupSearch:
    def __init__(self, backend: Any, rows: Rows) -> None:
        self._backend, self._rows = backend, rows

    def nearest(
        self, centers: Array, groups: Groups, probes: Array, count: int = 1
    ) -> tuple[Array, Array]:
        backend, (n, each) = self._backend, probes.shape
        distances, indices = np.full((n, count), np.inf), np.full((n, count), -1, np.int32)
        visits = Groups.of(backend.to_host(probes).ravel() + 1, len(groups.offsets))
        most_rows = max(backend.budget * n // (_VALUE_BYTES * max(self._rows.size, 1)), 1)
        for group in np.flatnonzero(
            np.minimum(np.diff(groups.offsets), np.diff(visits.offsets[1:]))
        ):
            members = groups.members[slice(*groups.offsets[group : group + 2])]
            visitors = visits.members[slice(*visits.offsets[group + 1 : group + 3])] // each
            own = backend.take(centers, members)
            for rows in (visitors[span] for span in spans(len(visitors), most_rows)):
                found = backend.k_nearest(
                    backend.select(self._rows, rows), own, min(count, len(members))
                )
                near = np.hstack([distances[rows], backend.to_host(found[0])])
                which = np.hstack([indices[rows], members[backend.to_host(found[1])]])
                best = np.lexsort((which.view(np.uint32), near))[:, :count]  # so -1 comes last
                distances[rows] = np.take_along_axis(near, best, axis=1)
                indices[rows] = np.take_along_axis(which, best, axis=1)
        return backend.to_device(distances), backend.to_device(indices)


def group_search(backend: Any, rows: Rows, targets: float = 0) -> GroupSearch:
    return PlainGroupSearch(backend, rows)
