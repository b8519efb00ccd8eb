"""A fit stays inside its memory limit, or warns and names a limit that it does stay inside."""

import re
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array, save_npz

import gpukm
from gpukm.io import File
from gpukm.io.options import ReadOptions
from tests.data import blobs
from tests.oracles import assert_same_bits, within

LABEL_BYTES = 8  # for each row, outside the limit


def named_limit(warning):
    return int(re.search(r"a limit of ([\d,]+)", str(warning.value))[1].replace(",", ""))


def many_centers():
    return blobs(1500, 1000, 20, spread=3), 200, None


def many_weighted_float64_centers():
    return blobs(1500, 1000, 20, spread=3) / np.float64(3), 200, np.linspace(0.1, 1, 1500)


def large_sample():
    return blobs(6000, 784, 10), 40, None


def wide_sparse():
    random = np.random.default_rng(0)
    places = np.arange(40_000) // 20, random.integers(0, 20_000, 40_000)
    return csr_array((random.random(40_000, np.float32), places), (2000, 20_000)), 10, None


FITS = [
    {},
    {"metric": "cosine"},
    {"improve": True},
    {"method": "fekm"},
    {"method": "fekm", "sample_size": 4000},
    {"method": "minibatch"},
    {"method": "minibatch", "batch_size": 6000},
    {"method": "project", "dim": 400, "refine": 1},
    {"method": "project", "dim": 8, "projection": "pca"},
    {"method": "sparsify", "keep": 0.3},
    {"method": "sparsify", "dim": 100},
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [
        pytest.param(make, options, id=f"{make.__name__}-{options}")
        for make in (many_centers, many_weighted_float64_centers, large_sample, wide_sparse)
        for options in FITS
        if make is not wide_sparse or options.get("method") != "fekm"
    ],
)
def test_the_limit_that_the_warning_names_is_kept(make, options):
    X, k, weights = make()
    init = X[:k].toarray() if make is wide_sparse else X[:k]
    options = options | {"max_iter": 3, "random_state": 0, "backend": "numpy"}
    gpukm.fit(X[:20], 2, **options)  # imports take memory too
    options |= {"init": init, "sample_weight": weights}
    with pytest.raises(RuntimeWarning, match="may pass the memory limit") as warning:
        gpukm.fit(X, k, memory_limit=1000, **options)
    limit = named_limit(warning)
    with within(limit + LABEL_BYTES * X.shape[0]):
        gpukm.fit(X, k, memory_limit=limit, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "sparsify", "keep": 0.13},
        {"method": "sparsify", "keep": 0.13, "refine": 2},
        {"method": "project", "dim": 60, "refine": 2},
        {"method": "fekm"},
        {"method": "fekm", "metric": "cosine"},
    ],
    ids=str,
)
def test_limits_about_which_the_rows_and_their_copies_just_fit(options):
    X = blobs(300_000, 256, 8)
    options = options | {"init": X[:8], "max_iter": 3, "random_state": 0, "backend": "numpy"}
    for limit in (150e6, 158e6, 165e6, 180e6, 220e6, 260e6, 490e6, 520e6):
        with within(limit + LABEL_BYTES * len(X)):
            gpukm.fit(X, 8, memory_limit=limit, **options)


@cache
def counts():
    """4.8 MB as CSR with 32-bit indices. A few rows and columns are far fuller than the rest."""
    rows = random_array((10_000, 300), density=0.2, rng=0, dtype=np.float32).toarray()
    rows[:200], rows[:, 7], rows[:, 8], rows[-50:] = rows[:200] + 1, 1, 0, 0
    return csr_array(np.ceil(rows * 9))


def with_wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(int), matrix.indptr.astype(int)
    return matrix


def sparse_options():
    return {"init": counts()[:3].toarray(), "max_iter": 1, "backend": "numpy"}


NO_COPY = {
    "csc": lambda: counts().tocsc(),
    "csc of int64": lambda: with_wide_indices(counts().tocsc().astype(np.int64)),
    "list of csr": lambda: [
        with_wide_indices(counts()[i : i + 2500]) for i in range(0, 10**4, 2500)
    ],
}


@pytest.mark.parametrize("limit", [2e6, 9e6, 21e6])
@pytest.mark.parametrize("kind", NO_COPY)
def test_sparse_rows_that_are_not_one_csr_matrix_stay_inside_the_limit(kind, limit):
    X, expected = NO_COPY[kind](), gpukm.fit(counts(), 3, **sparse_options())
    with within(limit + LABEL_BYTES * 10_000):
        result = gpukm.fit(X, 3, memory_limit=limit, **sparse_options())
        labels = result.predict(X)
    assert_same_bits(result, expected)
    np.testing.assert_array_equal(labels, expected.labels)


def test_an_estimator_does_not_copy_csc_either():
    X, model = counts().tocsc(), gpukm.KMeans(3, memory_limit=2e6, **sparse_options())
    expected = model.fit(counts()).labels_
    with within(2e6 + 2 * LABEL_BYTES * 10_000):
        labels = model.fit(X).predict(X)
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("kind", ["coo", "bsr", "lil", "npz"])
def test_a_format_that_must_be_copied_warns_and_keeps_the_limit_that_it_names(kind, tmp_path):
    X = tmp_path / "X.npz" if kind == "npz" else counts().asformat(kind)
    save_npz(tmp_path / "X.npz", counts(), compressed=False)
    model = gpukm.fit(counts(), 3, **sparse_options())
    with pytest.raises(RuntimeWarning, match="may pass the memory limit"):
        model.predict(X, memory_limit="3MB")
    with pytest.raises(RuntimeWarning, match="may pass the memory limit") as warning:
        gpukm.fit(X, 3, memory_limit="3MB", **sparse_options())
    with within(named_limit(warning) + LABEL_BYTES * 10_000):
        gpukm.fit(X, 3, memory_limit=named_limit(warning), **sparse_options())


@pytest.mark.parametrize("group_rows", [4000, None])
def test_what_pyarrow_holds_does_not_grow_with_the_file(tmp_path, group_rows):
    import pyarrow
    from pyarrow import parquet

    X, held = blobs(400_000, 8, 3, dtype=np.float64), []
    table = pyarrow.table(dict(zip("abcdefgh", X.T, strict=True)))
    layout = {"row_group_size": group_rows, "data_page_size": 1 << 16, "use_dictionary": False}
    parquet.write_table(table, tmp_path / "X.parquet", **layout)
    before = pyarrow.total_allocated_bytes()
    for _ in File(tmp_path / "X.parquet", ReadOptions()).open().pieces(5000):
        held.append(pyarrow.total_allocated_bytes() - before)
    assert max(held) < X.nbytes / 8


def test_columns_that_are_left_out_are_not_held(tmp_path):
    np.save(tmp_path / "X.npy", np.ones((20_000, 200), np.float32))
    chosen = File(tmp_path / "X.npy", ReadOptions(columns=("1-2",)))
    with within(4e6):
        gpukm.fit(chosen, 1, init=[[0, 0]], memory_limit=4e6, backend="numpy")
