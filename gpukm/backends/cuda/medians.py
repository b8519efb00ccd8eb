"""The weighted median of each column of each cluster, by radix selection."""

import cupy
import numpy as np

from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div
from gpukm.backends.cuda.launch.loader import LaunchConfig
from gpukm.backends.cuda.launch.rows import described, module_for
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.fixed_point import weight_limbs
from gpukm.backends.protocol import Array, HostArray, center_dtype

_MOST_THREADS = 1024
_ROWS_PER_THREAD = 32


def medians(
    gpu: Gpu, rows: Array, members: HostArray, offsets: HostArray, weights: HostArray | None
) -> Array:
    limbs = None if weights is None else weight_limbs(weights)
    runs, d = len(offsets) - 1, rows.shape[1]
    result = cupy.empty((runs, d), center_dtype(rows.dtype))
    strip = min(WARP, 1 << (d - 1).bit_length())
    warps = ceil_div(strip * int(np.diff(offsets).max()), WARP * _ROWS_PER_THREAD)
    module_for(gpu, "medians.cu", rows).run(
        "select_medians",
        LaunchConfig(runs * ceil_div(d, strip), min(WARP * warps, _MOST_THREADS)),
        rows=described(rows),
        members=to_device(gpu, members, np.int32),
        offsets=to_device(gpu, offsets, np.int32),
        weights={
            "limbs": None if limbs is None else to_device(gpu, limbs),
            "count": 1 if limbs is None else len(limbs),
            "members": len(members),
        },
        strip=strip,
        medians=result,
    )
    return result
