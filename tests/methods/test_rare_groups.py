"""A few far rows among very many get a centre, from every method."""

from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.backends.protocol import Block, Measure
from gpukm.data.dataset import Dataset
from gpukm.data.sample import dense_rows
from gpukm.methods.centroid import starts
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.rare_rows import with_rare_rows
from tests.data import blobs

MIDDLES = np.array([[0, 0], [20, 0], [0, 20], [20, 20], [40, 10]])


@cache
def with_far_rows(n, far, count=10, columns=2):
    """Five blobs, and `count` rows that are `far` along the last column."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, columns), np.float32)
    X[:, :2] += MIDDLES[random.integers(0, 5, n)]
    rare = np.sort(random.choice(n, count, replace=False))
    X[rare, -1] += far
    return X, rare


def assert_alone(labels, rare):
    np.testing.assert_array_equal(np.flatnonzero(labels == labels[rare[0]]), rare)


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(s, marks=pytest.mark.slow) for s in range(3, 10))]
)
def test_ten_rows_in_a_million(seed):
    X, rare = with_far_rows(1_000_000, 3000)
    assert_alone(gpukm.fit(X, 6, random_state=seed).labels, rare)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "fekm"},
        {"method": "minibatch"},
        {"method": "medians"},
        {"method": "sparsify"},
        {"method": "project", "dim": 8},
        {"init": "k-means||"},
        {"init": "random", "improve": True},
        pytest.param({"method": "medoids"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_method_finds_them(options):
    X, rare = with_far_rows(20_000 if options.get("method") == "medoids" else 150_000, 1e6, 3, 12)
    labels = gpukm.fit(X, 6, random_state=0, **options).labels
    assert set(labels[rare]).isdisjoint(np.delete(labels, rare))


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.slow
def test_principal_axes_see_a_column_that_only_they_use(layout):
    X, rare = with_far_rows(200_000, 3000, 5, 128)
    X = X * (np.arange(128) < 4) + (X > 1000) * X
    options = {"method": "project", "projection": "pca", "dim": 3, "random_state": 0}
    assert_alone(gpukm.fit(layout(X), 6, **options).labels, rare)


def test_mini_batches_keep_a_seed_that_none_of_them_reaches():
    X, rare = with_far_rows(1_000_000, 3000)
    for seed in range(4):
        assert_alone(gpukm.fit(X, 6, method="minibatch", random_state=seed).labels, rare)


def test_sparse_rows_and_rows_that_are_heavy_instead_of_far():
    X, rare = with_far_rows(200_000, 3000)
    assert_alone(gpukm.fit(csr_array(X), 6, random_state=0).labels, rare)
    (X, rare), weights = with_far_rows(200_000, 100), np.ones(200_000)
    weights[rare] = 2000
    assert_alone(gpukm.fit(X, 6, sample_weight=weights, random_state=0).labels, rare)


@pytest.mark.parametrize("far_start", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_improve_serves_them_and_mends_the_rest(monkeypatch, far_start, metric):
    """Its start is checked, as Lloyd's iteration may yet pull a centre out to the far rows."""
    X, rare = with_far_rows(200_000, 3000 if metric == "euclidean" else 1e5)
    start = np.array(
        [[0, 0], [0, 1], [1, 0], [10, 20], [30, 5], X[rare[0]] if far_start else [1, 1]]
    )
    breathe, found = starts.breathe, []
    monkeypatch.setattr(starts, "breathe", lambda *given: found.append(breathe(*given)) or found[0])
    method = "lloyd" if metric == "euclidean" else "medians"
    gpukm.fit(X, 6, method=method, init=start, improve=True, random_state=0, max_iter=1)
    wanted = np.vstack([MIDDLES, (np.mean if method == "lloyd" else np.median)(X[rare], axis=0)])
    assert np.abs(wanted[:, None] - found[0]).max(axis=2).min(axis=1).max() < 1


def test_improve_keeps_its_even_sample_where_no_row_is_rare(monkeypatch):
    X = blobs(20_000, 8, 6)
    breathe, samples = starts.breathe, []
    monkeypatch.setattr(
        starts, "breathe", lambda *given: samples.append(given[1]) or breathe(*given)
    )
    gpukm.fit(X, 6, improve=True, random_state=0, backend="numpy")
    assert (len(samples[0]), samples[0].weights) == (4096, None)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_rare_rows_take_the_place_of_those_in_an_even_sample(engine, layout):
    """Row 0 is far from its centre and in the sample, and row 1 has a centre to itself."""
    X = np.arange(400, dtype=np.float32)[:, None] % 4
    X[:2, 0] = -500, 900
    data = Dataset.of(engine, Block(engine.to_device(layout(X))))
    stats, even = data.stats(), Block(engine.to_device(layout(X[::5])))
    objective = Objective(2, stats.sum_format, Measure.SQUARED)
    sample, _ = with_rare_rows(data, stats, even, objective, np.float32([[1.5], [900]]), 0)
    values = dense_rows(engine, sample.rows, np.arange(len(sample)))[:, 0]
    np.testing.assert_array_equal(values, [*X[::5, 0], -500, 900])
    np.testing.assert_array_equal(engine.to_host(sample.weights), [0, *[5] * 79, 1, 1])


def test_choose_k_counts_them():
    X, rare = with_far_rows(200_000, 3000)
    choice = gpukm.choose_k(X, range(4, 8), random_state=0, silhouette_size=1000)
    assert choice.best_k == 6
    assert_alone(choice.fits[6].labels, rare)


def test_choose_k_counts_them_where_the_silhouettes_sample_has_none():
    X, rare = with_far_rows(200_000, 300)
    choice = gpukm.choose_k(X, [5, 6], random_state=0, silhouette_size=500)
    assert choice.silhouette[5] < choice.silhouette[6]  # they are in the clusters that it measures
    assert choice.best_k == 6
    assert_alone(choice.fits[6].labels, rare)
