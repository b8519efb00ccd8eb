"""python -m tests.backends.cuda.workload: what compute-sanitizer watches, checked against NumPy.

The shapes reach every kernel, several tiles, ragged edges and a second trip of each loop;
test_workload.py holds them to that.
"""

from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from bench.gpu_paths import DENSE, Path, forced
from gpukm.backends import axes, select_backend
from gpukm.backends.protocol import Linkage, Measure, PairMetric
from gpukm.data.inputs import on_host
from tests.backends.lockstep import check_first_round, check_table
from tests.backends.test_distance_sums import check_sums, unit_vectors
from tests.backends.test_group_search import check_search
from tests.backends.test_neighbors import (
    check_merges,
    check_searches,
    nearest_outside,
    some_rows,
    table_of,
)
from tests.data import blobs, near_ties, sparse_rows
from tests.mixtures import assert_same_mixture
from tests.oracles import assert_same_bits

BOTH = "cuda", "numpy"


def unscaled(n, d):
    """One column is so large that float16 cannot rank the centres near a row."""
    X = np.random.default_rng(0).normal(size=(n, d)).astype(np.float32)
    X[:, 0] += 1000 * (np.arange(n) % 2)
    return X


def cases():
    """A name, the rows, k, and the options of a fit, which may force a `path`."""

    def started(name, X, k, **options):
        start = X[:k].toarray() if isinstance(X, csr_array) else X[:k]
        return name, X, k, {"init": start} | options

    # So wide that the rows pass through the ring as the centres do.
    yield started("wgmma, wide rows", blobs(267, 811, 5, spread=4), 259, max_iter=1)
    yield started("wgmma, rows that stay", blobs(2203, 70, 9), 133, max_iter=1)
    for name, path in DENSE.items():
        yield started(name, blobs(299, 131, 40), 267, max_iter=1, path=path)
    yield started("tensor cores, uint8", blobs(1033, 208, 9, dtype=np.uint8), 19, max_iter=4)
    yield started("tensor cores, float16", blobs(77, 72, 3, dtype=np.float16), 5)
    yield started("pruning, few columns", blobs(2203, 3, 7, spread=0.3), 7, max_iter=5)
    rows = blobs(601, 2, 7)
    yield "many centres, some equal", rows, 531, {"init": rows[np.arange(531) % 525], "max_iter": 2}
    rows, centers = near_ties(75, 37, 5)
    yield "shortlists", rows, 5, {"init": centers}
    # Equal centres make long shortlists, and leave clusters to refill. One is too far to rank.
    equal = np.append(np.ones((266, 35)), np.full((1, 35), 1e30), axis=0)
    yield "empty clusters", blobs(271, 35, 3), 267, {"init": equal, "max_iter": 1}
    yield "crowded rows", blobs(41, 3, 3), 19, {"init": np.ones((19, 3)), "max_iter": 1}
    weights = 1.0 + np.arange(523) % 3
    yield "float64, seeding", blobs(523, 35, 3, dtype=np.float64), 5, {"sample_weight": weights}
    weights = 1.0 + np.arange(8219) % 3
    yield "seeding by rejection", blobs(8219, 35, 3), 3, {"sample_weight": weights, "max_iter": 1}
    yield started("cosine", blobs(37, 259, 3), 3, metric="cosine")
    yield started("places", blobs(53, 2, 3), 3, metric="haversine-km")
    sparse = csr_array(sparse_rows(71, 811, 3))
    yield "CSR, seeding", sparse, 3, {"metric": "cosine"}
    yield started("CSR", csr_array(sparse_rows(301, 23, 9)), 131, max_iter=1)
    yield started("stepping down", unscaled(331, 35), 131, max_iter=2)
    yield started("sparse projection", sparse, 19, method="project", dim=11, max_iter=1)
    yield "sparse batches", sparse, 3, {"method": "minibatch", "batch_size": 19, "max_iter": 1}
    yield started("projection", blobs(67, 53, 3), 3, method="project", dim=11)
    yield started("sparsification", blobs(67, 53, 3), 3, method="sparsify", keep=0.3)
    yield started("medians", blobs(141, 35, 3), 17, method="medians", max_iter=1)
    wide = {"sample_weight": 1e20 ** (np.arange(41) % 2), "method": "medians", "max_iter": 1}
    yield started("medians, weights of several limbs", blobs(41, 3, 3), 3, **wide)
    yield "multilevel", blobs(41, 3, 3), 5, {"method": "multilevel", "max_iter": 1}
    yield "medoids", blobs(39, 35, 3), 3, {"method": "medoids"}
    yield started("balanced", blobs(139, 3, 3), 17, method="balanced", max_iter=1)


@contextmanager
def small_grids():
    """Launches as for one processor, so that few rows get large tiles and make kernels stride."""
    device = import_module("gpukm.backends.cuda.device")
    limits = device._limits
    with (
        mock.patch.object(device, "_limits", lambda gpu: limits(gpu)._replace(processors=1)),
        mock.patch.object(device, "_BLOCKS_PER_PROCESSOR", 2),
    ):
        yield


def check_fit(X, k, options):
    options = {"random_state": 0, "max_iter": 3, "tol": 0} | options
    with forced(options.pop("path", Path())):
        found = gpukm.fit(X, k, backend="cuda", **options)
    assert_same_bits(found, gpukm.fit(X, k, backend="numpy", **options))


def check_device_rows(cupy):
    """float32 rows are widened on the device for float64 centres."""
    X = blobs(41, 35, 3)
    model = gpukm.fit(X.astype(np.float64), 3, random_state=0, backend="numpy")
    np.testing.assert_array_equal(model.predict(cupy.asarray(X)).get(), model.predict(X))


def check_nearest():
    """With more centres than a tile has, and more ranks than a warp has lanes."""
    for n, d, k, count in [(299, 19, 267, 2), (37, 3, 71, 67)]:
        X = blobs(n, d, 9)
        model = gpukm.fit(blobs(k, d, 9, seed=1), k, init="random", random_state=0, backend="numpy")
        np.testing.assert_equal(*(model.nearest(X, count, backend=each) for each in BOTH))


def check_groups():
    """With more groups than the grid has threads, and one that has several tiles of centres."""
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        check_search(gpu, np.sign(blobs(211, 5, 3)), np.sign(blobs(139, 5, 3)), 523, counts=(2,))
        check_search(gpu, np.sign(blobs(19, 35, 3)), np.sign(blobs(139, 35, 3)), counts=(2,))


def check_batch():
    Xs = [blobs(n, d, 9) for n in (141, 299) for d in (3, 24)]
    options = {"init": "random", "random_state": 0, "max_iter": 3}
    fits = (gpukm.fit_batch(Xs, 67, backend=each, **options) for each in BOTH)
    for found, expected in zip(*fits, strict=True):
        assert_same_bits(found, expected)


@contextmanager
def impatient_filters():
    """A search steps down to a finer screen whenever that pays, however small the search is."""
    planning = import_module("gpukm.backends.cuda.screens.planning")
    with mock.patch.object(planning, "_REDO_TERMS", 0):
        yield


def far_sparse_rows(n, d, seed=0):
    """Their norms are so large that the overlap leaves no digits of a distance."""
    rows = some_rows("sparse", n, d, np.float32, seed)
    rows[:, d // 2] = 3000.3
    return rows


def check_few_queries(gpu, rows, sparse=False):
    """The searches that can be made cheap for many rows. Most rows are of one component."""
    n, queries = len(rows), np.arange(19)
    index = gpu.neighbor_index(gpu.to_device(csr_array(rows) if sparse else rows))
    table = table_of(rows[queries], rows)
    ranked = np.argsort(table, axis=1, kind="stable")
    np.testing.assert_array_equal(index.nearest(queries, 5)[1], ranked[:, :5])

    components = np.where(np.arange(n) % 97 == 50, n - 1, 0).astype(np.int32)
    components[queries[::2]] = queries[::2]
    edges = np.where(components[queries, None] == components, np.inf, table)
    ceilings = np.full(n, np.inf)
    found = nearest_outside(index, queries, components, np.zeros(n), ceilings)
    np.minimum.at(ceilings, components[queries], edges.min(axis=1))
    lightest = edges.min(axis=1) == ceilings[components[queries]]
    np.testing.assert_equal(found, (ceilings, np.where(lightest, edges.argmin(axis=1), -1)))


def check_mutual(gpu, rows, measure=Measure.SQUARED, targets=96, batch=150):
    """Each row's nearest, in target blocks that the batches of queries do not line up with."""
    blocks = import_module("gpukm.backends.cuda.neighbors.target_blocks")
    with (
        mock.patch.object(blocks, "_MOST_TARGETS", targets),
        mock.patch.object(blocks.TargetBlocks, "batch_size", return_value=batch),
    ):
        index = gpu.neighbor_index(gpu.to_device(rows), measure)
        assert index._layout.suits_mutual()
        found = index.nearest(index.order, 5)
    table = table_of(rows[index.order], rows, measure)
    ranked = np.argsort(table, axis=1, kind="stable")[:, :5]
    np.testing.assert_equal(found, (np.take_along_axis(table, ranked, axis=1), ranked))


def check_neighbors():
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        check_searches(gpu, blobs(601, 3, 7), blobs(549, 3, 7, seed=1))
        with forced(Path(wgmma=False)):
            check_searches(gpu, blobs(75, 131, 3), blobs(19, 131, 3))
        with impatient_filters():
            far = (some_rows("far", n, 67, np.float32, seed=n) for n in (203, 139))
            check_searches(gpu, *far)
            far = (far_sparse_rows(n, 259, seed=n) for n in (171, 19))
            check_searches(gpu, *far, sparse=True)
        check_few_queries(gpu, blobs(4111, 3, 7))
        check_mutual(gpu, blobs(211, 35, 3))
        check_merges(gpu, blobs(75, 35, 3), blobs(19, 35, 3))
        rows = some_rows("sparse", 1709, 35, np.float32)  # a bitmask then has over 32 words
        check_few_queries(gpu, rows)
        check_few_queries(gpu, rows, sparse=True)


def assert_same_density(found, expected):
    """Of two fits by DBSCAN or by HDBSCAN."""
    assert found.n_clusters == expected.n_clusters
    names = "spanning_tree", "core_distances", "probabilities", "outlier_scores"
    for name in ("labels", *(["core_indices"] if hasattr(expected, "eps") else names)):
        np.testing.assert_array_equal(
            on_host(getattr(found, name), name), getattr(expected, name), name, strict=True
        )


@contextmanager
def on_axes():
    """The leading axes are tried however few the rows, and are chosen from all of them."""
    rows = mock.patch.object(axes, "sample_rows", lambda n, *_: np.arange(1344) % n)
    with forced(Path(axes=True)), rows, mock.patch.object(axes, "_MOST_LEFT", 1):
        yield


def flat_rows(n, d, noise=0.01):
    """Nearly all their variance is in ten directions."""
    random = np.random.default_rng(0)
    X = blobs(n, 10, 9) @ random.normal(size=(10, d))
    return (X + random.normal(0, noise, (n, d))).astype(np.float32)


def check_axes():
    X = flat_rows(139, 67)
    with on_axes():
        check_fit(X, 19, {"init": X[:19]})


def check_density():
    X = blobs(211, 3, 7)
    for options in ({"method": "dbscan", "eps": 1.0}, {"method": "hdbscan"}):
        assert_same_density(*(gpukm.fit(X, backend=each, **options) for each in BOTH))


def check_communities():
    X = blobs(67, 3, 2, spread=3)
    for method in ("leiden", "spectral"):
        fits = (gpukm.fit(X, 3, method=method, random_state=0, backend=each) for each in BOTH)
        np.testing.assert_array_equal(*(each.labels for each in fits))


def check_hierarchy():
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        check_first_round(gpu, blobs(33 * 1024 + 5, 2, 7), 19)
        check_first_round(gpu, blobs(139, 35, 3), 139)
        check_table(gpu, blobs(43, 35, 3), np.ones(43), Linkage.AVERAGE, Measure.EUCLIDEAN)
    X = np.repeat(blobs(67, 3, 7), 2, axis=0) + blobs(134, 3, 1) / 1000  # 67 merge at once
    for rows, metric in ((X, "euclidean"), (cdist(X, X), "precomputed")):
        trees = (gpukm.linkage(rows, "ward", metric, backend=each) for each in BOTH)
        np.testing.assert_array_equal(*trees)


def check_mixtures():
    """With more components than a warp has lanes, and a few that have many rows."""
    for n, d, k, options in [
        (37, 3, 35, {"covariance": "diag", "reg_covar": 1.0}),
        (19, 35, 2, {"covariance": "tied", "init": "random-shares"}),
        (547, 7, 67, {"covariance": "full", "reg_covar": 0.01}),
    ]:
        X = blobs(n, d, 2)
        options = {"init": X[:k], "max_iter": 1, "random_state": 0} | options
        fits = (gpukm.fit(X, k, method="mixture", backend=each, **options) for each in BOTH)
        assert_same_mixture(*fits)


def check_scores():
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        check_sums(gpu, blobs(9, 35, 3), blobs(91, 35, 3), PairMetric.EUCLIDEAN, 17)
        check_sums(gpu, unit_vectors(9, 0), unit_vectors(11, 1), PairMetric.ARC, 0)
        sparse = csr_array(sparse_rows(43, 35, 3))
        check_sums(gpu, sparse[:23], sparse[23:], PairMetric.MANHATTAN, 17)


def main():
    import cupy

    # Without its pool, CuPy gives each array an allocation of its own, whose ends memcheck sees.
    cupy.cuda.set_allocator(None)
    with small_grids():
        for name, X, k, options in cases():
            print(name, flush=True)
            check_fit(X, k, options)
        check_device_rows(cupy)
        check_nearest()
        check_groups()
        check_batch()
        check_neighbors()
        check_axes()
        check_density()
        check_communities()
        check_hierarchy()
        check_mixtures()
        check_scores()
    print("Every case equals NumPy, bit for bit.")


if __name__ == "__main__":
    main()
