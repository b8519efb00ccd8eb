"""Frames as users have them, and things that are not quite arrays."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.sparse import csr_array
from sklearn.utils import Bunch

import gpukm
from tests.data import blobs
from tests.oracles import assert_same_bits

X = blobs(150, 3, 3)
WIDE = X.astype(np.float64)


def fit(rows, **options):
    return gpukm.fit(rows, 3, random_state=0, **options)


def frame_of(*cells):
    return pd.DataFrame({f"c{i}": pd.Series(each, dtype=object) for i, each in enumerate(cells)})


INTEGER_FIRST = np.vstack([[1, 2, 3], WIDE])
HALVES = X.astype(np.float16)


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        pytest.param(frame_of(list(X)), X, id="arrays"),
        pytest.param(frame_of(X.tolist()), WIDE, id="lists"),
        pytest.param(frame_of(map(tuple, WIDE)), WIDE, id="tuples"),
        pytest.param(frame_of([[1, 2, 3], *WIDE.tolist()]), INTEGER_FIRST, id="integers first"),
        pytest.param(frame_of([np.arange(1, 4), *WIDE]), INTEGER_FIRST, id="two types"),
        pytest.param(frame_of(list(X[:, :2])).assign(z=X[:, 2]), X, id="beside a column"),
        pytest.param(pd.DataFrame({0: list(X)}), X, id="unnamed"),
        pytest.param(pd.Series(list(X), np.arange(150)[::-1]), X, id="a series"),
        pytest.param(pd.Series(list(X)).to_numpy(), X, id="its values"),
        pytest.param(pa.chunked_array([list(X)]), X, id="Arrow's column"),
        pytest.param(pd.DataFrame(WIDE, dtype=object), WIDE, id="objects"),
        pytest.param(pd.DataFrame(WIDE).map(Decimal), WIDE, id="decimals"),
        pytest.param(pd.DataFrame(HALVES), HALVES, id="float16"),
        pytest.param(pa.table(dict(zip("abc", HALVES.T, strict=True))), HALVES, id="Arrow's"),
        pytest.param(pa.table({"v": list(HALVES)}), HALVES, id="lists of float16"),
    ],
)
def test_numbers_are_read_however_a_frame_holds_them(given, rows):
    model = fit(given)
    assert_same_bits(model, fit(rows))
    np.testing.assert_array_equal(model.predict(given, memory_limit="20kB"), model.labels)
    estimator = gpukm.KMeans(3, init=rows[:3]).fit(given)
    np.testing.assert_array_equal(estimator.predict(given), fit(rows, init=rows[:3]).labels)


@pytest.mark.parametrize("null", [None, np.nan, pd.NA, [1.0, None, 2.0]])
def test_a_null_among_lists_is_a_missing_value(null):
    model = fit(frame_of([null, *X.tolist()]), missing="drop")
    assert model.labels.tolist() == [-1, *fit(WIDE).labels]
    assert model.columns == ("c0[0]", "c0[1]", "c0[2]")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([1.0, 2.0], "lists in column 'c0' of X differ in length"),
        *((cell, "column 'c0' of X holds .* not numbers") for cell in (["1"] * 3, "abc", 1.5, X)),
    ],
)
def test_one_odd_cell_is_refused(last, message):
    with pytest.raises(ValueError, match=message):
        fit(frame_of([*X.tolist(), last]))


def test_a_series_of_lists_is_rows_and_not_condensed_distances():
    np.testing.assert_array_equal(gpukm.linkage(pd.Series(list(X[:10]))), gpukm.linkage(X[:10]))


def test_every_column_that_is_not_numbers_is_named():
    frame = pd.DataFrame({"name": "x", "a": X[:, 0], "day": pd.Timestamp(0), "town": "y"})
    with pytest.raises(
        ValueError, match=r"3 columns of X are not numbers: \['name', 'day', 'town'"
    ):
        fit(frame)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5, 900, 7] * 50),
        pd.Index([5, 900, 7] * 50, name="id"),
        pd.MultiIndex.from_product([["x", "y", "z"], range(50)], names=["kind", None]),
    ],
    ids=["unnamed", "named", "two levels"],
)
def test_a_stored_index_is_left_out_as_it_is_from_the_file(index, tmp_path):
    pd.DataFrame(X, index, list("abc")).to_parquet(path := tmp_path / "t.parquet")
    tables = [parquet.read_table(path), [parquet.read_table(path)], path]
    if index.names == [None]:
        tables.append(pytest.importorskip("polars").read_parquet(path))
    for table in tables:
        assert_same_bits(model := fit(table), fit(X))
        assert model.columns == ("a", "b", "c")
        np.testing.assert_array_equal(fit(X).predict(table), model.labels)
    estimator = gpukm.KMeans(3, random_state=0).fit(tables[0])
    np.testing.assert_array_equal(estimator.predict(tables[0]), fit(X).labels)


def test_row_numbers_from_a_csv_file_are_asked_about_as_in_the_file(tmp_path):
    pd.DataFrame(X, columns=list("abc")).to_csv(path := tmp_path / "t.csv")
    for call in fit, gpukm.KMeans(3).fit:
        with pytest.raises(ValueError, match=r"'Unnamed: 0' of X .* index_col=0"):
            call(pd.read_csv(path))
    model = fit(pd.read_csv(path, index_col=0))
    np.testing.assert_array_equal(model.predict(pd.read_csv(path)), model.labels)


class Nesting:
    """Every item is another of its kind, so NumPy would look for numbers without end."""

    shape, items = X.shape, 0

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        Nesting.items += 1
        assert Nesting.items < 500
        return type(self)()


class AnnData(Nesting):
    obsm = None


@pytest.mark.parametrize(
    ("thing", "advice"),
    [
        (AnnData(), r"pass its \.X"),
        ([AnnData(), AnnData()], r"pass its \.X"),
        (Nesting(), "pass the array that it holds"),
        (Bunch(data=X, target=X[:, 0]), r"one of its arrays, which include \['data', 'target'\]"),
    ],
)
def test_a_container_is_refused_at_once_with_what_to_pass(thing, advice):
    calls = fit, fit(X).predict, gpukm.KMeans(3).fit, gpukm.linkage, lambda it: fit(X, init=it)
    for call in *calls, lambda it: gpukm.KMedoids(3, init=it).fit(X):
        with pytest.raises(TypeError, match=advice):
            call(thing)


def test_a_lazy_frame_is_refused_with_what_to_pass():
    with pytest.raises(TypeError, match=r"\.collect\(\)"):
        fit(pytest.importorskip("polars").LazyFrame({"a": X[:, 0]}))


def test_sparse_rows_on_disk_are_read_in_slices():
    matrix = csr_array(np.tile(X, (10, 1)))

    class OnDisk:
        format, shape, dtype = "csr", matrix.shape, matrix.dtype
        __getitem__ = staticmethod(matrix.__getitem__)

    assert_same_bits(fit(OnDisk()), fit(matrix))


@pytest.mark.parametrize("gaps", [[0, 1, 100, 101], [0, 1, 5000, 5001]])
@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.filterwarnings("ignore:X has integers past")
def test_integers_whose_differences_float64_would_lose_are_refused(gaps, scale):
    frame = pd.DataFrame({"x": 0.5, "id": 2**60 + np.array(gaps)})
    with pytest.raises(ValueError, match=r"column 'id' of X .* steps of 256: subtract an offset"):
        gpukm.fit(frame, 2, scale=scale)
