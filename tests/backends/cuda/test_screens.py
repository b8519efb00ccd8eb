"""Every path of the GPU's screens gives exact labels and true margins, however long a shortlist."""

from importlib import import_module

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from bench.gpu_paths import DENSE, DIRECT, Path, forced
from gpukm.backends import select_backend
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.planning import FLOAT16
from gpukm.backends.protocol import Block, center_dtype
from tests import oracles
from tests.backends.cuda.workload import small_grids
from tests.backends.test_error_bound import mirrored
from tests.data import blobs, near_ties, some_rows, sparse_rows

SPARSE = {"CSR": Path()}
PATHS = DENSE | DIRECT | SPARSE
COARSE = ["mma.sync, 8 bits", "wgmma, 8 bits"]
COUNTERS = "bounds_resting", "coarse_resting", "active", "deferred", "doubtful", "crowded"


@pytest.fixture
def gpu(cuda):
    gpu = select_backend(cuda, None, None)
    with gpu.activate(), small_grids():
        yield gpu


@pytest.fixture(params=PATHS)
def path(request, gpu):
    with forced(PATHS[request.param]):
        yield request.param


def counters_of(assignment):
    return dict(zip(COUNTERS, assignment.bounds.work["counters"].get().tolist(), strict=False))


def check(gpu, path, X, centers):
    """Returns the assignment, once its labels and margins have proved true."""
    rows = gpu.to_device(csr_array(X) if path in SPARSE else X)
    assignment = gpu.assignment(Block(rows), len(centers))
    assignment.relabel(gpu.to_device(centers))
    if path in SPARSE:  # whose reference distance rounds otherwise
        expected = select_backend("numpy", None, None).nearest(csr_array(X), centers)
    else:
        expected = oracles.nearest(X, centers)
    np.testing.assert_array_equal(assignment.labels.get(), expected)
    nearest_two = np.sort(cdist(X, centers), axis=1)[:, :2]
    assert (assignment.margins() <= np.diff(nearest_two)[:, 0]).all()
    return assignment


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (530, 24, 67, np.float32),  # a block takes several tiles of rows
        (70, 129, 259, np.float32),  # the rows stay for several tiles of centres
        (35, 1203, 259, np.float32),  # they do not fit
        (70, 48, 70, np.uint8),
        (70, 272, 33, np.uint8),
        (70, 72, 130, np.float16),
        (70, 24, 67, np.float64),
    ],
)
def test_awkward_shapes(gpu, path, n, d, k, dtype):
    X = sparse_rows(n + k, d, 9) if path in SPARSE else blobs(n + k, d, 9, dtype=dtype, spread=3)
    assignment = check(gpu, path, X[:n], X[n:].astype(center_dtype(X.dtype)))
    counters = counters_of(assignment)
    assert counters["doubtful"] + counters["crowded"] < 0.75 * n, "a screen should settle rows"


# A lane holds centres 0, 1, 8, 9 and so on of each group of 64.
@pytest.mark.parametrize(
    "close",
    [
        pytest.param([0, 2], id="two lanes"),
        pytest.param([3, 11], id="two slots"),
        pytest.param([5, 69], id="two groups"),
        pytest.param([8, 65], id="two slots in two groups"),
        pytest.param([9, 73, 137], id="more groups than a lane names"),
        pytest.param([1, 72, 144, 193], id="more groups, and other slots"),
        pytest.param(range(3, 300), id="more than a block checks at once"),
    ],
)
def test_centres_that_no_screen_can_tell_apart(gpu, path, close):
    random, close = np.random.default_rng(0), list(close)
    centers = random.normal(size=(300, 40)).astype(np.float32)
    X = centers[close[0]] + random.normal(0, 0.3, (24, 40)).astype(np.float32)
    centers[close] = centers[close[0]] + random.normal(0, 3e-7, (len(close), 40))
    assignment = check(gpu, path, X, centers)
    assert len(set(assignment.labels.get())) > 1
    assert counters_of(assignment)["crowded" if len(close) > 3 else "doubtful"] == len(X)

    centers[close] = centers[close[0]]
    assert set(check(gpu, path, X, centers).labels.get()) == {close[0]}


def test_a_tie_does_not_borrow_another_centres_error(gpu, path):
    """Centres 8 and 64 tie. Centre 0, where their group and slot meet, has hardly any error."""
    X, centers = near_ties(32, 24, 2)
    many = np.full((70, 24), 50, np.float32)
    many[[8, 64, 2]] = centers[[0, 0, 1]]
    many[0] = 0
    far = centers.mean(axis=0) * 20
    many[[8, 64, 2]] += far
    check(gpu, path, mirrored(X + far), many)


def test_a_centres_own_error_counts_beside_a_best_one_that_has_none(gpu, path):
    """The product drops the small terms that bring the second centre nearer than the origin."""
    X, centers = np.full((8, 2048), 2.0**-13, np.float32), np.zeros((2, 2048), np.float32)
    X[:, 0] = 1 - np.linspace(0, 2.0**-16, 8)
    centers[1], centers[1, 0] = 2.0**-13, 2
    assert len(set(check(gpu, path, mirrored(X), centers).labels.get()[::2])) == 2


def test_rows_so_near_their_centres_that_scores_fall_below_zero(gpu, path):
    """The bits of negative floats order backwards."""
    random = np.random.default_rng(0)
    middles = random.normal(size=(10, 40))
    middles /= np.linalg.norm(middles, axis=1, keepdims=True)
    spread = np.geomspace(1e-4, 1e-1, 260)[:, None] / 6
    centers = middles[random.integers(0, 10, 260)] + spread * random.normal(size=(260, 40))
    centers = random.permutation(centers).astype(np.float32)
    X = mirrored(centers[:64])
    check(gpu, path, X, centers)


@pytest.mark.parametrize("name", DENSE)
def test_a_row_near_the_origin_shares_a_thread_with_far_ones(gpu, name):
    """Their lift rounds its scores, which in float16 have hardly any other error."""
    random = np.random.default_rng(0)
    X, centers = mirrored(random.integers(-3, 4, (32, 24))), random.integers(-3, 4, (70, 24))
    X[np.arange(64) % 16 >= 8] *= 2048
    with forced(PATHS[name]):
        check(gpu, name, X.astype(np.float16), centers.astype(np.float32))


def test_halfway_rows(gpu, path):
    check(gpu, path, *near_ties(130, 40, 131))


@pytest.mark.parametrize("name", COARSE)
@pytest.mark.parametrize("rounded", ["rows", "centers", "both"])
def test_every_code_rounds_towards_the_farther_centre(gpu, name, rounded):
    """The first column fixes each step at 1."""
    sides = np.resize([1.0, -1.0], 64)
    centers = np.full((70, 65), 120.0)
    centers[:2, 1:] = 60 + 30 * sides, 60 - 30 * sides
    centers[0, 1:] += 0.49 * (rounded != "rows")
    centers[1, 1:] -= 0.49 * (rounded != "rows")
    X = np.tile(np.append(0, 60 + 0.49 * sides * (rounded != "centers")), (32, 1))
    X[:, 0] = centers[:, 0] = 127
    X[:, 1] -= np.arange(-16, 16) * 3
    X = mirrored(X).astype(np.float32)
    with forced(PATHS[name]):
        assert len(set(check(gpu, name, X, centers.astype(np.float32)).labels.get()[::2])) > 1


@pytest.mark.parametrize("name", COARSE)
@pytest.mark.parametrize("size", [2.0**-135, 2.0**-70, 2.0**13, 2.0**50, 2.0**120])
def test_codes_of_extreme_rows_and_centres(gpu, name, size):
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(32, 32)), random.normal(size=(70, 32))
    X[26:] *= size
    centers[60:] *= size
    with forced(PATHS[name]):
        check(gpu, name, X.astype(np.float32), centers.astype(np.float32))


@pytest.mark.parametrize("name", COARSE)
def test_eight_bits_defer_their_hard_rows_and_rest_when_those_are_many(gpu, name):
    X = blobs(140, 32, 70, spread=0.1)
    centers = np.unique(blobs(2000, 32, 70, spread=0), axis=0)
    with forced(PATHS[name]):
        easy = check(gpu, name, X, centers)
        easy.relabel(gpu.to_device(centers))
        assert counters_of(easy) | {"bounds_resting": 0} == dict.fromkeys(COUNTERS, 0)

        X[:, 0] = centers[:, 0] = 0
        X[::2, 0] = centers[::2, 0] = 1000  # a step now spans most of the other columns
        hard = check(gpu, name, X, centers)
        assert counters_of(hard)["deferred"] > 100
        hard.relabel(gpu.to_device(centers[::-1]))
        assert counters_of(hard)["coarse_resting"]
        assert not counters_of(hard)["deferred"]
        np.testing.assert_array_equal(hard.labels.get(), oracles.nearest(X, centers[::-1]))


def test_a_fit_that_prunes(gpu, path):
    X = sparse_rows(400, 24, 70) if path in SPARSE else blobs(400, 24, 70)
    options = {"init": some_rows(X, 70), "max_iter": 7, "tol": 0}
    X = csr_array(X) if path in SPARSE else X
    found, expected = (gpukm.fit(X, 70, backend=name, **options) for name in ("cuda", "numpy"))
    oracles.assert_same_bits(found, expected)


def test_a_margin_is_spent_by_many_small_moves(gpu):
    X = np.linspace(0, 10, 64, dtype=np.float32)[:, None]
    assignment = gpu.assignment(Block(gpu.to_device(X)), 2, prune=True)
    for shift in np.arange(12) * 0.25:
        centers = np.float32([[shift], [10 + shift]])
        assignment.relabel(gpu.to_device(centers))
        np.testing.assert_array_equal(assignment.labels.get(), oracles.nearest(X, centers))


def test_a_rechecked_row_loses_its_margin(gpu):
    X = np.linspace(0, 1, 8, dtype=np.float32)[:, None]
    assignment = gpu.assignment(Block(gpu.to_device(X)), 2)
    assignment.relabel(gpu.to_device(np.float32([[0], [9]])))
    assert assignment.margins().all()
    assignment.relabel(gpu.to_device(np.float32([[9], [9]])))
    assert not assignment.margins().any()


def test_rows_that_are_one_chunk_too_wide_to_stay(gpu):
    """With the shared memory of sm_89."""
    gpu.limits = gpu.limits._replace(shared_bytes=99 << 10)
    X = blobs(160, 192, 9, spread=3)
    with forced(PATHS["mma.sync"]):
        tile = planning.choose_tile(gpu.limits, (30, 192), 130, FLOAT16, FLOAT16, False)
        assert tile.chunks(192) == tile.row_buffers + 1
        check(gpu, "mma.sync", X[:30], X[30:])


def test_wide_centres_move_as_numpys_do(cuda):
    X = blobs(20, 300, 3)
    found, expected = (gpukm.fit(X, 3, init=X[:3], backend=name) for name in (cuda, "numpy"))
    oracles.assert_same_bits(found, expected)
    assert found.history == expected.history


def test_pairs_of_wide_rows_are_numpys(gpu):
    X, limits, host = blobs(90, 70, 3), np.full(50, 150.0), select_backend("numpy", None, None)
    expected = host.pairs_within(X[:50], X[50:], limits, False, 2000)
    found = gpu.pairs_within(gpu.to_device(X[:50]), gpu.to_device(X[50:]), limits, False, 2000)
    assert 0 < len(expected.rows) < 2000
    np.testing.assert_equal(found, expected)


def test_bounds_list_just_the_rows_whose_margins_are_spent(gpu):
    """Over several batches of a block."""
    X = blobs(9000, 2, 5)
    centers = some_rows(X, 5)
    assignment = gpu.assignment(Block(gpu.to_device(X)), 5, prune=True)
    assignment.relabel(gpu.to_device(centers))
    margins, moved = assignment.margins(), centers + np.float32([0.3, 0.4])
    assignment.relabel(gpu.to_device(moved))
    active = assignment.bounds.work["active"].get()[: counters_of(assignment)["active"]]
    assert len(set(active)) == len(active)
    assert (
        set(np.flatnonzero(margins < 0.999)) <= set(active) <= set(np.flatnonzero(margins < 1.001))
    )
    np.testing.assert_array_equal(assignment.labels.get(), oracles.nearest(X, moved))


@pytest.mark.emulator
def test_without_a_compiler_for_wgmma_mma_sync_stands_in(emulator, monkeypatch):
    import cupy

    loader = import_module("gpukm.backends.cuda.launch.loader")
    monkeypatch.setattr(import_module("gpukm.backends.cuda.screens.choice"), "_verdicts", {})
    real = cupy.RawModule

    def old_compiler(*, code, options):
        if "-arch=sm_90a" in options:
            raise cupy.cuda.compiler.CompileException("-arch defined more than once")
        return real(code=code, options=options)

    monkeypatch.setattr(cupy, "RawModule", old_compiler)
    loader.load.cache_clear()
    X = blobs(80, 24, 3)
    with pytest.warns(RuntimeWarning, match="did not compile .-arch defined"):
        found = gpukm.fit(X, 70, init=X[:70], backend="cuda")
    assert emulator.launches["screen_tensor"]
    assert emulator.launches["screen_tensor"] >= emulator.launches["recheck"]
    oracles.assert_same_bits(found, gpukm.fit(X, 70, init=X[:70], backend="numpy"))
