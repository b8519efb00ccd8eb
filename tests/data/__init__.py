"""Data for every test: made up from a seed, or real where GPUKM_DATA names its folder.

The modules beside this one test gpukm.data.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest


def real_file(name):
    if not os.environ.get("GPUKM_DATA"):
        pytest.skip("GPUKM_DATA does not name the folder of real data")
    path = Path(os.environ["GPUKM_DATA"]) / name
    if not path.exists():
        # Outside CI the folder may have only some of the files, as gpu-kit/ does.
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"GPUKM_DATA has no {name}")
    return path


@cache
def real(name, member="X"):
    with np.load(real_file(f"{name}.npz")) as archive:
        array = archive[member]
    array.flags.writeable = False
    return array


@cache
def mnist():
    X = (real("mnist") / 255).astype(np.float32)
    X.flags.writeable = False
    return X


def blobs(n, d, k, *, seed=0, spread=1.0, dtype=np.float32):
    random = np.random.default_rng(seed)
    X = random.normal(0, 3, (k, d))[random.integers(0, k, n)] + random.normal(0, spread, (n, d))
    if dtype == np.uint8:
        return np.clip(X * 12 + 128, 0, 255).astype(dtype)
    return X.astype(dtype)


def some_rows(X, k, seed=0):
    rows = X[np.random.default_rng(seed).choice(X.shape[0], k, replace=False)]
    return rows if rows.dtype == np.float64 else rows.astype(np.float32)


def near_ties(n, d, k, *, seed=0, dtype=np.float32):
    """Rows within a few roundings of halfway between two of the centres, and those centres."""
    random = np.random.default_rng(seed)
    centers = random.normal(size=(k, d)).astype(dtype)
    first = random.integers(0, k, n)
    second = (first + random.integers(1, k, n)) % k
    lean = 0.5 + random.integers(-4, 5, (n, 1)) * np.finfo(dtype).eps
    return (lean * centers[first] + (1 - lean) * centers[second]).astype(dtype), centers


def shards_of(X, folder, count):
    """Saves X as so many .npy files, and returns their paths."""
    paths = [folder / f"part-{index}.npy" for index in range(count)]
    for path, part in zip(paths, np.array_split(X, count), strict=True):
        np.save(path, part)
    return paths


def sparse_rows(n, d, k, *, seed=0, dtype=np.float32):
    """Dense, with most entries zero and the first row empty."""
    X = blobs(n, d, k, seed=seed, dtype=dtype)
    X[np.abs(X) < 3] = X[0] = 0
    return X


def with_gaps(X, share=0.04, seed=0):
    """A copy with NaN in about this share of its cells."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def in_mixed_units(n, k, *, dtype=np.float64):
    """Blobs in five columns, of which the third is by far the widest."""
    X = blobs(n, 5, k, dtype=np.float64)
    return (X * [1, 0.01, 5000, 3, 0.5] + [0, 1, 1e5, -40, 0]).astype(dtype)
