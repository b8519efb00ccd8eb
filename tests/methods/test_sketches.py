"""Projection and sparsification against the published experiments and exact k-means."""

from functools import cache

import numpy as np
import pytest

import gpukm
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Block
from tests import oracles
from tests.data import blobs, mnist, real, some_rows
from tests.oracles import assert_same_bits

SKETCHES = [
    {"method": "project", "dim": 12},
    {"method": "project", "dim": 12, "projection": "hadamard"},
    {"method": "project", "dim": 5, "projection": "pca"},
    {"method": "sparsify", "keep": 0.3},
    {"method": "sparsify", "sampling": "uniform", "keep": 0.6},
    {"method": "sparsify", "dim": 12, "refine": 2},
]


@pytest.mark.parametrize(
    ("dim", "expected"), [(10, 0.0314), (20, 0.0271), (50, 0.0246), (100, 0.0237), (4096, 0.02260)]
)
def test_orl_faces_after_projection(dim, expected):
    X = real("orl")
    options = {"method": "project", "dim": dim, "init": X[::10], "max_iter": 30, "tol": 0}
    fits = [gpukm.fit(X, 40, random_state=seed, **options) for seed in range(10)]
    costs = [oracles.partition_cost(X, fit.sketch_labels) for fit in fits]
    share = np.mean(costs) / np.square(X.astype(np.float64)).sum()
    assert share == pytest.approx(expected, rel=0.03 if dim < 4096 else 3e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keep", "uniform", "magnitude"),
    [(0.1, 1.56, 1.32), (0.2, 1.15, 1.09), (0.3, 1.05, 1.03), (0.5, 1.02, 1.02)],
)
def test_usps_digits_after_sparsification(keep, uniform, magnitude):
    X = real("usps")
    slope = keep / np.abs(X[X != 0]).mean(dtype=np.float64)

    def relative_cost(labels_for):
        costs = [oracles.partition_cost(X, labels_for(seed)) for seed in range(3)]
        return np.mean(costs) / exact_usps_cost()

    def seeded_on_the_sketch(seed):
        sketch = NumpyBackend().sparsify(Block(X), seed, *chance)
        return gpukm.fit(sketch.toarray(), 10, random_state=seed).labels

    def seeded_on_original_rows(seed):
        options = {"method": "sparsify", "keep": keep, "sampling": sampling}
        return gpukm.fit(X, 10, random_state=seed, **options).sketch_labels

    cases = [("uniform", (keep, 0), uniform), ("magnitude", (0, slope), magnitude)]
    for sampling, chance, expected in cases:  # noqa: B007
        # The table's runs were seeded on the sketch; the method's own seeds do better.
        assert relative_cost(seeded_on_the_sketch) == pytest.approx(expected, rel=0.05)
        assert relative_cost(seeded_on_original_rows) < expected + 0.02


@cache
def exact_usps_cost():
    return np.mean([gpukm.fit(real("usps"), 10, random_state=seed).inertia for seed in range(3)])


@cache
def exact_mnist_cost(k):
    return gpukm.fit(mnist(), k, init=some_rows(mnist(), k)).inertia


@pytest.mark.slow
@pytest.mark.parametrize("k", [10, 100])
def test_mnist_costs_within_two_percent_of_exact(k):
    for options in ({"method": "sparsify", "keep": 0.3}, {"method": "project", "dim": 100}):
        result = gpukm.fit(mnist(), k, init=some_rows(mnist(), k), random_state=0, **options)
        assert result.inertia <= 1.02 * exact_mnist_cost(k)


@pytest.mark.parametrize("options", SKETCHES)
def test_outputs_are_about_the_original_rows(options):
    X = blobs(500, 30, 4, spread=3)
    result = gpukm.fit(X, 6, random_state=0, **options)
    np.testing.assert_array_equal(result.labels, oracles.nearest(X, result.centers))
    assert result.inertia == pytest.approx(oracles.cost(X, result.centers, result.labels), 1e-12)
    if "refine" not in options:
        means = [X[result.sketch_labels == c].mean(axis=0, dtype=np.float64) for c in range(6)]
        np.testing.assert_allclose(result.centers, means, rtol=1e-7)


@pytest.mark.parametrize("options", SKETCHES)
def test_gives_numpys_bits(cuda, options):
    X = blobs(200, 30, 4, spread=3)
    fits = [gpukm.fit(X, 4, random_state=0, backend=name, **options) for name in (cuda, "numpy")]
    assert_same_bits(*fits)
    np.testing.assert_array_equal(fits[0].sketch_labels, fits[1].sketch_labels)


@pytest.mark.emulator
def test_the_default_paths_are_tensor_cores_and_the_fused_csr_screen(emulator):
    X = mnist()[:64]
    gpukm.fit(X, 10, method="sparsify", keep=0.3, init=X[:10], max_iter=2, backend="cuda")
    assert emulator.launches["screen_simt"] >= 3
    assert emulator.launches["screen_tensor"] >= 1


def test_refining_to_the_end_reaches_a_fixed_point():
    X = blobs(800, 40, 5, spread=5)
    rough, refined = (
        gpukm.fit(X, 8, method="project", dim=4, refine=refine, tol=0, random_state=0)
        for refine in (0, 300)
    )
    assert refined.inertia < rough.inertia
    assert [step.number for step in refined.history] == list(range(1, refined.n_iter + 1))
    assert gpukm.fit(X, 8, init=refined.centers, tol=0).n_iter == 1


def test_eps_sets_the_dimension():
    X = blobs(300, 60, 5, spread=5)
    by_eps, by_dim = (
        gpukm.fit(X, 5, method="project", random_state=0, **size)
        for size in ({"eps": 0.5}, {"dim": 20})
    )
    assert_same_bits(by_eps, by_dim)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_mnists_sketch_stays_in_80_mb(dtype, tmp_path):
    X = mnist() if dtype == np.float32 else real("mnist")
    np.save(tmp_path / "X.npy", X)
    options = {"method": "sparsify", "keep": 0.3, "random_state": 0, "max_iter": 10}
    options |= {"backend": "numpy"}
    expected = gpukm.fit(X, 100, **options)
    with oracles.within(80e6):
        streamed = gpukm.fit(tmp_path / "X.npy", 100, memory_limit="80MB", **options)
    assert streamed.n_passes == 4
    assert_same_bits(streamed, expected)


def test_a_sketch_may_have_the_room_that_joining_the_sample_took(tmp_path):
    X = blobs(20_000, 784, 10) * (np.random.default_rng(0).random((20_000, 784), "f4") < 0.5)
    np.save(tmp_path / "X.npy", X)
    options = {
        "method": "sparsify",
        "keep": 0.3,
        "max_iter": 4,
        "backend": "numpy",
        "memory_limit": "66MB",
    }
    with oracles.within(66e6):
        assert gpukm.fit(tmp_path / "X.npy", 10, **options).n_passes == 4
