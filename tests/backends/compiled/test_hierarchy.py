"""The hierarchy's kernels equal their plain twins, at awkward shapes and on hostile values."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpukm.backends.protocol import Linkage, Measure, center_dtype
from tests.backends.compiled.strategies import problems
from tests.backends.lockstep import check_means, check_table
from tests.data import blobs

MOST_ROWS = 65
IN_TABLE = Linkage.WARD, Linkage.AVERAGE, Linkage.COMPLETE


def clusters_of(problem):
    rows, _, random = problem
    assume(len(rows) > 1)
    return rows[:MOST_ROWS], random.choice([1.0, 1, 1, 2, 1000], len(rows[:MOST_ROWS]))


@settings(max_examples=15)
@given(problems(["dense"]), st.sampled_from([Linkage.WARD, Linkage.AVERAGE]))
def test_means(engine, problem, linkage):
    rows, sizes = clusters_of(problem)
    check_means(engine, rows, sizes, linkage, center_dtype(rows.dtype))


@settings(max_examples=20)
@given(problems(["dense"]), st.sampled_from(IN_TABLE), st.sampled_from(Measure))
def test_table(engine, problem, linkage, measure):
    check_table(engine, *clusters_of(problem), linkage, measure)


def test_means_in_several_leaves_and_tasks(engine):
    for d, linkage in [(3, Linkage.WARD), (40, Linkage.WARD), (40, Linkage.AVERAGE)]:
        check_means(engine, blobs(600, d, 4, dtype=np.float64), np.ones(600), linkage, np.float32)


@pytest.mark.parametrize("d", [12, *(pytest.param(d, marks=pytest.mark.slow) for d in (3, 20, 40))])
def test_means_of_far_groups_and_one_huge_row(engine, d):
    """Products leave no digits within a group, so the direct screen has to take over."""
    X = blobs(330, d, 1, spread=0.01) + np.float32(1e3) * (np.arange(330, dtype="f4") % 2)[:, None]
    X[5] = 1e30
    check_means(engine, X, np.ones(330), Linkage.WARD, np.float32)


def test_means_that_the_tree_prunes_too_little_for(engine):
    X = np.random.default_rng(0).normal(size=(700, 14))
    check_means(engine, X, np.ones(700), Linkage.WARD, np.float64)


def test_means_too_wide_for_8_bits(engine):
    check_means(engine, blobs(5, 2**16 + 3, 2), np.ones(5), Linkage.WARD, np.float32)


def test_products_settle_the_same_40_bits_as_the_reference(engine):
    """Among so many pairs, hundreds lie close enough to a rounding's boundary to need a recheck."""
    X = blobs(200, 300, 2, spread=0.3, dtype=np.float64)
    check_table(engine, X, np.ones(200), Linkage.AVERAGE, Measure.SQUARED)
