"""What is particular to the neighbour searches on a GPU: their filters, batches and costs."""

from importlib import import_module

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from bench.gpu_paths import Path, forced
from gpukm.backends import select_backend
from gpukm.backends.protocol import Measure
from tests.backends.cuda.workload import (
    check_few_queries,
    check_mutual,
    far_sparse_rows,
    impatient_filters,
)
from tests.backends.test_neighbors import check_searches, some_rows, table_of

LAYOUTS = pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (40, np.float32)])
slow = pytest.mark.slow


@pytest.fixture
def gpu(cuda):
    gpu = select_backend(cuda, None, None)
    with gpu.activate():
        yield gpu


@pytest.fixture
def emulated_gpu(emulator):
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        yield gpu


def rows_and_others(kind, n, d, dtype):
    return some_rows(kind, n, d, dtype), some_rows(kind, 37, d, dtype, seed=1)


@pytest.mark.emulator
@pytest.mark.parametrize("kind", ["blobs", "far"])
def test_a_finer_filter_takes_over_only_where_the_last_is_too_coarse(emulator, emulated_gpu, kind):
    with impatient_filters():
        check_searches(emulated_gpu, *rows_and_others(kind, 170, 40, np.float32))
    assert emulator.launches["screen_tensor"]
    assert bool(emulator.launches["screen_simt"]) == (kind == "far")


@pytest.mark.emulator
def test_sparse_rows_that_cancel_are_merged(emulator, emulated_gpu):
    rows, others = far_sparse_rows(60, 40), far_sparse_rows(9, 40, seed=1)
    with impatient_filters():
        check_searches(emulated_gpu, rows, others, sparse=True)
    assert emulator.launches["filter_inverted"]
    assert emulator.launches["filter_merged"]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_target_block_of_several_runs(gpu, sparse):
    check_few_queries(gpu, some_rows("sparse", 1709, 20, np.float32), sparse)


@pytest.mark.parametrize(
    ("kind", "d", "dtype", "measure"),
    [
        ("blobs", 40, np.float32, Measure.SQUARED),
        pytest.param("far", 40, np.float32, Measure.SQUARED, marks=slow),
        pytest.param("ties", 20, np.float64, Measure.MANHATTAN, marks=slow),
        pytest.param("blobs", 20, np.float32, Measure.CHEBYSHEV, marks=slow),
    ],
)
def test_a_pair_serves_both_its_rows(gpu, kind, d, dtype, measure):
    """A few rows are far from the rest, so that only the targets' limits reach their neighbours."""
    rows = some_rows(kind, 230, d, dtype)
    rows[::23] *= 3
    with impatient_filters():
        check_mutual(gpu, rows, measure)


def test_sparse_rows_may_store_nothing(gpu):
    zeros = np.zeros((40, 70), np.float32)
    check_searches(gpu, zeros, some_rows("sparse", 5, 70, np.float32), sparse=True)


@LAYOUTS
def test_every_row_can_be_ranked(gpu, d, dtype):
    check_searches(gpu, *rows_and_others("ties", 70, d, dtype), count=70)


def test_queries_may_be_stored_in_another_type(gpu):
    rows, others = some_rows("ties", 70, 35, np.uint8), some_rows("blobs", 9, 35, np.float32)
    check_searches(gpu, rows, others / 4 + 1, Measure.MANHATTAN)


@pytest.mark.emulator
@pytest.mark.parametrize(("n", "d", "dtype"), [(900, 2, np.float64), (300, 40, np.float32)])
def test_batches_stay_in_the_budget_and_on_their_gpu(emulator, n, d, dtype):
    rows, shares, budget = some_rows("blobs", n, d, dtype), [], 300_000 if d == 2 else 2_000_000
    gpu = select_backend("cuda:1", budget, None)
    with gpu.activate():
        given = gpu.to_device(rows)
        gpu.neighbor_index(given).nearest(np.arange(1), 1)  # the budget leaves out a kernel's trial
        emulator.reset_counts()
        before = emulator.used
        index = gpu.neighbor_index(given, on_progress=shares.append)
        index.components(0.3, np.ones(n, bool))
        assert shares == sorted(shares)
        assert (shares[-1], len(set(shares)) > 4) == (1, True)
        found = index.nearest(index.order, 3)[1]
        allowed = n * gpu.index_bytes(d, rows[0].nbytes, False) + budget // 6
    assert emulator.peak - before <= allowed
    assert emulator.launches["sort_nearest"] > 1
    assert emulator.devices == {1}
    table = table_of(rows[index.order], rows)
    assert np.array_equal(found, np.argsort(table, axis=1, kind="stable")[:, :3])


def bytes_a_row(emulator, gpu, rows, search):
    index = gpu.neighbor_index(gpu.to_device(rows))
    index.nearest(index.order[:1], 1)  # which runs any trial
    emulator.reset_counts()
    search(index, len(rows))
    return emulator.bytes_read.total() / len(rows)


@pytest.mark.emulator
@LAYOUTS
def test_rows_that_are_all_neighbours_cost_the_same_each(emulator, emulated_gpu, d, dtype):
    def cluster(index, n):
        assert (index.weight_within(1e9, None, 5) == 5).all()
        assert not index.components(1e9, np.ones(n, bool)).any()
        assert not index.least_label(index.order, 1e9, np.zeros(n, np.int32)).any()

    few, many = (
        bytes_a_row(emulator, emulated_gpu, some_rows("blobs", n, d, dtype), cluster)
        for n in ((512, 4096) if d == 2 else (128, 640))
    )
    assert many < 1.5 * few


@pytest.mark.emulator
def test_a_search_that_is_answered_skips_the_other_target_blocks(
    emulator, emulated_gpu, monkeypatch
):
    blocks = import_module("gpukm.backends.cuda.neighbors.target_blocks")
    monkeypatch.setattr(blocks, "_GROWTH", 1)  # 20 blocks of 32 rows
    monkeypatch.setattr(blocks.TargetBlocks, "batch_size", lambda *_: 320)
    rows = emulated_gpu.to_device(some_rows("blobs", 640, 40, np.float32))
    index = emulated_gpu.neighbor_index(rows)
    assert (index.weight_within(1e9, None, 5) == 5).all()
    assert not index.components(1e9, np.ones(640, bool)).any()
    # For each question and batch: the first target block, the second, and the rest at once.
    assert emulator.launches["list_queries"] == 2 * 2 * 3


@pytest.mark.emulator
def test_far_rows_do_not_spoil_the_tree(emulator, emulated_gpu):
    rows = some_rows("blobs", 2048, 2, np.float64)
    spoilt = rows + 1e9 * (np.arange(2048) % 2)[:, None]
    spoilt[:2] = [[-1e30, 0], [0, 1e30]]
    plain, far = (
        bytes_a_row(emulator, emulated_gpu, each, lambda index, _: index.nearest(index.order, 3))
        for each in (rows, spoilt)
    )
    assert far < 1.5 * plain
    assert plain < rows.nbytes / 3


# Just before each atomicCAS, "another thread" gives that root the parent 0.
RACE = """
#define atomicCAS(root, high, low) (*(root) = 0, atomicCAS(root, high, low))
%s
extern "C" __global__ void race(int* parents) { if (threadIdx.x == 0) unite(parents, 1, 2); }
"""


@pytest.mark.emulator
def test_a_union_that_loses_a_race_tries_again(emulator):
    import cupy

    loader = import_module("gpukm.backends.cuda.launch.loader")
    module = cupy.RawModule(code=RACE % loader.Variant.of("neighbors/union_find.cuh").source())
    parents = cupy.asarray(np.arange(4, dtype=np.int32))
    module.get_function("race")((1,), (32,), (parents,))
    assert parents.get().tolist() == [0, 0, 0, 3]


@slow
@pytest.mark.parametrize(
    ("d", "dtype", "measure"),
    [
        (1, np.float16, Measure.SQUARED),
        (4, np.float32, Measure.SQUARED),
        (8, np.float64, Measure.SQUARED),
        (9, np.float16, Measure.SQUARED),
        (70, np.uint8, Measure.SQUARED),
        (70, np.float64, Measure.SQUARED),
        (19, np.float64, Measure.MANHATTAN),
    ],
)
def test_other_types_and_widths(gpu, d, dtype, measure):
    kind = "ties" if dtype == np.uint8 else "blobs"
    check_searches(gpu, *rows_and_others(kind, 100, d, dtype), measure)


@slow
def test_large_clusters_in_long_target_blocks(gpu):
    rows = some_rows("blobs", 500, 10, np.float32)
    index, within = gpu.neighbor_index(gpu.to_device(rows)), table_of(rows, rows) <= 12
    members = np.arange(500) % 7 > 0
    groups = connected_components(within & members & members[:, None])[1]
    lowest = np.where(members, np.unique(groups, return_index=True)[1][groups], -1)
    assert np.array_equal(index.components(12.0, members), lowest)
    least = np.where(within & members, lowest, 500).min(axis=1)
    found = index.least_label(np.arange(500), 12.0, lowest)
    assert np.array_equal(found, np.where(least < 500, least, -1))


@slow
def test_sparse_float64_rows_by_manhattan_distance(gpu):
    check_searches(
        gpu, *rows_and_others("sparse", 70, 70, np.float64), Measure.MANHATTAN, sparse=True
    )


@slow
@pytest.mark.parametrize(("d", "sparse"), [(2, False), (70, False), (20, True)])
@pytest.mark.parametrize(("scale", "outlier"), [(1e30, 1), (1e-41, 1), (1, 1e9), (1e-30, 1e60)])
def test_values_of_any_size(gpu, d, sparse, scale, outlier):
    rows, others = rows_and_others("sparse" if sparse else "blobs", 50, d, np.float64)
    rows[7] *= outlier
    others[7] *= outlier
    with impatient_filters():
        given = ((each * scale).astype(np.float32) for each in (rows, others))
        check_searches(gpu, *given, sparse=sparse)


@slow
def test_without_wgmma(gpu):
    with forced(Path(wgmma=False)), impatient_filters():
        check_searches(gpu, *rows_and_others("far", 170, 70, np.float32))


@pytest.mark.emulator
def test_without_tensor_cores(emulator, emulated_gpu):
    emulated_gpu.limits = emulated_gpu.limits._replace(capability=75)
    check_searches(emulated_gpu, *rows_and_others("blobs", 70, 40, np.float32))
    assert not emulator.launches["screen_tensor"]


@pytest.mark.emulator
@slow
def test_a_filter_that_fails_its_trial_is_not_used(
    emulator, emulated_gpu, monkeypatch, break_kernel
):
    monkeypatch.setattr(import_module("gpukm.backends.cuda.screens.choice"), "_verdicts", {})
    break_kernel("[fragment][i % 2 * 2 + odd]", "[fragment][i % 2 * 2]")
    emulated_gpu.limits = emulated_gpu.limits._replace(capability=80)
    rows = emulated_gpu.to_device(np.zeros((40, 40), np.float32))
    index = emulated_gpu.neighbor_index(rows)
    with pytest.warns(RuntimeWarning, match="in its trial"):
        index.nearest(index.order, 1)
    emulator.reset_counts()
    assert (index.weight_within(0.0, None, 99) == 40).all()
    assert not emulator.launches["screen_tensor"]
