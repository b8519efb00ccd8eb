"""Integers that float32 cannot hold are not rounded, wherever they are stored."""

import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import gpukm
from gpukm.sources.integers import significand_bits
from tests.every_method import CENTROID_METHODS
from tests.oracles import assert_same_bits

# The first rows are small, so that no look at the head can tell.
STAMPS = np.concatenate([[3, 5], 1_700_000_000 + np.r_[0:5, 40:45]])
X = np.column_stack([STAMPS, np.arange(12) % 2])
OPTIONS = {"init": X[[0, 2, -1]], "random_state": 0, "max_iter": 3}
LABELS = [0] * 2 + [1] * 5 + [2] * 5


def written(path, write):
    write(path)
    return path


def frame():
    return pd.DataFrame(X, columns=["time", "flag"])


def in_hdf5(folder):
    file = pytest.importorskip("h5py").File(folder / "X", "w", driver="core", backing_store=False)
    return file.create_dataset("X", data=X)


def in_idx(path):
    path.write_bytes(struct.pack(">HBB2I", 0, 0x0C, 2, *X.shape) + X.astype(">i4").tobytes())


SOURCES = {
    "int64": lambda _: X,
    "uint32": lambda _: X.astype(np.uint32),
    "big-endian": lambda _: X.astype(">i4"),
    "long double": lambda _: X.astype(np.longdouble),
    "lists": lambda _: X.tolist(),
    "blocks": lambda _: [X[:1].astype(np.uint8), X[1:2].astype(np.float32), X[2:]],
    "function": lambda _: lambda: iter(np.split(X, 6)),
    "pandas": lambda _: frame(),
    "nullable": lambda _: frame().astype("Int64"),
    "mixed": lambda _: frame().astype({"time": np.int32, "flag": bool}),
    "polars": lambda _: pytest.importorskip("polars").DataFrame(X),
    "128 bits": lambda _: SOURCES["polars"](_).cast(pytest.importorskip("polars").Int128),
    "vectors": lambda _: pytest.importorskip("polars").DataFrame({"vector": X}),
    "parquet": lambda to: written(
        to / "X.parquet", lambda p: frame().to_parquet(p, row_group_size=2)
    ),
    "npy": lambda to: written(to / "X.npy", lambda p: np.save(p, X)),
    "fortran": lambda to: written(to / "X.npy", lambda p: np.save(p, np.asfortranarray(X))),
    "npz": lambda to: written(to / "X.npz", lambda p: np.savez_compressed(p, X)),
    "idx": lambda to: written(to / "X.idx", in_idx),
    "memmap": lambda to: np.load(SOURCES["npy"](to), mmap_mode="r"),
    "h5py": in_hdf5,
    "dask": lambda _: pytest.importorskip("dask.array").from_array(X, (2, -1)),
    "dask frame": lambda _: pytest.importorskip("dask.dataframe").from_pandas(frame(), 3),
    "csr": lambda _: sparse.csr_array(X),
    "csc": lambda _: sparse.csc_array(X),
    "sparse npz": lambda to: written(
        to / "X.npz", lambda p: sparse.save_npz(p, sparse.coo_array(X))
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_float64_result(kind, tmp_path):
    source, expected = SOURCES[kind](tmp_path), gpukm.fit(X.astype(np.float64), 3, **OPTIONS)
    result = gpukm.fit(source, 3, **OPTIONS)
    assert_same_bits(result, expected)
    assert np.asarray(result.labels).tolist() == LABELS
    np.testing.assert_array_equal(result.transform(source)[2:, 1:], expected.transform(X)[2:, 1:])


@pytest.mark.parametrize("method", CENTROID_METHODS)
def test_every_method(backend, method):
    own = {"minibatch": {"batch_size": 12}, "sparsify": {"keep": 1, "sampling": "uniform"}}
    own["balanced"] = {"size_min": 2}
    options = OPTIONS | own.get(method, {}) | {"method": method}
    result = gpukm.fit(frame(), 3, backend=backend, **options)
    assert_same_bits(result, gpukm.fit(X.astype(np.float64), 3, backend="numpy", **options))
    assert result.labels.tolist() == LABELS


def test_new_rows_are_not_rounded_to_a_float32_model(backend):
    centers = np.array([[2**30], [2**30 + 128]], np.float32)
    model = gpukm.fit(centers, 2, init=centers, backend=backend)
    rows = 2**30 + np.array([[63], [65]])
    assert model.transform(rows).tolist() == [[63, 65], [65, 63]]
    assert model.predict(pd.DataFrame(rows)).tolist() == [0, 1]


def test_on_a_gpu(cuda):
    import cupy

    result = gpukm.fit(cupy.asarray(X), 3, **OPTIONS)
    assert (result.centers.dtype, result.labels.get().tolist()) == (np.float64, LABELS)
    assert gpukm.fit(cupy.asarray(X % 1000), 3).centers.dtype == np.float32


@pytest.mark.parametrize("values", [[-(2**24), 2**24], [2**40, 3 * 2**50], [-(2**63), 0]])
def test_integers_that_float32_holds_stay_float32(values):
    rows = np.array(values).reshape(-1, 1)
    assert_same_bits(gpukm.fit(rows, 2, init=rows), gpukm.fit(rows.astype("f4"), 2, init=rows))


@pytest.mark.parametrize("other", [1, 0.5])
def test_what_even_float64_rounds_is_said(other):
    rows = pd.DataFrame({"nanoseconds": 1_700_000_000 * 10**9 + np.array([1, 10**9]), "x": other})
    with pytest.warns(RuntimeWarning, match="even float64 cannot hold") as caught:
        assert gpukm.fit(rows, 2).centers.dtype == np.float64
    assert caught[0].filename == __file__


@given(st.sampled_from([23, 24, 25, 52, 53, 54, 63]), st.integers(0, 40), st.data())
def test_the_significand_is_the_shortest_that_holds_the_value(length, shift, data):
    value = data.draw(st.integers(2 ** (length - 1), 2**length - 1)) << min(shift, 64 - length)
    expected = 24 if int(np.float32(value)) == value else 53 if int(float(value)) == value else 64
    assert significand_bits([np.array([0, value], np.uint64)]) == expected
    if value <= 2**63:
        assert significand_bits([np.array([7]), np.array([1, -value])]) == expected
