"""The compiled sums of distances give their twin's bits, whatever a product leaves in doubt."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, issparse

from gpukm.backends.protocol import PairMetric
from tests.backends.compiled.strategies import problems
from tests.backends.test_distance_sums import check_sums, unit_vectors
from tests.data import blobs, sparse_rows

METRICS = PairMetric.EUCLIDEAN, PairMetric.MANHATTAN, PairMetric.CHEBYSHEV


@settings(max_examples=25)
@given(problems(), st.sampled_from(METRICS), st.sampled_from([0, 17, 29]))
def test_hostile_rows(engine, problem, metric, dropped_bits):
    rows = problem[0][:40]
    check_sums(
        engine, rows, rows[::-2] if issparse(rows) else rows[::-2].copy(), metric, dropped_bits
    )


@pytest.mark.parametrize(
    ("d", "metric", "sparse"),
    [
        (3, METRICS[0], False),
        (163, METRICS[0], False),
        (35, METRICS[1], False),
        (70, METRICS[0], True),
    ],
)
def test_several_blocks_and_columns_that_are_left_out(engine, d, metric, sparse):
    X = sparse_rows(400, d, 2)
    X[::7] += 300 * (X[::7] != 0)  # among these, a product cancels
    X[:, 1] += 20240101 * sparse  # and this column has an origin
    X = csr_array(X) if sparse else X
    check_sums(engine, X[:203], X[203:], metric, 17)


def test_columns_that_share_a_bucket_of_the_inverted_index(engine):
    X = csr_array(blobs(9, 5, 2))
    wide = csr_array((X.data, X.indices.astype(np.int64) << 13, X.indptr), (9, 1 << 16))
    check_sums(engine, wide[:5], wide[5:], PairMetric.EUCLIDEAN, 29)


def test_arcs(engine):
    check_sums(engine, unit_vectors(37, 0), unit_vectors(21, 0), PairMetric.ARC, 0)
