"""Each backend's merging of clusters has plain NumPy's bits."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from bench.gpu_paths import Path, forced
from gpukm.backends import select_backend
from gpukm.backends.protocol import Linkage, Measure
from tests.backends.lockstep import check_means, check_table
from tests.data import blobs


def sizes_of(m):
    return 1.0 + np.arange(m) % 5 // 3


def lattice(n, d):
    """Full of ties."""
    return np.random.default_rng(0).integers(0, 4, (n, d)).astype(np.float32)


def far_groups(n, d):
    """No origin suits both, so their rounded means are coarse."""
    return blobs(n, d, 1, spread=0.003) + np.float32(1e4) * (np.arange(n) % 2)[:, None].astype("f4")


@pytest.mark.parametrize("linkage", [Linkage.WARD, Linkage.AVERAGE])
@pytest.mark.parametrize(
    "X",
    [blobs(140, 2, 5), lattice(70, 3), far_groups(70, 2), blobs(45, 35, 3), lattice(40, 9)],
    ids=["narrow", "narrow ties", "far groups", "wide", "wide ties"],
)
def test_means(engine, X, linkage):
    check_means(engine, X, sizes_of(len(X) - 2), linkage, np.float32)


@pytest.mark.parametrize("screened", ["f4", pytest.param("f8", marks=pytest.mark.slow)])
def test_means_against_a_few_targets_at_a_time(cuda, screened, monkeypatch):
    with (gpu := select_backend(cuda, None, None)).activate():
        monkeypatch.setattr("gpukm.backends.cuda.neighbors.target_blocks._MOST_TARGETS", 17)
        check_means(gpu, lattice(40, 9), sizes_of(38), Linkage.WARD, screened)


@pytest.mark.slow
@pytest.mark.parametrize("d", [3, 35])
@pytest.mark.parametrize(
    ("dtype", "screened"), [("u1", "f4"), ("f2", "f4"), ("f8", "f4"), ("f8", "f8")]
)
def test_means_of_each_type(engine, d, dtype, screened):
    check_means(
        engine, blobs(50, d, 3, dtype=np.dtype(dtype)), sizes_of(50), Linkage.WARD, screened
    )


@pytest.mark.slow
@pytest.mark.parametrize("d", [2, 35])
@pytest.mark.parametrize("scale", [1e-42, 1e-30, 1e30, 3e37])
def test_means_at_the_ends_of_the_range(engine, d, scale):
    X = (blobs(50, d, 3).clip(-10, 10).astype(np.float64) * scale).astype(np.float32)
    X[0] = 0
    check_means(engine, X, sizes_of(50), Linkage.WARD, np.float32)


@pytest.mark.parametrize("linkage", [Linkage.WARD, Linkage.AVERAGE, Linkage.COMPLETE])
def test_table(engine, linkage):
    check_table(engine, blobs(43, 35, 3), sizes_of(43), linkage, Measure.EUCLIDEAN)
    check_table(engine, lattice(43, 3), sizes_of(43), linkage, Measure.SQUARED)
    given = squareform(pdist(lattice(37, 5))).astype(np.float32)
    check_table(engine, given, np.ones(37), linkage, None)


def test_table_of_manhattan_distances(engine):
    check_table(engine, blobs(19, 67, 3), sizes_of(19), Linkage.AVERAGE, Measure.MANHATTAN)


@pytest.mark.slow
def test_table_of_chebyshev_distances(engine):
    check_table(engine, blobs(19, 67, 3), sizes_of(19), Linkage.AVERAGE, Measure.CHEBYSHEV)


def test_the_nearest_may_lie_in_any_box(cuda):
    """On a line of over 32 x 32 x 32 rows, the first of a leaf ties with the last before it."""
    n, queries = 33 * 1024, np.int32([1, 32, 1024, 1025, 1055]) * 32
    given = np.arange(n), np.ones(n), Linkage.WARD, np.dtype(np.float32)
    with (gpu := select_backend(cuda, None, None)).activate():
        clusters = gpu.cluster_means(gpu.to_device(np.arange(n, dtype=np.float32)[:, None]), *given)
        np.testing.assert_array_equal(clusters.nearest(queries)[1], queries - 1)


@pytest.mark.parametrize("linkage", [Linkage.WARD, Linkage.AVERAGE])
def test_coarse_means_by_direct_differences(cuda, linkage):
    """Those have so little error of their own that they need the bound on the means' rounding."""
    with (gpu := select_backend(cuda, None, None)).activate(), forced(Path(tensor=False)):
        check_means(gpu, far_groups(60, 9), sizes_of(60), linkage, np.float32)
