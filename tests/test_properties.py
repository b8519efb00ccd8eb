"""The four promises, on seeded random cases."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import gpukm
from tests import oracles
from tests.every_method import CENTROID_METHODS
from tests.oracles import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore:X has fewer than k", "ignore:the centres and the")


def case(seed, most_rows):
    """Rows and the options of a fit, over shape, type, scale, offset, ties, weights and starts."""
    random = np.random.default_rng(seed)
    n, d = int(random.integers(20, most_rows)), int(random.choice([1, 2, 3, 8, 9, 17, 33, 70]))
    k, dtype = int(random.integers(1, 12)), random.choice(["u1", "f2", "f4", "f4", "f8"])
    X = random.normal(0, 2, (5, d))[random.integers(0, 5, n)] + random.normal(size=(n, d))
    if random.random() < 0.3:
        X = X.round()  # ties
    if random.random() < 0.3:
        X = X[random.integers(0, n // 4, n)]  # duplicates
    if dtype == "u1":
        X = (X * 9 + 128).clip(0, 255)
    elif dtype != "f2":
        X = (X + random.choice([0, 0, 1e3, -1e5])) * random.choice([1, 1, 1e-25, 1e-6, 1e25])
    X = X.astype(dtype)
    start = X[random.integers(0, n, k)].astype("f8" if dtype == "f8" else "f4")
    if random.random() < 0.3:
        start[-1] *= 50  # a cluster that starts empty
    weights = random.choice([0, 1e-3, 0.3, 1, 7], n) if random.random() < 0.4 else None
    X.flags.writeable = False
    options = {"init": start, "sample_weight": weights, "max_iter": 12, "random_state": seed}
    return random, X, k, options | {"tol": random.choice([0, 1e-4])}


def cut(random, X):
    parts = np.split(X, np.sort(random.integers(0, len(X), random.integers(1, 6))))
    return parts, int(random.choice([0.3, 1, 3]) * X.nbytes) + 10_000


def fekm_options(random, n):
    return {
        "method": "fekm",
        "sample_size": int(random.integers(1, 2 * n)),
        "radius_factor": random.choice([0, 0.05, 1]),
        "max_boundary": random.choice([0.01, 0.2, 1]),
    }


@pytest.mark.parametrize(
    "seed", [*range(15), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(15, 60))]
)
def test_streams_and_fekm_give_the_in_memory_bits(seed):
    random, X, k, options = case(seed, 1500)
    options["metric"] = "cosine" if seed % 5 == 0 and options["init"].any(1).all() else None
    expected = gpukm.fit(X, k, backend="numpy", **options)
    for own in ({}, fekm_options(random, len(X))):
        parts, limit = cut(random, X)
        with threadpool_limits(int(random.integers(1, 4))):
            result = gpukm.fit(parts, k, backend="numpy", memory_limit=limit, **options, **own)
        assert_same_bits(result, expected)
    assert_same_bits(gpukm.fit(X, k, backend="numpy", **options, **own), expected)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 30))]
)
def test_cuda_gives_numpys_bits_in_memory_streamed_and_through_fekm(cuda, seed):
    random, X, k, options = case(seed, 150)
    options["max_iter"] = 5
    expected = gpukm.fit(X, k, backend="numpy", **options)
    parts, limit = cut(random, X)
    for own in ({}, {"memory_limit": 2 * limit}, fekm_options(random, len(X))):
        assert_same_bits(gpukm.fit(parts, k, backend=cuda, **options, **own), expected)


@pytest.mark.parametrize("seed", range(100, 116))
@pytest.mark.parametrize("method", CENTROID_METHODS)
def test_labels_are_exact_and_outputs_agree(method, seed):
    _, X, k, options = case(seed, 400)
    if seed % 2:
        options["init"] = ["k-means++", "k-means||", "random"][seed % 3]
    own = {
        "project": {"dim": 4},
        "sparsify": {"keep": 0.3},
        "minibatch": {"batch_size": 50},
        "balanced": {"size_min": 0},
    }
    own = own.get(method, {})
    result = gpukm.fit(X, k, method=method, **options, **own)
    manhattan = result.metric == "manhattan"
    np.testing.assert_array_equal(result.labels, oracles.nearest(X, result.centers, 2 - manhattan))
    np.testing.assert_array_equal(result.labels, result.predict(X))
    costs = cdist(X, result.centers, "cityblock" if manhattan else "sqeuclidean").min(axis=1)
    weights = np.ones(len(X)) if options["sample_weight"] is None else options["sample_weight"]
    assert result.inertia == pytest.approx(costs @ weights, rel=1e-12, abs=0)
    assert_same_bits(gpukm.fit(np.array_split(X, 3), k, method=method, **options, **own), result)
