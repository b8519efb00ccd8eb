"""Limits, memory that is given back, and fits that run side by side."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

import gpukm
from gpukm.methods import METHODS
from tests.data import blobs
from tests.every_method import CENTROID_METHODS, assert_same_model, options_for
from tests.oracles import assert_same_bits, within

X = blobs(60, 12, 3)


@pytest.fixture
def no_collector():
    """A GPU's memory must not wait for the cycle collector."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.broadcast_to(np.float32(0), (2**32, 1)), "1 to 4,294,967,295 rows"),
        (csr_array((2, 2**24 + 1)), "1 to 16,777,216 columns"),
        (np.array([[1.0], [1e101]]), r"row 1 of X has 1e\+101.*at most 1e\+100"),
        (np.array([[0], [1e-101]]), "below 1e-100 in size: scale X up"),
    ],
)
def test_what_is_past_a_limit_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        gpukm.fit(rows, 2)


@pytest.mark.parametrize("limit", [1, 512, "8"])
def test_a_memory_limit_without_its_unit_is_refused(limit):
    model = gpukm.fit(X, 2)
    for call in (partial(gpukm.fit, k=2), partial(gpukm.choose_k, ks=[2]), model.predict):
        with pytest.raises(ValueError, match=f"raise it, or give it a unit, as in '{limit}GB'"):
            call(X, memory_limit=limit)


def test_a_limit_that_leaves_a_few_rows_a_block_is_refused_with_one_that_works():
    rows = blobs(50_000, 2, 2)
    with pytest.raises(MemoryError, match="raise memory_limit to 10,000,000 or more"):
        gpukm.fit(rows, 2, init=rows[:2], memory_limit="5kB")
    assert gpukm.fit(rows, 2, init=rows[:2], memory_limit=10**7).converged


@pytest.mark.parametrize("limit", [None, "1GB", "100000TB"])
@pytest.mark.parametrize(
    "method", [name for name in CENTROID_METHODS if METHODS[name].takes_sparse]
)
def test_centres_that_no_limit_has_room_for_are_refused_at_once(backend, method, limit):
    rows = csr_array((np.ones(10**5), np.arange(10**5), np.arange(10**5 + 1)), (10**5, 2**24))
    with within(1e7), pytest.raises(MemoryError, match=r"k = 100,000 centres .* use a smaller k"):
        gpukm.fit(rows, 10**5, method=method, backend=backend, memory_limit=limit)


@pytest.mark.emulator
def test_running_out_of_memory_for_the_centres_does_not_blame_the_limit(emulator, monkeypatch):
    rows = blobs(20, 2000, 3)
    monkeypatch.setattr(emulator, "memory", emulator.used + 400_000)
    with pytest.raises(MemoryError, match="for the centres and the samples: use a smaller k"):
        gpukm.fit(rows, 20, init=rows, backend="cuda", memory_limit="1GB")


@pytest.mark.parametrize("scale", [1e98, 1e-98])
def test_what_is_just_inside_them_works(backend, scale):
    rows = X.astype(np.float64)
    expected = gpukm.fit(rows, 3, random_state=0, backend="numpy")
    weights = np.full(60, 1e50 if scale > 1 else 1e-50)
    result = gpukm.fit(rows * scale, 3, random_state=0, sample_weight=weights, backend=backend)
    np.testing.assert_allclose(result.centers / scale, expected.centers)


@pytest.mark.emulator
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_leaves_nothing_on_the_device(emulator, no_collector, method, dtype):
    options, before = options_for(method, k=3, max_iter=2, batch_size=8, dim=4), emulator.used
    gpukm.fit(X.astype(dtype), backend="cuda", **options)
    assert emulator.used == before


def test_a_hundred_fits_leave_memory_flat(no_collector):
    rows, sizes = blobs(400, 200, 3), []
    tracemalloc.start()
    for method in [*METHODS] * 10:
        options = options_for(method, k=3, max_iter=1, covariance="diag")
        gpukm.fit(rows.copy(), backend="numpy", **options)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2 * len(METHODS) - 1] < 3 * rows.nbytes


@pytest.mark.gpu
def test_a_hundred_fits_leave_a_gpus_memory_flat(no_collector):
    import cupy

    sizes = []
    for method in [*METHODS] * 10:
        gpukm.fit(X, backend="cuda", **options_for(method, k=3))
        sizes.append(cupy.get_default_memory_pool().used_bytes())
    assert len(set(sizes)) == 1


@pytest.mark.emulator
def test_a_small_device_streams_by_itself(emulator, monkeypatch):
    rows = blobs(3000, 8, 3)
    monkeypatch.setattr(emulator, "memory", emulator.used + 250_000)
    options = {"init": rows[:3], "max_iter": 2}
    result = gpukm.fit(rows, 3, backend="cuda", **options)
    assert_same_bits(result, gpukm.fit(rows, 3, backend="numpy", **options))
    assert emulator.counts["bytes_up"] > 3 * rows.nbytes


@pytest.mark.emulator
def test_running_out_of_device_memory_is_a_clear_error_and_no_leak(emulator, no_collector):
    rows, before, whole = blobs(3000, 8, 3), emulator.used, emulator.memory
    try:
        for room in (50_000, 150_000, 300_000):
            emulator.memory = before + room
            with pytest.raises(MemoryError, match=r"cuda:0 ran out .* lower memory_limit"):
                gpukm.fit(rows, 3, init=rows[:3], backend="cuda", memory_limit="1GB")
            assert emulator.used == before
    finally:
        emulator.memory = whole


@pytest.mark.parametrize("where", ["numpy", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_fits_in_several_threads_do_not_disturb_each_other(where):
    rows, threads_before = blobs(2000, 20, 5, spread=3), threadpool_info()

    def fit(method):
        options = options_for(method, k=6, max_iter=8, eps=4)
        return gpukm.fit(rows, random_state=0, backend=where, **options)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, [*METHODS] * 2))
    for result in together:
        assert_same_model(result, fit(result.method))
    assert all(library in threadpool_info() for library in threads_before)


@pytest.mark.parametrize("disturbed", [False, True])
def test_a_fit_outlives_another_threads_wait_for_the_whole_gpu(cuda, monkeypatch, disturbed):
    import cupy

    from gpukm.backends.cuda.assignment import CudaAssignment

    follow, steps = CudaAssignment.follow, []

    def follow_and_disturb(*arguments):
        follow(*arguments)
        steps.append(None)
        if disturbed and len(steps) == 2:  # the one that is captured
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(lambda: cupy.cuda.Device().synchronize()).exception()

    monkeypatch.setattr(CudaAssignment, "follow", follow_and_disturb)
    rows = np.random.default_rng(0).random((300, 4), np.float32)
    options = {"init": rows[:5], "max_iter": 6, "tol": 0}
    result = gpukm.fit(rows, 5, backend=cuda, **options)
    assert_same_bits(result, gpukm.fit(rows, 5, backend="numpy", **options))
    assert result.n_iter == 6
    assert len(steps) > 6 if disturbed else len(steps) == 2
