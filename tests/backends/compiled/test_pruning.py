"""The compiled kernels' bounds skip work in every layout, and never change a label."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpukm.backends.compiled.planning import plan
from gpukm.backends.protocol import Block
from tests import oracles
from tests.data import blobs, near_ties, some_rows, sparse_rows

# (d, k): the fused kernel, by differences and by products; the 8-bit screen with one group, and
# with one for each centre tile; the direct screen with a group for each tile, and for several
LAYOUTS = [(2, 30), (9, 30), (64, 30), (64, 131), (20, 300), (8, 600)]


def test_the_layouts_are_those():
    plans = [plan(d, np.float32, k, sparse=False, prune=True) for d, k in LAYOUTS]
    assert [(each.screen.name, each.groups) for each in plans] == [
        ("FEW_COLUMNS", 1),
        ("FEW_COLUMNS", 1),
        ("INT8", 1),
        ("INT8", 5),
        ("DIRECT", 10),
        ("DIRECT", 10),
    ]


def wander(centers, scale=1):
    """Small steps of all the centres, and now and then a leap of one into another's place."""
    random = np.random.default_rng(1)
    for step in [0, 0.001, 0.01, 0.03, 0, 0.01, 0.1, 0.01, 0.003, 0.003, 1, 0.01]:
        centers = (centers + scale * step * random.normal(size=centers.shape)).astype(centers.dtype)
        if step == 0.01:
            leaper, host = random.choice(len(centers), 2, replace=False)
            centers[leaper] = centers[host] + scale * 0.1
        yield centers


def follow(engine, X, path, k, rows=None):
    assignment = engine.assignment(Block(X if rows is None else rows), k, prune=True)
    for centers in path:
        assignment.relabel(centers)
        np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
        ranked = np.sort(cdist(X, centers), axis=1)
        assert (assignment.margins() <= ranked[:, 1] - ranked[:, 0]).all()


@pytest.mark.parametrize(("d", "k"), LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"), [("f4", 1, 0), ("f8", 1e100, 0), ("f4", 1e-25, 0), ("f4", 1, 1e3)]
)
def test_labels_and_margins_hold_as_centres_wander(engine, d, k, dtype, scale, offset):
    X = (blobs(1000, d, 20, dtype=np.float64) * scale + offset).astype(dtype)
    follow(engine, X, wander(some_rows(X, k), scale), k)


@pytest.mark.parametrize("k", [30, 300])
def test_sparse_rows(engine, k):
    X = sparse_rows(1500, 60, 20)
    follow(engine, X, wander(some_rows(X, k) + np.float32(0.01)), k, csr_array(X))


@pytest.mark.parametrize(("d", "k"), LAYOUTS)
def test_a_leader_that_the_recheck_deposes_can_come_back(engine, d, k):
    X, centers = near_ties(700, d, k)
    random = np.random.default_rng(2)
    path = [centers + np.float32(1e-4) * random.standard_normal(centers.shape, "f4") for _ in "abc"]
    follow(engine, X, [each for moved in path for each in (centers, moved)], k)


@pytest.mark.parametrize(("d", "k"), [(2, 30), (9, 30), (40, 300)])
def test_rows_and_centres_too_large_to_rank(engine, d, k):
    X = blobs(700, d, 20)
    centers = some_rows(X[:-3], k)
    X[-3:] *= np.float32([[1e8], [1e20], [1e36]])
    centers[-2:] = X[-2:]
    follow(engine, X, wander(centers), k)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("apart", [0, 3, 10, 30, 1e4])
def test_products_give_way_to_differences_as_groups_move_apart(engine, dtype, apart):
    X = blobs(800, 6, 1, dtype=dtype)
    centers = some_rows(X, 21) + X.dtype.type(0.01)
    X[::2] += apart
    centers[::2] += apart
    X[5::100] *= 1e15  # rows without a bound, beside centres that have one
    assignment = engine.assignment(Block(X), len(centers), prune=True)
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    usual = np.arange(len(X)) % 100 != 5
    first, second = np.sort(cdist(X[usual], centers), axis=1).T[:2]
    margins = assignment.margins()[usual]
    assert (margins <= second - first).all()
    # The products may err by a 64th of the second squared distance.
    assert (margins >= 0.99 * second - np.hypot(first, second / 8)).all()


@pytest.mark.parametrize(("d", "k"), LAYOUTS)
def test_bounds_spare_most_pairs(engine, d, k):
    X = blobs(2500, d, k, spread=0.001)
    centers = np.random.default_rng(0).normal(0, 3, (k, d)).astype(np.float32)  # the blobs' own
    assignment = engine.assignment(Block(X), k, prune=True)
    assignment.relabel(centers)
    assert assignment.pair_counts.screened == len(X) * k
    centers[0] += 0.01 if k <= 32 else 2  # with groups, a restless centre unsettles only its own
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    assert assignment.pair_counts.screened < 0.3 * len(X) * k


@pytest.mark.parametrize(("d", "k"), LAYOUTS)
def test_margins_below_the_reserve_are_sharp(engine, d, k):
    X, reserve = blobs(1000, d, 20), 0.5
    assignment = engine.assignment(Block(X), k, prune=True, reserve=reserve)
    for centers in wander(some_rows(X, k)):
        assignment.relabel(centers)
        ranked = np.sort(cdist(X, centers), axis=1)
        assert (assignment.margins() > np.fmin(ranked[:, 1] - ranked[:, 0], reserve) - 0.01).all()


def test_margins_hold_beside_ties(engine):
    X = np.float32([[0, 50]] * 95 + [[-5, 0]] * 5)  # ties are never skipped
    still, moved = np.float32([[-5, 0], [5, 0]]), np.float32([[-9, 0], [1, 0]])
    follow(engine, X, [still] * 4 + [moved] + [still] * 14, 2)


def test_margins_among_thousands_of_centres(engine):
    X = blobs(3000, 5, 20)
    centers = some_rows(X, 2100) + np.float32(0.01)
    assignment = engine.assignment(Block(X), 2100)
    assignment.relabel(centers)
    ranked = np.sort(cdist(X, centers), axis=1)
    margins, true = assignment.margins(), ranked[:, 1] - ranked[:, 0]
    assert (margins <= true).all()
    assert margins.sum() > 0.95 * true.sum()
