"""Wherever the rows are, and however they are cut, the answer is the in-memory one."""

import os

import numpy as np
import pytest

import gpukm
from tests.data import blobs, shards_of, some_rows
from tests.oracles import assert_same_bits, missed_centers

X = blobs(6000, 40, 6, spread=4)
SMALL = 600_000  # bytes; X is 960,000
OPTIONS = {"random_state": 0, "max_iter": 6}


def saved(folder):
    np.save(folder / "X.npy", X)
    return folder / "X.npy"


def in_hdf5(folder):
    h5py = pytest.importorskip("h5py")
    return h5py.File(folder / "X.h5", "w", driver="core", backing_store=False).create_dataset(
        "X", data=X, chunks=(100, 7)
    )


def in_zarr(folder):
    return pytest.importorskip("zarr").create_array(folder / "X.zarr", data=X, chunks=(900, 40))


def reusing_a_buffer():
    buffer = np.empty((500, 40), np.float32)
    for part in np.split(X, 12):
        buffer[:] = part
        yield buffer


SOURCES = {
    "array": lambda folder: X,
    "path": saved,
    "string": lambda folder: str(saved(folder)),
    "shards": lambda folder: shards_of(X, folder, 5),
    "glob": lambda folder: shards_of(X, folder, 12) and folder / "part-*.npy",
    "memmap": lambda folder: np.load(saved(folder), mmap_mode="r"),
    "arrays": lambda folder: [X[:1], X[1:1], X[1:4000], X[4000:]],
    "h5py": in_hdf5,
    "zarr": in_zarr,
    "function": lambda folder: lambda: iter(np.array_split(X, 7)),
    "buffer": lambda folder: reusing_a_buffer,
}

pytestmark = pytest.mark.filterwarnings("ignore:the centres and the samples")


@pytest.mark.parametrize("memory_limit", [None, SMALL])
@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_in_memory_bits(kind, memory_limit, tmp_path):
    source, expected = SOURCES[kind](tmp_path), gpukm.fit(X, 6, **OPTIONS)
    result = gpukm.fit(source, 6, memory_limit=memory_limit, **OPTIONS)
    assert_same_bits(result, expected)
    np.testing.assert_array_equal(result.predict(source), expected.labels)
    np.testing.assert_array_equal(result.transform(source), expected.transform(X))


@pytest.mark.parametrize(
    "options",
    [
        {"init": "k-means||"},
        {"init": "random", "n_init": 2},
        {"metric": "cosine"},
        {"improve": True},
        {"method": "project", "dim": 8, "refine": 1},
        {"method": "project", "dim": 8, "projection": "pca"},
        {"method": "sparsify", "keep": 0.3},
        {"method": "sparsify", "dim": 20, "sampling": "uniform"},
        {"method": "minibatch", "batch_size": 100},
        {"method": "minibatch", "metric": "cosine"},
    ],
    ids=str,
)
def test_every_method_that_streams_gives_the_in_memory_bits(options, tmp_path):
    options = OPTIONS | options | {"sample_weight": np.arange(6000) % 4}
    streamed = gpukm.fit(shards_of(X, tmp_path, 3), 6, memory_limit=SMALL, **options)
    assert_same_bits(streamed, gpukm.fit(X, 6, **options))


def test_a_sketch_that_fits_is_made_in_one_pass():
    wide, reads = blobs(8000, 300, 5), []

    def blocks():
        reads.append(1)
        return iter(np.split(wide, 40))

    options = {"method": "project", "dim": 8, "init": some_rows(wide, 9), "memory_limit": "4MB"}
    result = gpukm.fit(blocks, 9, **options)
    assert result.n_iter > 5
    assert result.n_passes == len(reads) == 5  # shape, statistics, sketch, means, labels


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_seeding_sees_shards_that_are_sorted_by_cluster(init, tmp_path):
    true = np.random.default_rng(0).normal(0, 10, (12, 256))
    rows = true.repeat(2000, axis=0) + np.random.default_rng(1).normal(0, 0.1, (24_000, 256))
    options = {"init": init, "random_state": 0}
    whole = gpukm.fit(rows.astype(np.float32), 12, **options)
    assert missed_centers(whole.centers, true) == 0
    for count in (2, 7):
        paths = shards_of(rows.astype(np.float32), tmp_path, count)
        assert_same_bits(gpukm.fit(paths, 12, memory_limit="10MB", **options), whole)


@pytest.mark.emulator
@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_narrow_rows_travel_narrow_through_reused_pinned_buffers(emulator, dtype):
    rows = blobs(600, 160, 3, dtype=dtype)
    model = gpukm.fit(rows, 3, init=some_rows(rows, 3), backend="numpy")
    model.predict(rows[:5], backend="cuda")
    emulator.reset_counts()
    labels = model.predict(rows, backend="cuda", memory_limit=150_000)
    np.testing.assert_array_equal(labels, model.labels)
    assert emulator.launches["screen_tensor"] >= 4
    assert emulator.counts["pinned_allocations"] == 2
    assert rows.nbytes < emulator.counts["bytes_up"] < 1.5 * rows.nbytes


def test_a_truncated_shard_is_named(tmp_path):
    paths = shards_of(X, tmp_path, 3)
    os.truncate(paths[1], 1000)
    with pytest.raises(ValueError, match=r"part-1\.npy is cut short"):
        gpukm.fit(paths, 3)


def test_a_shard_of_another_width_is_named(tmp_path):
    paths = shards_of(X, tmp_path, 3)
    np.save(paths[2], X[:, :39])
    with pytest.raises(ValueError, match=r"part-2\.npy has 39 columns, but .*part-0\.npy has 40"):
        gpukm.fit(paths, 3)


def test_a_bad_value_is_placed_in_its_shard(tmp_path):
    bad = X.copy()
    bad[-1, 3] = np.inf
    with pytest.raises(ValueError, match=r"row 1999 of .*part-2\.npy has inf in column 3"):
        gpukm.fit(shards_of(bad, tmp_path, 3), 3, memory_limit=SMALL)


def test_missing_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file matches .*\*\.npy"):
        gpukm.fit(tmp_path / "*.npy", 3)
    with pytest.raises(FileNotFoundError, match=r"absent\.npy"):
        gpukm.fit(tmp_path / "absent.npy", 3)
    with pytest.raises(ValueError, match="is a folder"):
        gpukm.fit(tmp_path, 3)


def test_an_iterator_that_works_only_once_is_refused():
    once = iter(np.split(X, 3))
    with pytest.raises(TypeError, match="can be read only once"):
        gpukm.fit(once, 3)
    with pytest.raises(ValueError, match="must return a fresh iterator"):
        gpukm.fit(lambda: once, 3)


@pytest.mark.parametrize("value", [1.0, np.nan, 1e30])
@pytest.mark.parametrize("method", ["lloyd", "fekm"])
def test_rows_that_change_between_passes_are_refused(backend, method, value):
    rows = blobs(400, 10, 3, spread=5)

    def change(step):
        rows[300, 1] = value

    with pytest.raises(ValueError, match="X changed between passes"):
        gpukm.fit(
            lambda: iter(np.split(rows, 2)),
            3,
            method=method,
            init=rows[:3].copy(),
            memory_limit=20_000,
            callback=change,
            backend=backend,
        )


@pytest.mark.parametrize("method", ["medians", "medoids"])
def test_a_method_that_cannot_stream_says_what_it_needs(method, tmp_path):
    with pytest.raises(MemoryError, match=r"cannot stream: it needs [\d,]+ bytes.* 600,000"):
        gpukm.fit(saved(tmp_path), 3, method=method, memory_limit=SMALL)
