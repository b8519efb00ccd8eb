"""On a real cluster of worker processes, the answer is the one-machine one."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.sparse import csr_array

import gpukm
from gpukm.data import cluster
from gpukm.data.local import LocalData
from gpukm.io import File, FilesOnCluster
from gpukm.io.options import ReadOptions
from tests.data import blobs, real, shards_of, sparse_rows, with_gaps
from tests.every_method import options_for
from tests.oracles import assert_same_bits
from tests.sketches import spots

X = blobs(3000, 12, 5, spread=4)
OPTIONS = {"random_state": 0, "max_iter": 8}

# Dask leaves the sockets of killed processes to the garbage collector.
pytestmark = [
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Sending large graph"),
]


@contextmanager
def started(workers):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit="3GB",
            silence_logs=60,
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def two_workers():
    with started(2) as client:
        yield client


@pytest.fixture
def client(two_workers):
    with Client(two_workers.scheduler.address) as current:
        yield current


@contextmanager
def own_cluster():
    """For a test that kills a worker, as Dask does not always replace it for the next test."""
    with started(2) as own, Client(own.scheduler.address) as current:
        yield current


def chunked(rows, size=700):
    return da.from_array(rows, (size, -1))


OTHER_FITS = [
    {"init": "k-means||", "sample_weight": np.arange(3000) % 3},
    {"init": np.vstack([X[:5], np.full(12, 99)])},
    {"metric": "cosine", "improve": True},
    {"method": "project", "dim": 5, "refine": 2},
    {"method": "project", "dim": 5, "projection": "pca"},
    {"method": "sparsify", "keep": 0.3},
    {"method": "balanced", "size_min": 450, "sample_weight": np.arange(3000) % 3},
]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "fekm", "sample_weight": np.arange(3000) % 3},
        *(pytest.param(options, marks=pytest.mark.slow) for options in OTHER_FITS),
    ],
    ids=lambda options: " ".join(map(str, options)),
)
def test_gives_the_one_machine_bits(client, options):
    expected, result = (gpukm.fit(rows, 6, **OPTIONS, **options) for rows in (X, chunked(X)))
    assert isinstance(result.labels, da.Array)
    assert result.labels.chunks == chunked(X).chunks[:1]
    assert_same_bits(result, expected)
    np.testing.assert_array_equal(result.predict(chunked(X, 999)), expected.predict(X))
    np.testing.assert_array_equal(result.transform(chunked(X, 999)), expected.transform(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"scale": "standard", "missing": "drop"}, {"scale": "robust", "missing": "median"}],
    ids=str,
)
def test_scale_and_missing_give_the_one_machine_bits(client, options):
    rows = with_gaps(X, share=0.01)
    rows[700:1400, 3] = np.nan  # a whole chunk
    options = {"init": X[:6], "max_iter": 2, "sample_weight": np.arange(3000) % 3, **options}
    expected, model = (gpukm.fit(each, 6, **options) for each in (rows, chunked(rows)))
    assert model.labels.chunks == chunked(rows).chunks[:1]
    assert_same_bits(model, expected)
    np.testing.assert_array_equal(model.transform(chunked(rows, 999)), expected.transform(rows))
    np.testing.assert_array_equal(model.exemplars(chunked(rows)), expected.exemplars(rows))
    assert model.profile(chunked(rows)).to_records() == expected.profile(rows).to_records()


@pytest.mark.slow
def test_a_report_is_the_one_machine_one(client, tmp_path):
    rows = with_gaps(X, share=0.01)
    for name, each in ("one", rows), ("many", chunked(rows)):
        model = gpukm.fit(each, 4, missing="drop", **OPTIONS)
        gpukm.write_report(model, each, tmp_path / f"{name}.html", describe=each)
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "many.html").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lloyd", "balanced"])
def test_places_give_the_one_machine_bits(client, method):
    rows = with_gaps(X[:1500, :2], share=0.01)
    options = {"method": method, "metric": "haversine-km", "missing": "drop", "random_state": 0}
    expected, model = (gpukm.fit(each, 4, max_iter=2, **options) for each in (rows, chunked(rows)))
    assert_same_bits(model, expected)
    np.testing.assert_array_equal(model.transform(chunked(rows, 999)), expected.transform(rows))
    with pytest.raises(ValueError, match="row 0 of chunk 1 of X has the latitude 91"):
        model.predict(chunked(np.repeat([[0.0, 0], [91, 0]], 700, axis=0)))


def customers():
    """The first chunks lack a category, and one has no value at all."""
    plans = np.array(["basic", "Gold", None, "BASIC ", "new"], object)[np.arange(3000) // 600]
    return pd.DataFrame({"id": "x", "a": X[:, 0], "plan": plans, "code": (X[:, 1] > 0) + 1})


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_categories_give_the_one_machine_bits(on_cluster, request, tmp_path):
    frame = customers()
    options = {"categorical": ["plan", "code"], "exclude": "id", "missing": "drop", **OPTIONS}
    expected, sources = gpukm.fit(frame, 3, **options), [dd.from_pandas(frame, 5)]
    if on_cluster:
        request.getfixturevalue("client")
        frame.to_parquet(path := tmp_path / "t.parquet")
        sources.append(FilesOnCluster([File(path, ReadOptions())]))
    for rows in sources:
        model = gpukm.fit(rows, 3, **options)
        assert model.categories == expected.categories
        assert_same_bits(model, expected)
    np.testing.assert_array_equal(model.predict(sources[0]), expected.labels)


def test_rows_are_dropped_without_a_cluster():
    rows = with_gaps(X, share=0.01)
    model = gpukm.fit(chunked(rows), 6, missing="drop", **OPTIONS)
    assert model.labels.chunks == chunked(rows).chunks[:1]
    assert_same_bits(model, gpukm.fit(rows, 6, missing="drop", **OPTIONS))


def test_nearest_centres_and_rows(client):
    model, rows = gpukm.fit(chunked(X), 6, **OPTIONS), chunked(X, 999)
    found = [*model.nearest(rows, 3), model.distance_to_center(rows, model.labels)]
    assert all(isinstance(each, da.Array) for each in found)
    expected = *model.nearest(X, 3), model.distance_to_center(X)
    np.testing.assert_equal(dask.compute(*found), expected)
    np.testing.assert_array_equal(model.exemplars(rows, 4), model.exemplars(X, 4))
    assert model.score(rows) == -model.inertia
    assert model.sizes.sum() == len(X)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_mnist_on_one_two_and_three_workers(workers):
    rows = real("mnist")
    expected = gpukm.fit(rows, 10, **OPTIONS)
    with started(workers) as own, Client(own.scheduler.address):
        for method in ("lloyd", "fekm"):
            result = gpukm.fit(chunked(rows, 9000), 10, method=method, **OPTIONS)
            assert_same_bits(result, expected)


def unknown_sizes():
    padded = chunked(np.vstack([np.full((700, 12), 999, X.dtype), X]))
    return padded[padded[:, 0] < 999]


SHAPES = {
    "tiles": lambda: da.from_array(X, (999, 5)),
    "one chunk": lambda: da.from_array(X, -1),
    "unknown sizes": unknown_sizes,
    "frame": lambda: dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=3),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("on_cluster", [False, True])
def test_any_chunking(shape, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    result = gpukm.fit(SHAPES[shape](), 6, **OPTIONS)
    assert isinstance(result.labels, da.Array)
    assert_same_bits(result, gpukm.fit(X, 6, **OPTIONS))


def test_sparse_chunks(client):
    dense = sparse_rows(900, 20, 3)
    result = gpukm.fit(chunked(dense, 400).map_blocks(csr_array), 3, **OPTIONS)
    assert_same_bits(result, gpukm.fit(csr_array(dense), 3, **OPTIONS))


def test_integers_that_float32_cannot_hold(client):
    rows = np.vstack([X[:700], X[700:] + np.float64(1.7e9)]).astype(np.int64)
    expected = gpukm.fit(rows.astype(np.float64), 6, **OPTIONS)
    assert_same_bits(gpukm.fit(chunked(rows), 6, **OPTIONS), expected)


def test_sparse_rows_that_cancel_and_weights_of_any_range(client):
    dense = np.column_stack([np.full(400, 1e8), np.eye(4)[np.arange(400) % 4]])
    options = {"init": dense[:4], "sample_weight": np.tile([1e-50, 1, 3, 1e50], 100)}
    rows = da.from_array(dense, (70, -1)).map_blocks(csr_array)
    result = gpukm.fit(rows, 4, **options)
    np.testing.assert_array_equal(result.centers, dense[:4])
    assert (np.asarray(result.labels).tolist(), result.inertia) == ([0, 1, 2, 3] * 100, 0)


def held_blocks():
    import gc

    every = (each for each in gc.get_objects() if type(each) is LocalData)
    return max((len(local.resident) for local in every if local.remote), default=0)


def test_a_worker_reads_its_small_files_together(client, tmp_path):
    files = FilesOnCluster([File(path, ReadOptions()) for path in shards_of(X, tmp_path, 40)])
    seen, options = [], OPTIONS | {"sample_weight": np.arange(3000) % 3, "max_iter": 1}
    result = gpukm.fit(files, 6, callback=lambda _: seen.append(client.run(held_blocks)), **options)
    assert_same_bits(result, gpukm.fit(X, 6, **options))
    assert list(seen[0].values()) == [1, 1]


def test_estimators_saved_models_and_choose_k(client, tmp_path):
    rows, expected = chunked(X), gpukm.KMeans(6, **OPTIONS).fit(X)
    model = gpukm.KMeans(6, **OPTIONS).fit(rows)
    model.result_.save(tmp_path / "model")
    np.testing.assert_array_equal(gpukm.load(tmp_path / "model").labels, expected.labels_)
    assert model.score(rows) == expected.score(X)
    choices = [gpukm.choose_k(each, [4, 5], improve=False, **OPTIONS) for each in (X, rows)]
    assert choices[0].silhouette == choices[1].silhouette


@pytest.mark.slow
def test_scores(client):
    labels, options = np.arange(3000) % 5 - 1, {"ignore_noise": True, "backend": "numpy"}
    for score, metric in [
        (gpukm.silhouette_samples, {}),
        (gpukm.silhouette_samples, {"metric": "cosine"}),
        (gpukm.davies_bouldin_score, {}),
    ]:
        found, expected = (score(each, labels, **metric, **options) for each in (chunked(X), X))
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("method", ["medians", "medoids", "minibatch"])
def test_other_methods_say_what_to_use(client, method):
    with pytest.raises(ValueError, match=r"cannot run on a Dask cluster; use 'lloyd' or"):
        gpukm.fit(chunked(X), 3, method=method)


@pytest.mark.parametrize("method", ["dbscan", "hdbscan"])
def test_a_density_model_labels_rows_on_a_cluster(client, method):
    with pytest.raises(ValueError, match="cannot run on a Dask cluster"):
        gpukm.fit(chunked(X), method=method)
    model = gpukm.fit(X[::2], **options_for(method, eps=4))
    for name in ["predict"] + ["predict_proba"] * (method == "hdbscan"):
        of_rows = getattr(model, name)
        np.testing.assert_array_equal(of_rows(chunked(X)).compute(), of_rows(X))


def held_rows():
    import gc

    every = (each for each in gc.get_objects() if type(each) is LocalData)
    return sum(local.shape[0] for local in every if local.remote)


def test_rows_stay_on_their_workers_and_are_freed(client):
    seen = []
    gpukm.fit(chunked(X, 750), 6, callback=lambda _: seen.append(client.run(held_rows)), **OPTIONS)
    assert list(seen[-1].values()) == [1500, 1500]
    deadline = time.monotonic() + 30
    while any(client.run(held_rows).values()):
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_fekm_exchanges_once_a_pass(client, monkeypatch):
    exchanges, reduce = [], cluster.OnWorkers.reduce
    monkeypatch.setattr(cluster.OnWorkers, "reduce", lambda *a: exchanges.append(1) or reduce(*a))
    rows = blobs(20_000, 4, 3)
    result = gpukm.fit(chunked(rows, 5000), 5, method="fekm", init=rows[:5], tol=0)
    assert len(exchanges) <= result.n_passes + 4 < result.n_iter / 2


@pytest.mark.slow
def test_a_slow_transfer_is_waited_for(client):
    class Slow:
        def __reduce__(self):
            time.sleep(2.5)
            return int, (7,)

    assert cluster.result_of(client, client.submit(Slow)) == 7


def test_a_failing_read_is_an_error(client):
    def unreadable():
        raise OSError("the disk has gone")

    broken = da.from_delayed(dask.delayed(unreadable)(), (10, 12), np.float32)
    with pytest.raises(OSError, match="the disk has gone"):
        gpukm.fit(da.concatenate([chunked(X), broken]), 3)
    with pytest.raises(ValueError, match="row 0 of chunk 5 of X has NaN"):
        gpukm.fit(da.concatenate([chunked(X), da.full((1, 12), np.nan)]), 3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lloyd", "fekm", "sparsify", "multilevel"])
def test_a_killed_worker_costs_only_time(method):
    def kill(step):
        if step.number == 2 - (method == "multilevel"):
            os.kill(min(client.run(os.getpid).values()), 9)

    options = options_for(method, keep=0.3) | OPTIONS
    with own_cluster() as client:
        result = gpukm.fit(chunked(X), 6, callback=kill, **options)
        assert_same_bits(result, gpukm.fit(X, 6, **options))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sparsify", "project"])
def test_an_automatic_sketch_survives_a_worker_killed_in_its_exact_iterations(method):
    rows, options = spots(4096), {"method": method, "random_state": 0, "tol": 1e-5}
    expected = gpukm.fit(rows, 12, **options)
    on_sketch = gpukm.fit(rows, 12, refine=0, **options).n_iter
    assert expected.n_iter > on_sketch + 1

    def kill(step):
        if step.number == on_sketch + 1:
            os.kill(min(client.run(os.getpid).values()), 9)

    with own_cluster() as client:
        result = gpukm.fit(chunked(rows), 12, callback=kill, **options)
        assert (result.keep, result.dim) == (expected.keep, expected.dim)
        assert_same_bits(result, expected)
        np.testing.assert_array_equal(result.sketch_labels, expected.sketch_labels)


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error_and_the_checkpoint_resumes(two_workers, tmp_path):
    options = OPTIONS | {"checkpoint": tmp_path / "checkpoint"}
    with (
        started(1) as doomed,
        Client(doomed.scheduler.address, timeout=5),
        pytest.raises(ConnectionError, match="scheduler"),
    ):
        gpukm.fit(
            chunked(X), 6, callback=lambda step: step.number == 3 and doomed.shutdown(), **options
        )
    steps = []
    with Client(two_workers.scheduler.address):
        resumed = gpukm.fit(chunked(X), 6, callback=steps.append, **options)
        assert_same_bits(resumed, gpukm.fit(X, 6, **OPTIONS))
    assert steps[0].number == 4


@pytest.mark.slow
def test_the_command_line_reads_shards_on_the_workers(two_workers, tmp_path):
    shards_of(X, tmp_path, 3)
    command = "fit part-*.npy -k 6 --seed 0 --max-iter 8 --labels labels.npy --json --scheduler"
    output = subprocess.check_output(
        [sys.executable, "-m", "gpukm", *command.split(), two_workers.scheduler.address],
        cwd=tmp_path,
    )
    expected = gpukm.fit(X, 6, **OPTIONS)
    assert json.loads(output)["inertia"] == expected.inertia
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), expected.labels)


def emulate(on, dask_worker):
    from tests.emulator import emulated

    if on:
        dask_worker.emulation = emulated()
        dask_worker.emulation.__enter__()
    else:
        dask_worker.emulation.__exit__(None, None, None)


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize("method", ["lloyd", "fekm", "sparsify"])
def test_the_cuda_backend_inside_workers(client, method):
    fit = partial(gpukm.fit, k=4, random_state=0, max_iter=4, **options_for(method, keep=0.3))
    client.run(emulate, True)
    try:
        result = fit(chunked(X[:300], 80), backend="cuda")
        assert result.backend == "cuda:0"
        assert_same_bits(result, fit(X[:300], backend="numpy"))
    finally:
        client.run(emulate, False)
