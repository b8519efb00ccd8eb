"""k-means++ on more rows than its sample: one result everywhere, in few passes and little room."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.backends.compiled import library
from gpukm.methods.centroid import rejection, seeding, seeding_plan
from gpukm.methods.centroid.seeding_plan import SeedingPlan
from tests.data import blobs, shards_of, sparse_rows
from tests.oracles import assert_same_bits, within
from tests.released.bits import rows
from tests.sketches import spots

N = 2200
OPTIONS = {"random_state": 5, "max_iter": 1}


def rare(X):
    X[[7, N - 7]] *= 300
    return X


def half_zeros():
    return blobs(N, 5, 6) * (np.arange(N) % 4 == 0)[:, None]


CASES = {
    "dense": (lambda: rare(blobs(N, 5, 6)), {}),
    "weighted": (lambda: blobs(N, 3, 6, dtype=np.float64), {"sample_weight": np.arange(N) % 4}),
    "sparse": (lambda: csr_array(rare(sparse_rows(N, 12, 6))), {}),
    "uint8": (lambda: blobs(N, 30, 6, dtype=np.uint8), {"n_init": 2}),
    "cosine": (lambda: blobs(N, 5, 6), {"metric": "cosine"}),
    "zero rows": (half_zeros, {"metric": "cosine", "n_init": 3}),
    "manhattan": (lambda: rare(blobs(N, 5, 6)), {"method": "medians"}),
}


def first_quick(names):
    first, *others = names
    return [first, *(pytest.param(name, marks=pytest.mark.slow) for name in others)]


@pytest.fixture(autouse=True)
def by_rejection(monkeypatch):
    """Even on so few rows."""
    monkeypatch.setattr(seeding_plan, "_EXACT_ROWS", 0)


@pytest.fixture
def seeds(monkeypatch):
    """Every start that k-means++ has drawn."""
    found = []

    def recorded(*arguments):
        found.append(seeding.kmeans_plus_plus(*arguments))
        return found[-1]

    monkeypatch.setitem(seeding.SEEDINGS, "k-means++", recorded)
    return found


@pytest.mark.parametrize("name", first_quick(CASES))
def test_a_gpu_gives_numpys_bits(cuda, name):
    X, options = CASES[name][0](), OPTIONS | CASES[name][1] | {"n_init": 1}
    assert_same_bits(*(gpukm.fit(X, 4, backend=each, **options) for each in (cuda, "numpy")))


@pytest.mark.parametrize("name", first_quick(CASES))
def test_kernels_blocks_and_batches_change_nothing(monkeypatch, name):
    X, options = CASES[name][0](), OPTIONS | CASES[name][1] | {"backend": "numpy"}
    expected = gpukm.fit(X, 70, **options)
    if name != "manhattan":  # which cannot stream
        blocks = [X[start : start + 300] for start in range(0, N, 300)]
        for source in (X, lambda: iter(blocks)):
            with pytest.warns(RuntimeWarning, match="memory limit"):
                assert_same_bits(gpukm.fit(source, 70, memory_limit=200_000, **options), expected)
    monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    monkeypatch.setattr(rejection, "_MOST_BATCH", 37)
    monkeypatch.setattr(SeedingPlan, "most_pairs", 3000)
    assert_same_bits(gpukm.fit(X, 70, **options), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*memory limit")
@pytest.mark.parametrize("name", ["weighted", "sparse", "cosine"])
def test_a_gpu_that_streams_gives_them_too(cuda, name):
    X, options = CASES[name][0](), OPTIONS | CASES[name][1]
    streamed = gpukm.fit(X, 4, backend=cuda, memory_limit=400_000, **options)
    assert_same_bits(streamed, gpukm.fit(X, 4, backend="numpy", **options))


def test_seeds_are_different_rows_of_some_weight_and_direction(seeds):
    X, weights = half_zeros(), np.arange(N) % 3
    gpukm.fit(X, 40, metric="cosine", sample_weight=weights, n_init=6, **OPTIONS)
    allowed = X[(weights > 0) & X.any(axis=1)]
    allowed /= np.linalg.norm(allowed, axis=1, keepdims=True)
    assert len(seeds) == 6
    for start in seeds:
        assert len(np.unique(start, axis=0)) == 40
        assert np.abs(start[:, None] - allowed).max(axis=2).min(axis=1).max() < 1e-6


@pytest.mark.parametrize("k", [1, 2, 9, 10, 11])
def test_every_distinct_row_is_a_seed_before_any_is_one_twice(seeds, k):
    X = np.repeat(10.0 ** np.arange(0, 90, 9), 250)[:, None]
    if k > 10:
        with pytest.warns(RuntimeWarning, match="fewer than k = 11 distinct rows"):
            gpukm.fit(X, k, **OPTIONS)
    else:
        gpukm.fit(X, k, **OPTIONS)
    assert len(np.unique(seeds[0])) == min(k, 10)


def test_as_many_seeds_as_rows():
    assert gpukm.fit(blobs(N, 2, 3), N, **OPTIONS).inertia == 0


def test_the_first_pass_serves_the_seeding_wherever_a_row_can_be_read_alone(tmp_path):
    X, options = blobs(60_000, 40, 8), OPTIONS | {"memory_limit": "12MB", "backend": "numpy"}
    np.save(tmp_path / "X.npy", X)
    expected = gpukm.fit(X, 8, **OPTIONS)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for source in (tmp_path / "X.npy", shards_of(X, tmp_path, 7), mapped, np.asfortranarray(X)):
        model = gpukm.fit(source, 8, **options)
        assert model.n_passes == 3  # the check, the iteration and the labels
        assert_same_bits(model, expected)
    np.savez(tmp_path / "X.npz", X)
    np.save(tmp_path / "columns.npy", np.asfortranarray(X))
    for source in (tmp_path / "X.npz", tmp_path / "columns.npy"):
        model = gpukm.fit(source, 8, **options)
        assert model.n_passes == 4
        assert_same_bits(model, expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_first_seed_that_is_not_finite_gives_the_usual_error(metric):
    with pytest.raises(ValueError, match="row 0 of X has NaN in column 0"):
        gpukm.fit(np.full((N, 2), np.nan), 3, metric=metric)


def test_few_passes_for_many_seeds():
    X = blobs(50_000, 2, 100, spread=0.1)
    assert gpukm.fit(X, 500, **OPTIONS).n_passes <= 3 + 4


def test_a_checkpoint_that_was_seeded_from_a_sample_goes_on_from_what_it_stored(tmp_path):
    """Release 0.1.0 made it, and was cut off in its first start."""
    path = shutil.copy(
        Path(__file__).parents[1] / "fixtures" / "sampled-seeding.checkpoint", tmp_path
    )
    X, steps = rows(3000, 6), []
    with np.load(path) as stored:
        first = gpukm.fit(X, 9, init=stored["0.centers"], max_iter=3)
    options = {"n_init": 4, "improve": True, "max_iter": 3, "random_state": 0, "checkpoint": path}
    model = gpukm.fit(X, 9, callback=steps.append, **options)
    rest = first.history[steps[0].number - 1 :]
    assert 0 < len(rest) < 3
    assert tuple(steps[: len(rest)]) == rest
    assert len(steps) == len(rest) + 4 * 3
    assert model.inertia <= first.inertia


THINNED = {"method": "sparsify", "keep": 0.3}


def wide_sparse():
    random = np.random.default_rng(0)
    places = np.arange(60_000) // 20, random.integers(0, 50_000, 60_000)
    return csr_array((random.random(60_000, np.float32), places), (3000, 50_000))


def rising():
    """Each block outweighs all before it, so the sample is replaced again and again."""
    return blobs(20_000, 200, 5) * np.geomspace(1, 1e6, 20_000, dtype=np.float32)[:, None]


def heavy_tails():
    return np.random.default_rng(0).standard_cauchy((20_000, 200)).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "k", "options"),
    [
        (wide_sparse, 2, {"init": "k-means||"}),
        (wide_sparse, 12, {"init": "k-means||", "metric": "cosine"}),
        (wide_sparse, 12, {}),
        (wide_sparse, 2, {"method": "project", "dim": 50}),
        (wide_sparse, 4, {"n_init": 30, "checkpoint": True}),
        (wide_sparse, 4, {"n_init": 12, "checkpoint": True, "method": "minibatch"}),
        (wide_sparse, 4, {"n_init": 12, "checkpoint": True, **THINNED, "refine": 1}),
        (rising, 60, {}),
        (rising, 60, {"method": "minibatch"}),
        (rising, 60, {**THINNED, "n_init": 2}),
        (lambda: spots(20_000), 40, {"method": "sparsify", "max_iter": 12, "n_init": 2}),
        (lambda: spots(20_000), 40, {"method": "project", "max_iter": 20, "n_init": 2}),
        (heavy_tails, 8, {"improve": True}),
        (heavy_tails, 8, {"method": "project", "projection": "pca", "dim": 8}),
        (lambda: blobs(100_000, 2, 30), 1000, {}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_the_limit_that_the_warning_names_is_kept(tmp_path, make, k, options):
    X, options = make(), OPTIONS | options | {"backend": "numpy"}
    path = tmp_path / "checkpoint" if options.pop("checkpoint", False) else None
    gpukm.fit(X[:20], 2, **options | {"n_init": 1})  # imports take memory too
    with pytest.raises(RuntimeWarning, match="may pass the memory limit") as warning:
        gpukm.fit(X, k, memory_limit=100_000, checkpoint=path, **options)
    limit = int(re.search(r"a limit of ([\d,]+)", str(warning.value))[1].replace(",", ""))
    with within(limit + 8 * X.shape[0]):  # the labels are outside the limit
        gpukm.fit(X, k, memory_limit=limit, checkpoint=path, **options)
