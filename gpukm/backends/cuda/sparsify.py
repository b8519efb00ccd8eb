"""Random sparsification into CSR, on the device."""

from fractions import Fraction

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.cuda.reference import costs
from gpukm.backends.cuda.stats import total
from gpukm.backends.protocol import Block, Measure, Rows, center_dtype


def magnitudes(gpu: Gpu, rows: Rows) -> tuple[Fraction, int]:
    zero = cupy.zeros((1, rows.shape[1]), center_dtype(rows.dtype))
    values, stored = described(rows)["values"], cupy.zeros(1, np.uint64)
    module_for(gpu, "sparsify.cu", rows).run(
        "count_nonzero",
        gpu.threads_for(values.size),
        values=values,
        count=values.size,
        total=stored,
    )
    return total(gpu, costs(gpu, rows, zero, measure=Measure.MANHATTAN)), int(stored.get()[0])


def sparsify(gpu: Gpu, block: Block, key: int, floor: float, slope: float) -> Csr:
    module, shape = module_for(gpu, "sparsify.cu", block.rows), gpu.warps_for(len(block))
    common = {
        "rows": described(block.rows),
        "sampling": {"key": key, "first_row": block.start, "floor": floor, "slope": slope},
    }
    counts = cupy.zeros(len(block) + 1, np.int32)
    module.run("count_kept", shape, **common, counts=counts[1:])
    offsets = cupy.cumsum(counts, dtype=np.int32)
    kept = int(offsets[-1:].get()[0])
    values, columns = cupy.empty(kept, center_dtype(block.rows.dtype)), cupy.empty(kept, np.int32)
    module.run("fill_kept", shape, **common, offsets=offsets, values=values, columns=columns)
    return Csr(values, columns, offsets, block.rows.shape)
