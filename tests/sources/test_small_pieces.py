"""Small files and blocks are worked on together, and give the same bits."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.backends.numpy import NumpyBackend
from gpukm.data import budget
from gpukm.sources.frames import FrameSource
from tests.data import blobs, shards_of, sparse_rows
from tests.oracles import assert_same_bits

X = blobs(6000, 40, 4, spread=4)
SPARSE = csr_array(sparse_rows(6000, 40, 4))
OPTIONS = {"init": X[:4], "max_iter": 2, "sample_weight": np.arange(6000) % 3, "backend": "numpy"}


@pytest.fixture
def block_sizes(monkeypatch):
    sizes, block = [], budget._block
    monkeypatch.setattr(budget, "_block", lambda *a: sizes.append(a[2].shape[0]) or block(*a))
    return sizes


SOURCES = {
    "files": lambda folder: shards_of(X, folder, 200),
    "arrays": lambda folder: np.split(X, 200),
    "function": lambda folder: lambda: iter(np.split(X, 200)),
    "sparse": lambda folder: [SPARSE[first : first + 30] for first in range(0, 6000, 30)],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_they_take_about_as_few_blocks_as_one_array(kind, tmp_path, block_sizes, monkeypatch):
    monkeypatch.setattr(NumpyBackend, "holds", lambda *_: False)  # so that the array streams too
    options = OPTIONS | {"memory_limit": 700_000}
    expected = gpukm.fit(SPARSE if kind == "sparse" else X, 4, **options)
    whole, block_sizes[:] = block_sizes.copy(), []
    result = gpukm.fit(SOURCES[kind](tmp_path), 4, **options)
    assert_same_bits(result, expected)
    assert 20 < len(block_sizes) <= 1.2 * len(whole)
    assert max(block_sizes) <= max(whole)


def test_parquet_shards_make_no_frame_each(tmp_path, monkeypatch):
    for index, rows in enumerate(np.split(X, 20)):
        pd.DataFrame(rows).add_prefix("c").to_parquet(tmp_path / f"{index}.parquet")
    frames, make = [], FrameSource.__init__
    monkeypatch.setattr(FrameSource, "__init__", lambda *a: frames.append(1) or make(*a))
    result = gpukm.fit(tmp_path / "*.parquet", 4, memory_limit=700_000, **OPTIONS)
    assert_same_bits(result, gpukm.fit(X, 4, **OPTIONS))
    assert len(frames) <= 1


def test_small_and_large_files_of_several_types(backend, tmp_path):
    rows = blobs(700, 8, 3, dtype=np.uint8)
    parts = np.split(rows, [3, 3, 9, 400, 410, 420, 690])
    for index, (part, dtype) in enumerate(zip(parts, ["u1", ">f4", "i8", "f2"] * 2, strict=True)):
        np.save(tmp_path / f"{index}.npy", part.astype(dtype))
    options = {"init": rows[:3], "max_iter": 1}
    result = gpukm.fit(tmp_path / "*.npy", 3, backend=backend, memory_limit=50_000, **options)
    assert_same_bits(result, gpukm.fit(rows, 3, backend="numpy", **options))
