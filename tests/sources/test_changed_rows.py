"""Rows that change during a fit end it with an error, whether they were loaded or streamed."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gpukm
from tests.data import blobs, sparse_rows
from tests.every_method import CENTROID_METHODS
from tests.oracles import assert_same_bits

X = blobs(1200, 10, 3, spread=5)
OPTIONS = {"init": X[:3], "tol": 0, "max_iter": 4, "random_state": 0, "backend": "numpy"}
LIMITS = pytest.mark.parametrize("memory_limit", [None, 60_000], ids=["loaded", "streamed"])

pytestmark = pytest.mark.filterwarnings("ignore:the centres and the samples")


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "X.npy", X)
    return tmp_path / "X.npy"


def editing(path):
    """A callback that writes through a map of its own, as another process would."""

    def edit(step):
        np.load(path, mmap_mode="r+")[700, 3] = 99

    return edit


@pytest.mark.parametrize("method", CENTROID_METHODS)
def test_a_memory_map_that_fits(path, method):
    rows = np.load(path, mmap_mode="r")
    with pytest.raises(ValueError, match="X changed between passes"):
        gpukm.fit(rows, 3, method=method, callback=editing(path), **OPTIONS)


@LIMITS
@pytest.mark.parametrize(
    "view", [np.asarray, lambda rows: rows[600:800], lambda rows: [rows[:5], rows[5:]]]
)
def test_any_view_of_a_memory_map(backend, path, view, memory_limit):
    options = OPTIONS | {"backend": backend, "memory_limit": memory_limit, "max_iter": 1}
    with pytest.raises(ValueError, match="changed between passes"):
        gpukm.fit(view(np.load(path, mmap_mode="r")), 3, callback=editing(path), **options)


@LIMITS
def test_an_edit_does_not_reach_the_checkpoint(path, tmp_path, memory_limit):
    options = OPTIONS | {"checkpoint": tmp_path / "checkpoint", "memory_limit": memory_limit}
    with pytest.raises(ValueError, match="changed between passes"):
        gpukm.fit(np.load(path, mmap_mode="r"), 3, callback=editing(path), **options)
    assert_same_bits(gpukm.fit(X, 3, **options), gpukm.fit(X, 3, **OPTIONS))


@LIMITS
@pytest.mark.skipif(sys.platform == "win32", reason="Windows shortens no file that is mapped")
def test_a_memory_map_whose_file_is_cut_short(path, memory_limit):
    rows, options = np.load(path, mmap_mode="r"), OPTIONS | {"memory_limit": memory_limit}
    with pytest.raises(ValueError, match="X changed between passes"):
        gpukm.fit(rows, 3, callback=lambda _: os.truncate(path, 200), **options)


WRITERS = {
    "X.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "X.npz": lambda path: np.savez(path, X),
    "X.parquet": lambda path: pd.DataFrame(X).add_prefix("c").to_parquet(path),
    "X.csv": lambda path: np.savetxt(path, X, delimiter=","),
}


@LIMITS
@pytest.mark.parametrize("spoil", [lambda path: os.truncate(path, 200), os.remove])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_or_removed(tmp_path, name, spoil, memory_limit):
    path, options = tmp_path / name, OPTIONS | {"memory_limit": memory_limit}
    WRITERS[name](path)
    with pytest.raises(ValueError, match=f"{name} changed between passes"):
        gpukm.fit(path, 3, callback=lambda step: step.number == 1 and spoil(path), **options)


def test_fortran_order_with_more_axes_streams_to_the_arrays_bits(tmp_path):
    np.save(tmp_path / "X.npy", np.asfortranarray(X.reshape(-1, 2, 5).astype(">f4")))
    result = gpukm.fit(tmp_path / "X.npy", 3, memory_limit=60_000, **OPTIONS)
    assert_same_bits(result, gpukm.fit(X, 3, **OPTIONS))


def other_columns(rows):
    return csr_array((rows.data, rows.indices + 1, rows.indptr), rows.shape)


def other_rows(rows):
    """The first row is empty, so the same values fit each into the row above."""
    return csr_array((rows.data, rows.indices, np.append(rows.indptr[1:], [rows.nnz])), rows.shape)


@pytest.mark.parametrize("change", [other_columns, other_rows, csr_array.toarray])
def test_sparse_blocks_with_the_same_values_in_other_places(change):
    blocks = [csr_array(sparse_rows(1200, 10, 3) * (np.arange(10) < 9))]

    def swap(step):
        if step.number == 1:
            blocks[0] = change(blocks[0])

    with pytest.raises(ValueError, match="X changed between passes"):
        gpukm.fit(lambda: iter(blocks), 3, memory_limit=60_000, callback=swap, **OPTIONS)


def test_the_same_sparse_rows_in_other_blocks_are_no_change():
    rows, cuts = csr_array(sparse_rows(1200, 10, 3)), iter(range(100, 1200, 70))

    def blocks():
        cut = next(cuts)
        return iter([rows[:cut], rows[cut:]])

    result = gpukm.fit(blocks, 3, memory_limit=60_000, **OPTIONS)
    assert_same_bits(result, gpukm.fit(rows, 3, **OPTIONS))
