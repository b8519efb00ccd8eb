"""Agglomerative clustering against SciPy, and against exact arithmetic where there are ties."""

import re
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import haversine_distances

import gpukm
from gpukm.backends import host_backend
from gpukm.backends.protocol import Linkage, Measure
from gpukm.methods.hierarchy import merges as merging
from gpukm.methods.hierarchy import rounds
from gpukm.methods.hierarchy.rounds import merge_in_rounds
from gpukm.models.merge_tree import check_merges
from gpukm.run import Run
from tests.backends.lockstep import ignore
from tests.data import blobs, mnist, real, sparse_rows
from tests.oracles import within

OF_ANY_METRIC = "single", "average", "complete", "weighted"
LINKAGES = "ward", *OF_ANY_METRIC, "centroid", "median"
CASES = [
    ("ward", "euclidean"),
    *product(OF_ANY_METRIC, ("euclidean", "cityblock", "cosine")),
    ("centroid", "euclidean"),
    ("median", "euclidean"),
]


def assert_is_scipys(found, expected, rtol=1e-9):
    np.testing.assert_array_equal(found[:, [0, 1, 3]], expected[:, [0, 1, 3]], strict=True)
    np.testing.assert_allclose(found[:, 2], expected[:, 2], rtol=rtol)


def assert_is_valid(merges, n, linkage="ward"):
    check_merges(merges, inversions=linkage in ("centroid", "median"))
    assert len(merges) == n - 1
    assert hierarchy.is_valid_linkage(merges)


@pytest.mark.parametrize(("linkage", "metric"), CASES)
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (40, np.float32)])
def test_it_has_scipys_merges_and_heights(linkage, metric, d, dtype):
    X = blobs(150, d, 4, dtype=dtype)
    assert_is_scipys(gpukm.linkage(X, linkage, metric), hierarchy.linkage(X, linkage, metric))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_precomputed_distances_square_or_condensed(linkage):
    distances = pdist(blobs(80, 5, 3))
    expected = hierarchy.linkage(distances, linkage)
    assert_is_scipys(gpukm.linkage(distances, linkage), expected)
    assert_is_scipys(
        found := gpukm.linkage(squareform(distances), linkage, "precomputed"), expected
    )
    triangle = np.triu(squareform(distances))
    np.testing.assert_array_equal(gpukm.linkage(triangle, linkage, "precomputed"), found)


@pytest.mark.parametrize("linkage", OF_ANY_METRIC)
def test_distances_that_rounding_took_below_zero_merge_at_zero(linkage):
    assert gpukm.linkage([-1e-16, 1, 1], linkage)[:, 2].tolist() == [0, 1]


def cubic(one, other):
    return np.abs(one - other).sum() ** 3


@pytest.mark.parametrize(
    ("linkage", "metric"),
    [
        ("single", "canberra"),
        ("average", "mahalanobis"),
        ("complete", cubic),
        ("weighted", "sqeuclidean"),
    ],
)
def test_any_metric_of_pdist_on_rows_as_they_are_preprocessed(linkage, metric):
    X = blobs(40, 3, 3, dtype=np.float64)
    expected = hierarchy.linkage(X, linkage, metric)
    assert_is_scipys(gpukm.linkage(csr_array(X), linkage, metric), expected)
    gappy = np.insert(X, 5, np.nan, axis=0)
    found = gpukm.linkage(gappy, linkage, metric, scale="standard", missing="drop")
    assert_is_scipys(found, hierarchy.linkage((X - X.mean(0)) / X.std(0), linkage, metric))


@pytest.mark.parametrize(("linkage", "metric"), [*CASES[::3], ("average", "canberra"), CASES[-1]])
def test_optimal_ordering_is_scipys(linkage, metric):
    X = blobs(40, 3, 3, dtype=np.float64)
    expected = hierarchy.linkage(X, linkage, metric, True)
    assert (expected[:, 0] > expected[:, 1]).any()
    for given in (X, csr_array(X), pdist(X, metric)):
        assert_is_scipys(gpukm.linkage(given, linkage, metric, True), expected)


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**40])
def test_optimal_ordering_does_not_depend_on_the_units(scale):
    X = blobs(40, 3, 3, dtype=np.float64)
    found, expected = (gpukm.linkage(each, optimal_ordering=True) for each in (X * scale, X))
    np.testing.assert_array_equal(found, expected * [1, 1, scale, 1])


@pytest.mark.parametrize("linkage", ["weighted", "centroid", "median"])
def test_copies_count_only_for_a_centroid(linkage):
    X = blobs(25, 3, 3, dtype=np.float64)[np.random.default_rng(0).integers(0, 25, 70)]
    found, expected = gpukm.linkage(X, linkage), hierarchy.linkage(X, linkage)
    np.testing.assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), atol=1e-9)
    np.testing.assert_array_equal(found[:, :2], gpukm.linkage(pdist(X), linkage)[:, :2])


@pytest.mark.parametrize("linkage", ["single", "complete", "weighted"])
def test_haversine(linkage):
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (70, 2))
    expected = hierarchy.linkage(squareform(haversine_distances(places), checks=False), linkage)
    assert_is_scipys(gpukm.linkage(places, linkage, "haversine"), expected)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("d", [2, 40])
def test_groups_far_from_the_origin_and_from_each_other(linkage, d):
    offsets = np.repeat([-1e11, 1e11, 3e11], 40)[:, None]
    X = np.random.default_rng(0).normal(0, 30, (120, d)) + offsets
    found, expected = gpukm.linkage(X, linkage), hierarchy.linkage(X, linkage)
    assert_is_scipys(found[:-2], expected[:-2])
    np.testing.assert_allclose(found[-2:, 2], expected[-2:, 2], rtol=1e-9)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("scale", [1e-90, 1e-30, 1e30, 1e90])
def test_any_range_and_one_far_row(linkage, scale):
    X = blobs(50, 3, 3, dtype=np.float64) * scale
    X[7] *= 1e6
    X = X.astype(np.float32) if 1e-40 < scale < 1e40 else X
    assert_is_scipys(gpukm.linkage(X, linkage), hierarchy.linkage(X, linkage))


def exact_cost(linkage, A, B):
    if linkage == "ward":
        gaps = (len(B) * A.sum(axis=0) - len(A) * B.sum(axis=0)).tolist()
        return Fraction(2 * sum(gap * gap for gap in gaps), len(A) * len(B) * (len(A) + len(B)))
    distances = np.abs(A[:, None] - B).sum(axis=2)
    if linkage == "complete":
        return Fraction(int(distances.max()))
    return Fraction(int(distances.sum()), distances.size)


def merged_greedily(X, linkage):
    """One merge at a time: the least cost, then the lowest first row, then the other's."""
    rows, names, merges = {row: [row] for row in range(len(X))}, list(range(len(X))), []
    costs = {
        pair: exact_cost(linkage, X[[pair[0]]], X[[pair[1]]]) for pair in combinations(rows, 2)
    }
    while costs:
        cost, (low, high) = min((cost, pair) for pair, cost in costs.items())
        rows[low] += rows.pop(high)
        height = np.sqrt(float(cost)) if linkage == "ward" else float(cost)
        merges.append([*sorted([names[low], names[high]]), height, len(rows[low])])
        names[low] = len(X) + len(merges) - 1
        costs = {
            pair: exact_cost(linkage, X[rows[pair[0]]], X[rows[pair[1]]]) if low in pair else cost
            for pair, cost in costs.items()
            if high not in pair
        }
    return np.array(merges)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
@pytest.mark.parametrize(("d", "levels"), [(2, 6), (6, 2)])
def test_ties_go_to_the_lowest_first_rows(linkage, d, levels):
    X = np.random.default_rng(d).integers(0, levels, (45, d))
    found = gpukm.linkage(X, linkage, "euclidean" if linkage == "ward" else "manhattan")
    np.testing.assert_array_equal(found, merged_greedily(X, linkage))


def test_ties_of_single_linkage_go_to_the_lowest_pair_of_rows():
    expected = [[0, 3, 1, 2], [1, 2, 1, 2], [4, 5, 1, 4]]
    np.testing.assert_array_equal(gpukm.linkage([[0], [3], [2], [1]], "single"), expected)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_one_row_two_rows_and_equal_rows(linkage):
    assert gpukm.linkage([[1.0, 2]], linkage, optimal_ordering=True).shape == (0, 4)
    assert gpukm.fit([[1.0, 2]], 1, method="agglomerative", linkage=linkage).labels.tolist() == [0]
    assert gpukm.linkage([[0, 0], [3, 4]], linkage).tolist() == [[0, 1, 5, 2]]
    merges = gpukm.linkage(np.full((20_000, 3), 0.1), linkage, memory_limit="60MB")
    assert merges[:2].tolist() == [[0, 1, 0, 2], [2, 20_000, 0, 3]]
    assert merges[-1].tolist() == [19_999, 39_997, 0, 20_000]


@pytest.mark.parametrize("linkage", OF_ANY_METRIC)
def test_a_row_of_zeros_is_at_cosine_distance_1_from_every_other(linkage):
    X = [[1, 0], [0, 0], [50, 0], [0, 0], [3, 4]]
    np.testing.assert_allclose(gpukm.linkage(X, linkage, "cosine")[:, 2], [0, 0.4, 1, 1])


@pytest.mark.parametrize(("linkage", "metric"), [CASES[0], *CASES[1::3], ("average", "cosine")])
def test_sparse_rows_give_what_dense_ones_do(linkage, metric):
    X = sparse_rows(60, 40, 3)
    found = gpukm.linkage(csr_array(X), linkage, metric)
    np.testing.assert_array_equal(found, gpukm.linkage(X, linkage, metric))


@pytest.mark.parametrize(
    ("scale", "offset", "has_table"),
    [(1, 0, True), (-3, 2**20, True), (0.1, 0, False), (2**14, 0, False)],
)
def test_tied_integers_get_a_table_of_pairs_which_changes_no_bit(
    monkeypatch, scale, offset, has_table
):
    """The table is exact only for small integers."""
    categories = np.random.default_rng(0).integers(0, 90, 130)
    X = (np.eye(90)[categories] * scale + offset).astype(np.float32)
    choices, prefers_table = [], merging.prefers_table

    def noted(*arguments):
        choices.append(prefers_table(*arguments))
        return choices[-1]

    monkeypatch.setattr(merging, "prefers_table", noted)
    found = gpukm.linkage(X, "ward")
    assert choices == [has_table]
    monkeypatch.setattr(merging, "prefers_table", lambda *_: False)
    np.testing.assert_array_equal(found, gpukm.linkage(X, "ward"))


class Counted:
    def __init__(self, clusters):
        self.nearest_of, self.merge, self.queries = clusters.nearest, clusters.merge, 0

    def nearest(self, queries):
        self.queries += len(queries)
        return self.nearest_of(queries)


@pytest.mark.parametrize("shape", ["growing gaps", "shrinking gaps", "star"])
def test_searches_stay_few_when_each_round_has_one_merge(shape):
    """In a star, every row is nearest to the one cluster that grows."""
    n, backend = 300, host_backend()
    lengths = 1.01 ** np.arange(n)
    X = np.diag(lengths) if shape == "star" else np.cumsum(lengths)[:, None]
    X = X[::-1].copy() if shape == "shrinking gaps" else X
    table = backend.pair_table(X, np.ones(n), Linkage.AVERAGE, Measure.EUCLIDEAN, ignore)
    _, heights = merge_in_rounds(backend, counted := Counted(table), n, ignore)
    np.testing.assert_allclose(np.sort(heights), hierarchy.linkage(X, "average")[:, 2], rtol=1e-9)
    assert counted.queries < 12 * n


class Unreducible:
    """Random costs, drawn again after each merge: far worse than any rounding."""

    def __init__(self, m):
        self.random = np.random.default_rng(0)
        self.costs = squareform(self.random.integers(1, 9, m * (m - 1) // 2).astype(float))
        np.fill_diagonal(self.costs, np.inf)

    def nearest(self, queries):
        return self.costs[queries].min(axis=1), self.costs[queries].argmin(axis=1).astype(np.int32)

    def merge(self, kept, absorbed):
        self.costs[absorbed] = self.costs[:, absorbed] = np.inf
        for cluster in kept:
            drawn = self.random.integers(1, 9, len(self.costs))
            new = np.where(self.costs[cluster] < np.inf, drawn, np.inf)
            self.costs[cluster] = self.costs[:, cluster] = new


def test_rounds_end_with_rising_heights_even_if_merging_brings_clusters_nearer():
    parents, heights = merge_in_rounds(host_backend(), Unreducible(150), 150, ignore)
    assert (parents <= np.arange(149)).all()
    assert (heights <= np.append(np.inf, heights)[parents]).all()


def test_a_table_that_does_not_fit_is_refused_with_a_limit_that_will_do():
    X = blobs(900, 2, 3)
    with pytest.raises(
        MemoryError, match=r"900 distinct rows.*'ward'.*'single'.*'cosine'"
    ) as error:
        gpukm.linkage(X, "complete", memory_limit="2MB")
    needed = int(re.search(r"needs ([\d,]+) bytes", str(error.value))[1].replace(",", ""))
    assert needed < 1.5 * 4 * 900**2
    assert_is_valid(gpukm.linkage(X, "complete", memory_limit=needed), 900)
    for linkage, metric in [("ward", "euclidean"), ("single", "euclidean"), ("average", "cosine")]:
        assert_is_valid(gpukm.linkage(X, linkage, metric, memory_limit="2MB"), 900)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "median"}, "300 distinct rows"),
        ({"method": "average", "metric": "canberra"}, "'canberra' takes a table"),
        ({"optimal_ordering": True}, "optimal_ordering holds"),
    ],
)
def test_other_tables_are_refused_likewise(options, message):
    X = blobs(300, 2, 3)
    with pytest.raises(MemoryError, match=message) as error:
        gpukm.linkage(X, **options, memory_limit="400kB")
    needed = int(re.search(r"needs ([\d,]+) bytes", str(error.value))[1].replace(",", ""))
    with within(needed):
        assert len(gpukm.linkage(X, **options, memory_limit=needed)) == 299


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "k, or distance_threshold"),
        ({"k": 2, "distance_threshold": 1}, ValueError, "not both"),
        ({"k": 10}, ValueError, "only 9 rows"),
        ({"k": 2, "linkage": "mean"}, ValueError, "linkage must be one of"),
        ({"k": 2, "metric": "cosine"}, ValueError, "for 'cosine', linkage must be 'single'"),
        ({"k": 2, "metric": "haversine", "linkage": "average"}, ValueError, "or 'complete'"),
        ({"k": 2, "metric": "precomputed"}, ValueError, "a column for each"),
        ({"k": 2, "sample_weight": np.ones(9)}, ValueError, "no sample_weight"),
        ({"k": 2, "checkpoint": "fit.checkpoint"}, ValueError, "no checkpoint"),
    ],
)
def test_refusals(options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        gpukm.fit(blobs(9, 2, 2), method="agglomerative", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "symmetric"),
        ([[0, -1], [-1, 0]], {"metric": "precomputed"}, "Negative"),
        (csr_array(np.ones((2, 2))), {"metric": "precomputed"}, "must be dense"),
        (np.ones(4), {}, "condensed distances"),
        ([[0], [np.nan]], {}, "missing value"),
        ([[0, 0], [2, 0]], {"metric": "precomputed"}, "symmetric"),
        ([[0], [1]], {"method": "mean"}, "method must be one of"),
        ([[0], [1]], {"method": "median", "metric": "canberra"}, "only Euclidean"),
        ([[0], [1]], {"method": "centroid", "metric": "cityblock"}, "takes the metric 'euclidean'"),
        ([[0], [1]], {"metric": "nearness"}, "nearness"),
        ([[1], [0], [0]], {"metric": "braycurtis"}, "rows 1 and 2 is nan"),
        (
            csr_array(np.ones((2, 2))),
            {"method": "single", "metric": "precomputed", "optimal_ordering": True},
            "must be dense",
        ),
    ],
)
def test_linkage_refuses(X, options, message):
    with pytest.raises(ValueError, match=message):
        gpukm.linkage(X, **{"method": "average"} | options)


@pytest.mark.slow
@pytest.mark.parametrize(("linkage", "metric"), [*CASES[:2], ("average", "cosine")])
def test_memory_is_linear(linkage, metric):
    """The table would take 1.6 GB."""
    X = blobs(20_000, 40, 30)
    with within(6e7):
        merges = gpukm.linkage(X, linkage, metric, backend="numpy", memory_limit="60MB")
    assert_is_valid(merges, len(X))


def test_a_long_search_reports_its_progress_and_changes_nothing(monkeypatch):
    X, shares = blobs(300, 3, 3), []
    expected = gpukm.linkage(X)
    monkeypatch.setattr(rounds, "_PIECE_VALUES", 40 * X.size)
    monkeypatch.setattr(Run, "show_stage", lambda _, name, share: shares.append((name, share)))
    np.testing.assert_array_equal(gpukm.linkage(X), expected)
    merging = [share for name, share in shares if name == "merging"]
    assert merging == sorted(merging)
    assert len({share for share in merging if share < 0.25}) >= 6


@pytest.mark.parametrize("linkage", ["average", "median"])
def test_progress_is_reported_for_each_stage(monkeypatch, linkage):
    shares = {}
    monkeypatch.setattr(Run, "show_stage", lambda _, name, share: shares.update({name: share}))
    gpukm.linkage(blobs(30, 2, 2), linkage)
    assert shares["distances"] == 1
    assert shares["merging"] > 0.99


@pytest.mark.parametrize(
    ("linkage", "metric"), [*CASES[:2], CASES[4], CASES[6], CASES[7], *CASES[12:14]]
)
def test_rows_on_a_gpu_give_the_same_bits_there(cuda, linkage, metric):
    import cupy

    X = blobs(40, 3, 3)[np.arange(45) % 40]
    X[3] = 0
    found = gpukm.linkage(cupy.asarray(X), linkage, metric).get()
    np.testing.assert_array_equal(found, gpukm.linkage(X, linkage, metric, backend="numpy"))


@pytest.mark.gpu
@pytest.mark.parametrize(("linkage", "metric"), [CASES[0], CASES[6], CASES[7]])
@pytest.mark.parametrize("d", [3, 100])
def test_enough_rows_for_a_gpus_blocks_to_race(linkage, metric, d):
    X = blobs(2500, d, 9)
    np.testing.assert_array_equal(
        *(gpukm.linkage(X, linkage, metric, backend=each) for each in ("cuda", "numpy"))
    )


@pytest.mark.slow
@pytest.mark.parametrize("linkage", LINKAGES)
def test_real_data(linkage):
    X = mnist()[:1200]
    assert_is_scipys(gpukm.linkage(X, linkage), hierarchy.linkage(X, linkage))
    X = real("letter")[:5000]
    assert_is_valid(merges := gpukm.linkage(X, linkage), len(X), linkage)
    assert np.count_nonzero(merges[:, 2] == 0) == len(X) - len(np.unique(X, axis=0))
    if linkage == "ward":  # however the ties went, the merges add up to the sum of squares
        assert np.square(merges[:, 2]).sum() / 2 == pytest.approx(X.var(axis=0).sum() * len(X))


@pytest.mark.slow
def test_a_long_line_with_growing_gaps():
    X = np.square(np.arange(20_000.0))[:, None]
    assert_is_valid(merges := gpukm.linkage(X, "ward"), len(X))
    assert np.square(merges[:, 2]).sum() / 2 == pytest.approx(X.var() * len(X), rel=1e-12)
    np.testing.assert_array_equal(gpukm.linkage(X, "single")[:, 2], np.diff(X[:, 0]))
