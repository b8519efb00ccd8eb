"""How many rows each cluster has."""

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans

_BATCH = 1 << 18  # labels; bincount makes a 64-bit copy of them


def cluster_sizes(labels: HostArray, k: int) -> HostArray:
    """The sizes of at least k clusters. Negative labels are not counted."""
    sizes = np.zeros(max(k, int(labels.max(initial=-1)) + 1), np.int64)
    for span in spans(len(labels), _BATCH):
        sizes += np.bincount(labels[span][labels[span] >= 0], minlength=len(sizes))
    return sizes
