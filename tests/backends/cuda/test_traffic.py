"""What an iteration asks of the GPU, counted on the emulator and read from the compiler."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

import gpukm
from bench import gpu_kernels
from gpukm.backends.cuda.launch.limits import Limits
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.planning import FLOAT16, INT8
from gpukm.backends.cuda.screens.task import Reducer
from tests.backends.cuda.variants import F32, SHARED_KIB
from tests.data import blobs

N, D, K = 256, 128, 6


def counted(emulator, X, **options):
    emulator.reset_counts()
    gpukm.fit(X, options.pop("k", K), backend="cuda", tol=0, **options)
    return emulator.counts, emulator.launches, emulator.bytes_read, emulator.bytes_written


@pytest.mark.emulator
def test_eight_more_iterations_cost_one_wait_and_no_allocation(emulator):
    X = np.random.default_rng(3).random((900, 2), np.float32) @ np.ones((2, 16), np.float32)
    assert gpukm.fit(X, K, init=X[:K], tol=0, backend="numpy").n_iter > 16
    counted(emulator, X, init=X[:K], max_iter=1)
    short, long = (counted(emulator, X, init=X[:K], max_iter=limit) for limit in (8, 16))
    assert long[0] - short[0] == Counter(waits=1, graph_launches=8, bytes_down=96)
    assert (long[1] - short[1]).total() == 8 * 13


@pytest.mark.emulator
@pytest.mark.parametrize(("dtype", "value_bytes"), [("f4", 2), ("f2", 2), ("u1", 1)])
def test_the_screen_reads_each_row_once_narrow_and_without_bank_conflicts(
    emulator, dtype, value_bytes
):
    X = blobs(N, D, K, dtype=np.dtype(dtype).type)
    model = gpukm.fit(X, K, backend="numpy", random_state=0)
    model.predict(X, backend="cuda")
    emulator.reset_counts()
    model.predict(X, backend="cuda")
    centers = N // 128 * 16 * D * 2  # each tile of rows reads a tile of them, which the cache holds
    assert 0 <= emulator.bytes_read["screen_tensor"] - N * D * value_bytes - centers < 400 * N
    assert emulator.bytes_written["screen_tensor"] < 16 * N  # no distance is stored
    assert emulator.counts["bank_conflicts"] == 0


@pytest.mark.emulator
def test_settled_rows_are_neither_screened_nor_summed_again(emulator):
    X = blobs(N, D, K)
    start = gpukm.fit(X, K, backend="numpy", random_state=0).centers + np.float32(0.01)
    counted(emulator, X, init=start, max_iter=1)
    one, two = (counted(emulator, X, init=start, max_iter=limit)[2] for limit in (1, 2))
    assert (two - one).total() < X.nbytes
    assert (two - one)["screen_tensor"] < X.nbytes / 20


@pytest.mark.emulator
def test_seeding_does_not_wait_for_each_centre(emulator):
    X = blobs(64, 3, 4)
    _, few, many = (counted(emulator, X, k=k, max_iter=1, random_state=0)[0] for k in (3, 3, 20))
    assert many["waits"] == few["waits"]


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("factor", "wgmma", "product"),
    [
        (FLOAT16, True, "HGMMA.64x128x16.F32"),
        (INT8, True, "IGMMA.64x128x32.S8.S8"),
        (FLOAT16, False, "HMMA.16816.F32"),
        (INT8, False, "IMMA.16832.S8.S8"),
    ],
)
def test_the_loop_over_tiles_stays_out_of_global_memory(factor, wgmma, product):
    tile = planning.choose_tile(gpu_kernels.H100, (10**6, 128), 1024, factor, factor, wgmma)
    cubin = gpu_kernels.compile_variant(gpu_kernels.tensor_variant(tile), 90).cubin
    code = gpu_kernels.disassemble(cubin, "screen_tensor")
    loop = {each.name for each in gpu_kernels.tile_loops(code)[-1]}
    assert product in loop
    assert not [name for name in loop if name.startswith(("LDG", "ST", "ATOM", "BAR"))]
    copies = {each.name for each in code if each.name.startswith("LDGSTS")}
    assert copies
    assert all(".128" in name for name in copies)
    if factor == FLOAT16 and wgmma:
        assert gpu_kernels.instructions_a_score(tile, code, 128)[0] < 4


@pytest.mark.parametrize("architecture", [80, 89, 90, 100, 120])
@pytest.mark.parametrize("factor", [FLOAT16, INT8])
@pytest.mark.parametrize("n", [1, 70_000, 2**30])
@pytest.mark.parametrize(("d", "k"), [(9, 1), (784, 100), (128, 4096), (16_384, 1_000_000)])
def test_every_plan_keeps_the_kernels_assumptions(architecture, factor, n, d, k):
    limits = Limits(architecture, 132, SHARED_KIB[architecture] << 10)
    tile = planning.choose_tile(limits, (n, d), k, factor, factor, planning.has_wgmma(limits))
    assert 2 <= tile.stages <= tile.row_buffers
    assert tile.shared_bytes <= limits.shared_bytes
    assert tile.centers % planning.GROUP == 0 or k <= tile.centers
    assert tile.wgmma == (architecture == 90 and k > 64)


def machine_code(variant, kernel, architecture):
    return gpu_kernels.disassemble(gpu_kernels.compile_variant(variant, architecture).cubin, kernel)


@pytest.mark.nvrtc
@pytest.mark.parametrize("reducer", [Reducer.KEEP, Reducer.GUESS_WARD, Reducer.LABEL])
@pytest.mark.parametrize("kernel", ["screen_tensor", "screen_simt"])
def test_the_loop_over_all_pairs_has_no_float64(kernel, reducer):
    """With penalties, as for prices and Ward's cost, on a GPU whose float64 is slow."""
    rows = {"Value": F32, "Real": F32, "SPARSE": False, "MANHATTAN": False, "CHEBYSHEV": False}
    tile = planning.search_tile(Limits(89, 128, 99 << 10), 128, FLOAT16, False)
    make = (
        partial(gpu_kernels.tensor_variant, tile)
        if kernel == "screen_tensor"
        else partial(gpu_kernels.simt_variant, rows, 64)
    )
    code = machine_code(make(reducer, reducer != Reducer.LABEL), kernel, 89)
    names = {each.name for each in gpu_kernels.tile_loops(code)[-1]}
    assert not [
        name for name in names if "F64" in name or name[:4] in ("DADD", "DMUL", "DFMA", "DSET")
    ]


@pytest.mark.nvrtc
@pytest.mark.parametrize("architecture", [80, 100])
@pytest.mark.parametrize("factor", [FLOAT16, INT8])
def test_mma_sync_loads_six_matrices_for_sixteen_products(architecture, factor):
    limits = Limits(architecture, 108, SHARED_KIB[architecture] << 10)
    tile = planning.choose_tile(limits, (70_000, 784), 4096, factor, factor, False)
    code = machine_code(gpu_kernels.tensor_variant(tile), "screen_tensor", architecture)
    names = [each.name for each in gpu_kernels.tile_loops(code)[0]]
    assert 16 * sum("LDSM" in name for name in names) == 6 * sum("MMA" in name for name in names)
