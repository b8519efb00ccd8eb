"""FEKM reads the data less often. That it gives Lloyd's bits is in test_properties.py too."""

import numpy as np
import pytest

import gpukm
from tests.data import blobs, real, some_rows
from tests.oracles import assert_same_bits


@pytest.mark.parametrize("seed", range(6))
def test_three_passes_on_well_separated_blobs(seed):
    X = blobs(20_000, 20, 10, seed=seed)
    result = gpukm.fit(X, 10, method="fekm", random_state=seed, tol=0)
    assert result.n_passes == 3
    assert_same_bits(result, gpukm.fit(X, 10, random_state=seed, tol=0))


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_bad_start_takes_few_passes(seed):
    X = blobs(20_000, 20, 10, seed=seed)
    result = gpukm.fit(X, 10, method="fekm", init="random", random_state=seed, tol=0)
    assert result.n_passes < result.n_iter / 4


@pytest.mark.parametrize("k", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_a_quarter_of_the_passes_on_mnist(k):
    X = real("mnist")
    options = {"init": some_rows(X, k), "tol": 0}
    result = gpukm.fit(X, k, method="fekm", **options)
    assert_same_bits(result, gpukm.fit(X, k, **options))
    assert result.n_passes <= result.n_iter / 4 + 2
    assert max(step.boundary_share or 0 for step in result.history) <= 0.2


def test_every_read_is_counted_and_the_history_tells_what_it_bought(tmp_path):
    X, reads = blobs(30_000, 40, 4, spread=6), []

    class Counted:
        shape, dtype = X.shape, X.dtype

        def __getitem__(self, span):
            reads.append(span.stop - span.start)
            return X[span]

    result = gpukm.fit(
        Counted(), 7, method="fekm", init=X[:7], memory_limit="4MB", max_boundary=0.1
    )
    passes = [step for step in result.history if step.boundary_share is not None]
    assert result.n_passes == sum(reads) / len(X) == len(passes) + 2 < result.n_iter
    assert sum(step.bought for step in passes) == result.n_iter
    assert all(0 < step.boundary_share <= 0.1 for step in passes)


def test_empty_clusters_and_weights(backend):
    X = blobs(200, 3, 3)
    start = np.vstack([X[:2], np.full((2, 3), 99)])
    options = {"init": start, "sample_weight": np.arange(200) % 3, "max_iter": 4}
    result = gpukm.fit(X, 4, method="fekm", backend=backend, **options)
    assert len(set(result.labels)) == 4
    assert_same_bits(result, gpukm.fit(X, 4, backend="numpy", **options))
