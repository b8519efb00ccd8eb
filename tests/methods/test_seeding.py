"""Starting centres."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

import gpukm
from tests.data import blobs, real
from tests.oracles import assert_same_bits

SEEDINGS = ["k-means++", "k-means||", "random"]


@pytest.mark.parametrize("init", SEEDINGS)
@pytest.mark.parametrize("weighted", [False, True])
def test_one_seed_gives_numpys_bits(cuda, init, weighted):
    X = blobs(300, 3, 5)
    weights = np.random.default_rng(0).integers(0, 5, 300) if weighted else None
    options = {"init": init, "random_state": 3, "sample_weight": weights, "max_iter": 2}
    assert_same_bits(
        gpukm.fit(X, 5, backend=cuda, **options), gpukm.fit(X, 5, backend="numpy", **options)
    )


@pytest.mark.parametrize("init", SEEDINGS)
def test_seeds_differ_and_repeat(init):
    X = blobs(500, 4, 3, spread=3)
    first, again, other = (
        gpukm.fit(X, 8, init=init, max_iter=1, random_state=seed) for seed in (1, 1, 2)
    )
    assert_same_bits(first, again)
    assert not np.array_equal(first.centers, other.centers)


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_as_good_as_scikit_learns_greedy_seeding(init):
    X = blobs(4000, 8, 30, spread=0.7)
    ours = [gpukm.fit(X, 30, init=init, random_state=seed).inertia for seed in range(12)]
    theirs = [KMeans(30, random_state=seed).fit(X).inertia_ for seed in range(12)]
    assert np.mean(ours) < 1.08 * np.mean(theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s2", "s3", "a1", "a2", "a3"])
def test_costs_no_more_than_from_scikit_learns_seeds(name):
    X, k = real("sipu", name), len(real("sipu", f"{name}_centers"))
    ours = [gpukm.fit(X, k, random_state=seed).inertia for seed in range(20)]
    theirs = [KMeans(k, random_state=seed).fit(X).inertia_ for seed in range(20)]
    assert np.mean(ours) <= np.mean(theirs)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_few_thousand_rows_take_no_pass_of_their_own(metric):
    X = blobs(5000, 3, 12)
    options = {"metric": metric, "random_state": 0, "max_iter": 1, "backend": "numpy"}
    with pytest.warns(RuntimeWarning, match="memory limit"):
        streamed = gpukm.fit(X, 12, memory_limit=200_000, **options)
    assert streamed.n_passes == 3
    assert_same_bits(streamed, gpukm.fit(X, 12, **options))


def test_more_starts_never_cost_more():
    X = blobs(600, 2, 20, spread=0.3)
    costs = [gpukm.fit(X, 20, init="random", n_init=n, random_state=0).inertia for n in (1, 3, 10)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_is_a_seed(make):
    X = blobs(200, 2, 3)
    assert_same_bits(*(gpukm.fit(X, 9, random_state=make(4)) for _ in range(2)))
