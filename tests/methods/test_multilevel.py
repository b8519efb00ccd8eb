"""Multilevel k-means."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.sparse import csr_array

import gpukm
from gpukm.backends import host_backend
from gpukm.backends.protocol import Block
from gpukm.cli import main
from gpukm.methods.centroid import groups, means
from gpukm.methods.multilevel import exchange, labels, start
from tests.data import blobs, real_file, shards_of, sparse_rows
from tests.oracles import assert_same_bits

K = 400


@pytest.fixture(autouse=True)
def small_levels(monkeypatch):
    """So that a small k has three levels, and its sums several batches."""
    monkeypatch.setattr(start, "CENTERS_A_GROUP", 8)
    monkeypatch.setattr(start, "_SAMPLE_VALUES", 0)
    monkeypatch.setattr(groups, "_MOST_AT_TOP", 40)
    monkeypatch.setattr(groups, "_FAN_OUT", 4)
    monkeypatch.setattr(means, "_LEAST_BATCH_BYTES", 1 << 15)
    monkeypatch.setattr(labels, "_SMALL_SUMS", 0)


def fit(X, k=K, **options):
    return gpukm.fit(X, k, **{"method": "multilevel", "random_state": 0, "probes": 3} | options)


@cache
def rows(dtype=np.float32):
    return blobs(4000, 28, 30, dtype=dtype)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_ends_with_exact_labels_and_about_the_exact_cost(metric):
    model = fit(rows(), metric=metric)
    np.testing.assert_array_equal(model.labels, model.predict(rows()))
    assert model.exact_labels
    assert model.inertia == -model.score(rows())
    assert model.sizes.min() > 0
    exact = gpukm.fit(rows(), K, metric=metric, init="random", max_iter=10, random_state=0)
    assert model.inertia < 1.01 * exact.inertia


def test_inexact_labels_have_their_own_cost_and_the_model_says_so(tmp_path):
    X = np.random.default_rng(0).normal(size=(4000, 28))
    model, exact = fit(X, exact_labels=False), fit(X)
    assert 0 < np.mean(model.labels != model.predict(X)) < 0.2
    assert model.inertia == pytest.approx(np.square(X - model.centers[model.labels]).sum())
    assert exact.inertia < model.inertia
    assert model.sizes.min() > 0
    model.save(tmp_path / "model")
    assert gpukm.load(tmp_path / "model").exact_labels is False


def test_the_cost_never_rises():
    costs = [
        fit(rows(), init="random", probes=2, tol=0, max_iter=count, exact_labels=False).inertia
        for count in range(1, 7)
    ]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_with_every_group_probed_it_is_lloyd(metric):
    X = np.random.default_rng(0).normal(size=(4000, 5))  # in which no cluster empties on the way
    options = {"init": X[:96], "tol": 0, "max_iter": 4, "metric": metric}
    found, exact = fit(X, 96, probes=12, **options), gpukm.fit(X, 96, **options)
    np.testing.assert_array_equal(found.centers, exact.centers)
    np.testing.assert_array_equal(found.labels, exact.labels)
    assert found.inertia == exact.inertia


@pytest.mark.filterwarnings("ignore:the centres and the samples cannot be streamed")
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (np.uint8, {"exact_labels": False}),
        (np.float16, {"metric": "cosine"}),
        (np.float64, {"sample_weight": np.arange(4000) % 5 / 3}),
    ],
)
def test_files_give_the_same_bits(dtype, options, tmp_path):
    streamed = fit(shards_of(rows(dtype), tmp_path, 3), memory_limit="2MB", **options)
    assert_same_bits(streamed, fit(rows(dtype), **options))


@pytest.mark.parametrize("sparse", [False, True])
def test_plain_numpy_gives_the_same_bits(sparse, monkeypatch):
    X = csr_array(sparse_rows(300, 40, 5)) if sparse else rows()[:300]
    compiled = fit(X, 32, max_iter=2)
    monkeypatch.setenv("GPUKM_CPU", "numpy")
    assert_same_bits(fit(X, 32, max_iter=2), compiled)


@pytest.mark.slow
def test_a_gpu_gives_the_same_bits(cuda):
    options = {"probes": 2, "max_iter": 2, "sample_weight": np.arange(200) % 3}
    X = rows()[:200, :5].copy()
    assert_same_bits(fit(X, 32, backend=cuda, **options), fit(X, 32, backend="numpy", **options))


@pytest.mark.parametrize("exact_labels", [True, False])
def test_no_cluster_is_empty_if_the_distinct_rows_suffice(exact_labels):
    """Most rows are equal, so the sample has too few others."""
    X = np.zeros((6000, 3), np.float32)
    X[::30] = blobs(200, 3, 5)
    weights = (np.arange(6000) % 300 > 0).astype(float)
    model = fit(X, 150, sample_weight=weights, exact_labels=exact_labels)
    assert np.bincount(model.labels, weights, 150).min() > 0
    assert not exact_labels or np.array_equal(model.labels, model.predict(X))
    assert fit(X, 201).inertia == 0
    with pytest.warns(Warning, match="fewer than k = 202 distinct rows"):
        assert fit(X, 202, exact_labels=exact_labels).inertia == 0


def test_a_far_cluster_of_equal_rows_does_not_end_the_splitting():
    X = np.random.default_rng(0).normal(size=(2000, 28))
    X[::10] = 9999
    model = fit(X, 100, exact_labels=False)
    assert model.n_passes <= 7 + model.n_iter
    assert np.median(model.sizes) > 10


def test_choose_k_takes_it():
    for seed in range(5):
        choice = gpukm.choose_k(
            blobs(300, 16, 3), [2, 3, 4], method="multilevel", random_state=seed
        )
        assert choice.best_k == 3


def test_centres_that_start_far_from_every_row_get_rows():
    model = fit(rows(), 64, init=np.vstack([rows()[:24], 1e4 + rows()[:40]]))
    assert model.n_passes <= 9 + model.n_iter
    assert model.sizes.min() > 0
    np.testing.assert_array_equal(model.labels, model.predict(rows()))


def test_the_groups_stay_even_around_a_dense_core():
    random = np.random.default_rng(0)
    X = (random.normal(size=(3000, 64)) * random.lognormal(0, 1, (3000, 1))).astype(np.float32)
    cpu = host_backend()
    with cpu.activate():
        sizes = np.bincount(cpu.nearest(X, groups.even_groups(cpu, Block(X), 40, 0)))
    plain = gpukm.fit(X, 40, init="random", random_state=0).sizes
    assert sizes.max() < 3 * 3000 / 40 < plain.max() / 3


def test_a_small_sample_in_many_columns_wastes_no_centres_on_single_rows():
    assert np.mean(fit(np.random.default_rng(0).normal(size=(4000, 100)), 200).sizes == 1) < 0.05


def test_k_is_shared_by_cost():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    X[::2] = 100 + X[::2] / 10
    assert np.mean(fit(X).centers[:, 0] > 50) < 0.2  # the optimum is 1 / 11


@pytest.mark.parametrize("stop", [1, 2])
def test_it_resumes_to_the_same_bits(stop, tmp_path):
    options = {"tol": 0, "max_iter": 3, "exact_labels": False, "checkpoint": tmp_path / "state"}
    assert fit(rows(), callback=lambda step: step.number == stop, **options).n_iter == stop
    whole = fit(rows(), **options | {"checkpoint": None})
    for _ in range(2):
        assert_same_bits(fit(rows(), **options), whole)


def test_it_resumes_within_its_start(tmp_path, monkeypatch):
    whole, assign, calls = fit(rows()), exchange.Exchange.assign, []

    def counted(self, rule):
        calls.append(rule)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return assign(self, rule)

    monkeypatch.setattr(exchange.Exchange, "assign", counted)
    with pytest.raises(KeyboardInterrupt):
        fit(rows(), checkpoint=tmp_path / "state")
    assert_same_bits(fit(rows(), checkpoint=tmp_path / "state"), whole)
    assert len(calls) == 3 + 1 + whole.n_iter


def test_the_estimator_and_the_command_line(tmp_path):
    options = {"algorithm": "multilevel", "method_options": {"probes": 3}, "random_state": 0}
    estimator = gpukm.KMeans(K, **options).fit(rows())
    np.testing.assert_array_equal(estimator.cluster_centers_, fit(rows()).centers)
    np.save(tmp_path / "X.npy", rows())
    flags = f"-k {K} --method multilevel --probes 3 --no-exact-labels --seed 0 --model".split()
    result = CliRunner().invoke(main, ["fit", f"{tmp_path}/X.npy", *flags, f"{tmp_path}/model"])
    assert result.exit_code == 0, result.output
    assert "exact" in result.output
    assert_same_bits(gpukm.load(tmp_path / "model"), fit(rows(), exact_labels=False))


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="probes"):
        fit(rows(), probes=0)
    with pytest.raises(ValueError, match=r"pass init='k-means\+\+'"):
        fit(rows(), improve=True)


@pytest.mark.slow
def test_centres_and_sums_take_24_bytes_a_value_and_the_passes_do_not_grow(tmp_path, monkeypatch):
    monkeypatch.undo()
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((150_000, 256), np.float32))
    found = {}
    for k in (2048, 16_384):
        tracemalloc.start()
        model = fit(
            tmp_path / "X.npy", k, probes=1, max_iter=2, exact_labels=False, memory_limit="220MB"
        )
        found[k] = tracemalloc.get_traced_memory()[1], model.n_passes
        tracemalloc.stop()
    assert found[16_384][0] - found[2048][0] <= 24 * 256 * (16_384 - 2048)
    assert found[16_384][0] < 220e6
    assert max(passes for _, passes in found.values()) <= 10


@pytest.mark.slow
def test_on_sentence_embeddings_it_is_within_a_hundredth_of_exact_iterations(monkeypatch):
    monkeypatch.undo()
    X = np.load(real_file("banking77.npz"))["X"]
    exact = gpukm.fit(X, 1024, init="random", max_iter=10, random_state=0)
    assert fit(X, 1024).inertia < 1.01 * exact.inertia
