"""Merges the launches of several fits, so that each kernel is launched once for all of them.

The merged grid has a second dimension. The blocks with `blockIdx.y` = i read their arguments from
row i of a table.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import cupy
import numpy as np

from gpukm.backends.cuda.launch.loader import KernelLaunch, Launch


def merged(sequences: Sequence[Sequence[KernelLaunch]]) -> list[Launch]:
    """Launches equivalent to running all these independent sequences, each in its own order."""
    launches: list[Launch] = []
    for step in zip_longest(*sequences):
        alike: dict[Any, list[KernelLaunch]] = defaultdict(list)
        for each in filter(None, step):
            config = each.config._replace(blocks=0) if each.config.more_will_do else each.config
            alike[each.module, each.kernel, config].append(each)
        for group in alike.values():
            # A kernel with wgmma has no registers to spare for arguments from a table.
            alone = len(group) == 1 or group[0].module.variant.uses_wgmma
            launches += group if alone else [_as_one(group)]
    return launches


def _as_one(group: list[KernelLaunch]) -> Launch:
    first = max(group, key=lambda each: each.config.blocks)
    function = first.module.batched.function(first.kernel, first.config)
    table = cupy.array(np.frombuffer(b"".join(each.packed for each in group), np.uint8))
    grid, (_, threads, shared, _) = (first.config.blocks, len(group)), first.config
    return lambda: function(grid, (threads,), (table,), shared_mem=shared)
