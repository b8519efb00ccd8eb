"""Every screen bounds the reference distance, and tightly enough to be of use."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, issparse

from gpukm.backends.compiled.centering import centering_of
from gpukm.backends.compiled.centers import prepare
from gpukm.backends.compiled.device import view_of
from gpukm.backends.compiled.planning import Plan, Screen
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.protocol import Block, Measure
from tests import oracles
from tests.backends.compiled.strategies import problems
from tests.data import blobs, near_ties, some_rows


def reference(engine, rows, centers, manhattan=False):
    shape = rows.shape[0], len(centers)
    pairs = np.indices(shape).reshape(2, -1)
    return (
        Reference(engine, rows, centers, Measure.manhattan_if(manhattan))
        .of_pairs(*pairs)
        .reshape(shape)
    )


def pair_bounds(engine, rows, centers, screen, centering, manhattan=False, singly=False):
    """The lower bounds, the reference distances and the upper bounds, each [row, centre]."""
    lower, upper = np.empty((2, rows.shape[0], len(centers)))
    plan = Plan(Screen.INT8 if screen == Screen.AXES else screen, len(centers), 1)
    prepared = prepare(engine, centers, plan, centering, manhattan)
    engine.kernels_for(rows.dtype).pair_bounds(
        view_of(rows), prepared, screen, singly, lower, upper
    )
    return lower, reference(engine, rows, centers, manhattan), upper


@settings(max_examples=300)
@given(problems(), st.sampled_from(["INT8", "DIRECT", "PRODUCT", "manhattan"]), st.booleans())
def test_the_reference_distance_is_within_the_bounds(engine, problem, kind, centering_from_rows):
    rows, centers, _ = problem
    is_direct = kind == "manhattan" or (kind == "PRODUCT" and rows.shape[1] > 32)
    screen = Screen.SPARSE if issparse(rows) else Screen.DIRECT if is_direct else Screen[kind]
    centering = (
        centering_of(engine, rows, screen)
        if centering_from_rows
        else centering_of(engine, centers, screen)
    )
    lower, exact, upper = pair_bounds(engine, rows, centers, screen, centering, kind == "manhattan")
    assert (lower <= exact).all()
    assert (exact <= upper).all()


@settings(max_examples=100)
@given(problems().filter(lambda problem: not issparse(problem[0])))
def test_the_difference_of_two_distances_is_within_its_bounds(engine, problem):
    rows, centers, _ = problem
    lower, upper = np.empty((2, len(rows), len(centers)))
    plan, centering = Plan(Screen.INT8, len(centers), 1), centering_of(engine, rows, Screen.INT8)
    prepared = prepare(engine, centers, plan, centering)
    engine.kernels_for(rows.dtype).difference_bounds(view_of(rows), prepared, lower, upper)
    exact = reference(engine, rows, centers)
    assert (lower <= exact - exact[:, :1]).all()
    assert (exact - exact[:, :1] <= upper).all()


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("share", [1, 0.3])
def test_a_dominant_sparse_column_leaves_the_bounds_tight(engine, dtype, manhattan, share):
    random = np.random.default_rng(0)
    X = (random.random((300, 200)) < 0.03) * random.uniform(0.5, 2, (300, 200))
    X[:, 77] = (random.random(300) < share) * (20240100 + 2 * random.integers(0, 15, 300))
    rows, centers = csr_array(X.astype(dtype)), X[:40].astype(dtype)
    centering = centering_of(engine, rows, Screen.SPARSE)
    lower, exact, upper = pair_bounds(engine, rows, centers, Screen.SPARSE, centering, manhattan)
    assert (lower <= exact).all()
    assert (exact <= upper).all()
    assert (upper - lower < 0.01 + 1e-4 * exact).all()


@pytest.mark.parametrize("rounded", ["rows", "centers"])
@pytest.mark.parametrize("side", [-1, 1])
def test_the_8_bit_bound_is_reached_where_every_rounding_leans_one_way(engine, rounded, side):
    largest = 63 if rounded == "centers" and engine.path == "avx2" else 127
    # So few of each 64 columns that the largest value alone decides the step, on AVX2 too.
    even = np.isin(np.arange(1024) % 32, (0, 2)).astype(np.float32)[None]
    uneven = np.float32(40 + 0.499 * side) * even
    uneven[0, 0] = largest
    rows, centers = (uneven, 50 * even) if rounded == "rows" else (50 * even, uneven)
    centering = centering_of(engine, np.vstack([even, -even]), Screen.INT8)
    lower, exact, upper = (
        a.item() for a in pair_bounds(engine, rows, centers, Screen.INT8, centering)
    )
    assert 0 <= (exact - lower if side > 0 else upper - exact) < 0.02 * (upper - lower)


@pytest.mark.parametrize("d", [48, 64, 200])
@pytest.mark.parametrize("k", [5, 12, 32])
def test_no_sum_overflows_where_rows_and_centres_are_parallel(engine, d, k):
    random = np.random.default_rng(0)
    signs = np.float32(random.choice([-1, 1], (k, d), p=[0.1, 0.9]))
    signs[0], signs[1, :] = 1, np.arange(d) // 2 % 2
    rows = np.vstack([signs, -signs])
    centering = centering_of(engine, rows, Screen.INT8)
    lower, exact, upper = pair_bounds(engine, rows, signs, Screen.INT8, centering)
    assert (lower <= exact).all()
    assert (exact <= upper).all()
    assert (upper - lower < 0.2 * d).all()


def counts_of(engine, X, centers):
    assignment = engine.assignment(Block(X), len(centers), prune=True)
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    return assignment.pair_counts


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_eight_bits_leave_few_candidates(engine, dtype):
    X = blobs(2000, 128, 1, spread=3, dtype=dtype)
    counts = counts_of(engine, X, some_rows(X, 200))
    assert 0 < counts.refined < (3 if engine.path == "avx2" else 1.5) * len(X)  # AVX2 has 7 bits
    assert counts.rechecked < 0.01 * len(X)


def test_a_shortlist_grows_as_long_as_it_must(engine):
    centers = blobs(3200, 64, 1)
    centers[::32] = centers[0]  # one in each centre tile
    X = centers[:1] + blobs(50, 64, 1, seed=1) / 100
    assignment = engine.assignment(Block(X), len(centers))
    assignment.relabel(centers)
    assert not assignment.labels.any()
    assert assignment.pair_counts.rechecked == 100 * len(X)


def test_groups_far_apart_go_to_the_finer_screen_and_not_to_float64(engine):
    X = blobs(2000, 64, 10)
    X[::2] += 10_000
    counts = counts_of(engine, X, some_rows(X, 128))
    assert 20 * len(X) < counts.refined < 100 * len(X)
    assert counts.rechecked < 0.01 * len(X)


@pytest.mark.parametrize(("d", "k"), [(5, 6), (16, 300), (40, 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_near_ties_reach_the_reference_distance(engine, d, k, dtype):
    X, centers = near_ties(300, d, k, dtype=dtype)
    assert counts_of(engine, X, centers).rechecked > 50


def test_labels_hold_where_eight_bits_tell_no_centres_apart(engine):
    X = blobs(600, 64, 1)
    X[:, 0] = 1e4 * np.random.default_rng(0).permutation(600) % 2e4
    centers, assignment = X[:300].copy(), engine.assignment(Block(X), 300)
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    assert assignment.pair_counts.refined > 0.8 * len(X) * 300
