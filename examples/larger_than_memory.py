"""Lloyd and FEKM on shards six times the memory limit.   python examples/larger_than_memory.py"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import gpukm

random = np.random.default_rng(0)
middles = random.normal(0, 2, (6, 64)).astype(np.float32)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for index in range(12):
        noise = random.standard_normal((100_000, 64), np.float32)
        np.save(folder / f"part-{index}.npy", middles[random.integers(0, 6, len(noise))] + noise)

    options: Any = {"memory_limit": "50MB", "init": middles[:4].repeat(2, axis=0) + noise[:8]}
    lloyd, fekm = (
        gpukm.fit(folder / "*.npy", 8, method=method, checkpoint=folder / method, **options)
        for method in ("lloyd", "fekm")
    )

for result in (lloyd, fekm):
    print(f"{result.method}: {result.n_iter} iterations, {result.n_passes} passes over the files")
print("the same bits:", lloyd.centers.tobytes() == fekm.centers.tobytes())
