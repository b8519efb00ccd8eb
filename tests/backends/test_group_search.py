"""`group_search`: each row's nearest centres among the groups that it probes."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpukm.backends import host_backend
from gpukm.backends.compiled.library import available_paths
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Groups, Measure, center_dtype
from tests.data import blobs, near_ties, sparse_rows


def _case(kind, n, d, k):
    if kind == "near ties":
        return near_ties(n, d, k)
    X = blobs(n + k, d, 5, dtype=kind if isinstance(kind, type) else np.float32)
    if kind == "ties":
        X = np.sign(X)
    elif kind == "far":
        X[::2] += 1e4
    elif kind == "overflow":
        X[::3] *= 1e30
    elif kind == "sparse":
        X = sparse_rows(n + k, d, 5)
    return (csr_array(X[:n]) if kind == "sparse" else X[:n]), X[n:].astype(center_dtype(X.dtype))


def check_search(engine, rows, centers, groups=6, each=3, counts=(1, 5)):
    """Group 0 is empty, group 1 has one centre, and group 2 half of them."""
    random, n, k = np.random.default_rng(0), rows.shape[0], len(centers)
    group_of = np.where(random.random(k) < 0.5, 2, random.integers(2, groups, k))
    group_of[k // 2] = 1
    probes = random.random((n, groups + 1)).argsort(axis=1)[:, :each].astype(np.int32) - 1
    probes[:2] = np.array([[0, -1, -1], [-1, 1, 0]])[:, :each]
    table = NumpyBackend().distances(rows, centers, Measure.SQUARED, np.float64)
    table[~(probes[:, :, None] == group_of).any(axis=1)] = np.inf
    search = engine.group_search(engine.to_device(rows))
    for count in counts:
        ranked = np.argsort(table, axis=1, kind="stable")[:, :count]
        nearest = np.take_along_axis(table, ranked, axis=1)
        given = engine.to_device(centers), Groups.of(group_of, groups), engine.to_device(probes)
        distances, indices = map(engine.to_host, search.nearest(*given, count))
        np.testing.assert_array_equal(indices, np.where(np.isinf(nearest), -1, ranked))
        np.testing.assert_array_equal(distances, nearest)


@pytest.mark.parametrize("kind", ["ties", "near ties", "overflow"])
def test_it_ranks_by_the_reference_distance(engine, kind):
    check_search(engine, *_case(kind, 41, 35, 75))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.uint8, np.float16, np.float64, "sparse"])
def test_it_takes_every_kind_of_rows(engine, kind):
    check_search(engine, *_case(kind, 41, 35, 75))


@pytest.mark.parametrize("path", available_paths())
@pytest.mark.parametrize("d", [3, 70])
def test_every_cpu_path_agrees(path, d, monkeypatch):
    monkeypatch.setenv("GPUKM_CPU", path)
    cpu = host_backend(None, 3)
    with cpu.activate():
        for kind in (np.uint8, np.float16, np.float64, "ties", "far", "overflow", "sparse"):
            check_search(cpu, *_case(kind, 150, d, 140), counts=(1, 20))
        check_search(cpu, *_case(np.float32, 150, d, 140), each=1)


def test_threads_share_the_rows_of_long_lists():
    cpu = host_backend(None, 4)
    with cpu.activate():
        check_search(cpu, *_case("ties", 20_000, 28, 12), groups=4, counts=(2,))
