"""The screen on the leading axes settles rows and rules out pairs, and changes no bit."""

import numpy as np
import pytest

from gpukm.backends import select_backend
from gpukm.backends.protocol import Block
from tests import oracles
from tests.backends.cuda.test_screens import counters_of
from tests.backends.cuda.workload import flat_rows, impatient_filters, on_axes
from tests.backends.test_neighbors import table_of


@pytest.fixture
def gpu(cuda):
    gpu = select_backend(cuda, None, None)
    with gpu.activate(), on_axes():
        yield gpu


def relabelled(gpu, X, before, centers):
    """The second assignment is the first to use the axes. Hamerly's test skips no row of it."""
    assignment = gpu.assignment(Block(gpu.to_device(X)), len(centers), prune=True)
    for each in (before, centers):
        assignment.bounds.work["margins"].fill(0)
        assignment.relabel(gpu.to_device(each))
    np.testing.assert_array_equal(assignment.labels.get(), oracles.nearest(X, centers))
    return counters_of(assignment)


def test_the_axes_settle_rows_whose_centre_is_still_the_nearest(gpu):
    X, centers = np.split(flat_rows(70, 80), [50])
    counters = relabelled(gpu, X, centers, centers)
    assert (counters["active"], counters["coarse_resting"]) == (50, 0)
    assert counters["deferred"] + counters["doubtful"] < 15


def test_a_centre_that_is_near_only_on_the_axes_does_not_win(gpu):
    X, centers = np.split(flat_rows(260, 200, noise=30), [240])
    assert relabelled(gpu, X, centers, centers)["deferred"]


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize(
    ("size", "outlier"), [(1, 1), (1e-41, 1), (1e30, 1), (1, 1e30), (1, 1e-30)]
)
def test_no_pair_at_its_limit_is_lost(gpu, noise, size, outlier):
    """Each row has a twin in the same direction, for which the bound is tight."""
    X = flat_rows(20, 80, noise).astype(np.float64)
    X[3] *= outlier
    X = (np.concatenate([X, X * (1 + 2.0**-9)]) * size).astype(np.float32)
    relabelled(gpu, X[:20], X[:19:-1], X[20:])
    table, index = table_of(X, X), gpu.neighbor_index(gpu.to_device(X))
    limit = np.sort(table[np.arange(20), np.arange(20, 40)])[10]
    np.testing.assert_array_equal(
        index.weight_within(limit, None, 99), (table <= limit).sum(axis=1)
    )


@pytest.mark.emulator
@pytest.mark.parametrize("noise", [0.01, 30])
def test_a_search_leaves_the_axes_only_if_they_keep_too_much(emulator, noise):
    X, gpu = flat_rows(200, 200, noise), select_backend("cuda", None, None)
    limit = np.sort(table_of(X, X))[:, 1].min() * 0.7
    with gpu.activate(), on_axes(), impatient_filters():
        index = gpu.neighbor_index(gpu.to_device(X))
        assert (index.weight_within(limit, None, 9) == 1).all()
    on_axes_alone = emulator.launches["project_rows"] == 1 + emulator.launches["count_candidates"]
    assert on_axes_alone == (noise < 1)
