"""No input is a slow case: what labelling, seeding and the searches ask of a GPU, by counts."""

from importlib import import_module

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from bench.gpu_kernels import H100
from gpukm.backends import host_backend, select_backend
from gpukm.backends.cuda.screens import planning
from gpukm.backends.protocol import Block, Linkage, Measure
from gpukm.methods.centroid import seeding, seeding_plan
from tests import oracles
from tests.backends.cuda.test_screens import counters_of
from tests.backends.cuda.workload import far_sparse_rows, impatient_filters, unscaled
from tests.backends.test_k_nearest import check as check_k_nearest
from tests.backends.test_neighbors import table_of
from tests.data import blobs, mnist, sparse_rows

pytestmark = pytest.mark.emulator


@pytest.fixture
def gpu(emulator):
    gpu = select_backend("cuda", None, None)
    with gpu.activate():
        yield gpu


def one_large_column(n, d):
    return np.random.default_rng(0).normal(size=(n, d)).astype(np.float32) * np.float32(
        [1000] + [1] * (d - 1)
    )


@pytest.mark.parametrize(("make", "steps_down"), [(unscaled, True), (one_large_column, False)])
def test_rows_that_float16_cannot_rank_are_settled_in_float32_and_pruned(
    gpu, break_kernel, make, steps_down
):
    break_kernel("distance_to(rows, row, centers, chosen)", "0")  # so no row may need it
    X, centers = np.split(make(512 + 256, 16), [512])
    assignment = gpu.assignment(Block(gpu.to_device(X)), 256, prune=True)
    assignment.relabel(gpu.to_device(centers))
    np.testing.assert_array_equal(assignment.labels.get(), oracles.nearest(X, centers))
    counters = counters_of(assignment)
    assert counters["crowded"] + counters["doubtful"] >= 256
    assert (counters["doubtful"] < 10) == steps_down
    assignment.relabel(gpu.to_device(centers + np.float32(1e-3)))
    assert counters_of(assignment)["active"] < 51


def test_a_few_crowded_rows_do_not_wait_for_direct_differences(emulator, gpu):
    X, centers = map(gpu.to_device, np.split(unscaled(8 + 256, 16), [8]))
    gpu.nearest(X, centers)
    assert emulator.bytes_written["lay_out_centers"] == 0


@pytest.fixture
def survivors(emulator, monkeypatch):
    """For each screening in a search: how many pairs it left, beyond the guesses."""
    planning, found = import_module("gpukm.backends.cuda.screens.planning"), []
    rule = planning.steps_down
    monkeypatch.setattr(
        planning, "steps_down", lambda *given: found.append(given[1]) or rule(*given)
    )
    return found


@pytest.mark.parametrize(("rows", "screenings"), [(blobs(576, 24, 3), 1), (unscaled(576, 24), 2)])
def test_the_nearest_few_recheck_few_more_and_store_no_products(
    emulator, gpu, survivors, rows, screenings
):
    prices = np.random.default_rng(0).normal(0, 5, 512)
    with impatient_filters():
        check_k_nearest(
            gpu, rows[:64], rows[64:], 4, prices=prices, weights=np.geomspace(0.5, 2, 64)
        )
        emulator.reset_counts()
        check_k_nearest(gpu, rows[:64], rows[64:], 4, prices=prices)
    assert len(survivors) == 2 * screenings
    assert max(survivors[screenings - 1 :: screenings]) < 64
    assert emulator.bytes_written["screen_tensor"] < 1.2 * 64 * 512


@pytest.mark.parametrize("linkage", [Linkage.WARD, Linkage.AVERAGE])
def test_a_clusters_search_rechecks_few_whatever_the_sizes(gpu, survivors, linkage):
    X, sizes = blobs(300, 24, 1), np.where(np.arange(300) % 3, 1000.0, 1.0)
    given = np.arange(300), sizes, linkage, X.dtype
    with (host := host_backend()).activate():
        expected = host.cluster_means(X, *given).nearest(queries := np.arange(64, dtype=np.int32))
    np.testing.assert_equal(gpu.cluster_means(gpu.to_device(X), *given).nearest(queries), expected)
    assert survivors[-1] < 32


@pytest.mark.parametrize("measure", [Measure.SQUARED, Measure.MANHATTAN])
def test_sparse_rows_are_screened_for_their_nearest_too(gpu, survivors, measure):
    X = sparse_rows(140, 40, 9)
    check_k_nearest(gpu, csr_array(X[:40]), X[40:], 3, measure)
    assert survivors[0] < 40


class Waits:
    """Counts the waits of seeding's operations, as a GPU would have them, on any backend."""

    EACH = (("to_host", 1), ("total", 1), ("draw_by_cost", 2), ("pairs_within", 2))

    def __init__(self, monkeypatch, backend_type):
        self.count = 0
        for name, waits in self.EACH:
            monkeypatch.setattr(
                backend_type, name, self.counted(getattr(backend_type, name), waits)
            )

    def counted(self, operation, waits):
        def call(*given):
            self.count += waits
            result = operation(*given)
            if hasattr(result, "offsets"):  # a pair search may step down, and so wait again
                (n, d), k = given[1].shape, len(given[2])
                self.count += planning.steps_down(
                    H100, len(result.rows), n * k, d, planning.DIRECT_COST
                )
            return result

        return call


def waits_in_seeding(monkeypatch, X, k, backend, count):
    """How much `count()` grows from the first pass's sample to the last seed."""
    found = []

    def recorded(given, key):
        before, given.head_start._collected = count(), {}
        seeds = seeding.kmeans_plus_plus(given, key)
        found.append(count() - before)
        return seeds

    monkeypatch.setitem(seeding.SEEDINGS, "k-means++", recorded)
    gpukm.fit(X, k, max_iter=1, random_state=0, backend=backend)
    return found[0]


def test_seeding_waits_only_for_its_samples_and_lists_and_multiplies_on_tensor_cores(
    emulator, monkeypatch
):
    monkeypatch.setattr(seeding_plan, "_EXACT_ROWS", 0)
    X = blobs(300, 16, 6)
    waits = [
        waits_in_seeding(monkeypatch, X, 6, "cuda", lambda: emulator.counts["waits"]) for _ in "12"
    ]
    model = Waits(monkeypatch, import_module("gpukm.backends.cuda").CudaBackend)
    emulator.reset_counts()
    assert waits_in_seeding(monkeypatch, X, 6, "cuda", lambda: model.count) == waits[1]
    assert emulator.launches["mark_pairs"]
    assert not emulator.bytes_written["screen_simt"]


@pytest.mark.slow
def test_a_thousand_seeds_of_mnist_take_at_most_forty_waits(monkeypatch):
    """The emulator is too slow for this, so a CPU takes a GPU's batches."""
    cpu = type(host_backend())
    monkeypatch.setattr(cpu, "batch_bytes", 1 << 28)
    model = Waits(monkeypatch, cpu)
    assert waits_in_seeding(monkeypatch, mnist(), 1000, "numpy", lambda: model.count) <= 40


@pytest.fixture
def short_launches(emulator, monkeypatch):
    """Launches so short that even a small problem takes several."""
    monkeypatch.setattr("gpukm.backends.cuda.launch.limits.LAUNCH_CLOCKS", 256)


def test_labelling_and_transform_take_a_few_rows_a_launch(emulator, short_launches):
    X = unscaled(300, 16)
    options = {"init": X[:40], "max_iter": 2}
    found, expected = (gpukm.fit(X, 40, backend=name, **options) for name in ("cuda", "numpy"))
    oracles.assert_same_bits(found, expected)
    np.testing.assert_array_equal(found.transform(X[:9]), expected.transform(X[:9]))
    launches = emulator.launches
    assert launches["screen_tensor"] >= 2 * launches["track_centers"]
    assert launches["recheck"] > launches["screen_simt"] > 10 * launches["track_centers"]
    assert launches["all_distances"] > 10
    assert emulator.counts["waits"] > launches["recheck"]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_search_takes_a_few_queries_a_launch(emulator, gpu, short_launches, sparse):
    rows = far_sparse_rows(100, 40) if sparse else unscaled(100, 40)
    index, limit = (
        gpu.neighbor_index(gpu.to_device(csr_array(rows) if sparse else rows)),
        0.6 if sparse else 60,
    )
    with impatient_filters():
        totals = index.weight_within(limit, None, 100)
    assert np.array_equal(totals, (table_of(rows, rows) <= limit).sum(axis=1))
    for kernel in ("filter_merged" if sparse else "screen_simt", "recheck_candidates"):
        assert emulator.launches[kernel] > emulator.launches["count_candidates"]


def test_seeding_lists_a_few_pairs_a_launch(emulator, gpu, short_launches):
    X, limits = blobs(70, 40, 3), np.full(50, 90.0)
    found = gpu.pairs_within(gpu.to_device(X[:50]), gpu.to_device(X[50:]), limits, False, 1000)
    np.testing.assert_equal(found, host_backend().pairs_within(X[:50], X[50:], limits, False, 1000))
    assert emulator.launches["list_pairs"] > 3
