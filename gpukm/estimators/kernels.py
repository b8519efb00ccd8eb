"""The tables of similarities that `SpectralClustering` makes from a kernel."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from gpukm import checks
from gpukm.backends import host_beside
from gpukm.backends.mixture.elementary import exp
from gpukm.backends.protocol import HostArray, Measure
from gpukm.backends.spans import spans
from gpukm.data.session import open_session
from gpukm.estimators.centroid import is_in_memory
from gpukm.models.room import check_room

KERNELS = tuple(kernel_metrics())

# The kernels exp(-gamma x distance), which have the same bits everywhere. scikit-learn computes
# the others.
_MEASURES = {"rbf": Measure.SQUARED, "laplacian": Measure.MANHATTAN}
_LEAST_EXPONENT = -600  # a weaker link is dropped, as its products would underflow
_BLOCK_VALUES = 1 << 22
_ADVICE = "pass fewer rows, or use affinity='nearest_neighbors', which needs no table"


def kernel_between(
    X: Any,
    fitted: Any,
    kernel: Any,
    options: dict[str, Any],
    backend: str,
    memory_limit: int | str | None,
) -> HostArray:
    """X's similarities to the `fitted` rows, or to its own. A new row's may be in any unit."""
    if not is_in_memory(X):
        raise ValueError(
            f"affinity {kernel!r} needs X in the host's memory; for files and GPUs, affinity must "
            "be 'nearest_neighbors'"
        )
    shape = X.shape[0], (X if fitted is None else fitted).shape[0]
    limit = checks.byte_count("memory_limit", memory_limit)
    if limit is not None and (size := 8 * shape[0] * shape[1]) > limit:
        raise MemoryError(
            f"affinity {kernel!r} needs {size:,} bytes for its table alone, and the memory limit "
            f"is {limit:,}: raise it, {_ADVICE}"
        )
    check_room(shape, np.dtype(np.float64), None, _ADVICE, "similarities")
    X = X.astype(np.float64)
    targets = X if fitted is None else fitted.astype(np.float64)
    if kernel not in _MEASURES:
        return pairwise_kernels(X, targets, kernel, filter_params=True, **options)

    def similarities(distances: HostArray) -> HostArray:
        if fitted is not None:  # so that a far row still has a link to its nearest
            distances = distances - distances.min(axis=1, keepdims=True)
        exponents = -float(options["gamma"]) * distances
        return exp(np.maximum(exponents, _LEAST_EXPONENT)) * (exponents > _LEAST_EXPONENT)

    table = np.empty(shape)
    with open_session(X, backend, memory_limit) as session, host_beside(session.backend) as host:
        engine = session.backend
        rows = engine.to_device(X)
        for span in spans(shape[1], _BLOCK_VALUES // max(X.shape)):
            some = engine.to_device(targets[span].toarray() if issparse(targets) else targets[span])
            found = engine.distances(rows, some, _MEASURES[kernel], np.float64)
            table[:, span] = engine.to_host(found)
        return host.map_arrays(similarities, table)
