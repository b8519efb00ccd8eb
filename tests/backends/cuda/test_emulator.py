"""The emulator catches the faults that a GPU would punish only now and then."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import gpukm
from tests.data import blobs
from tests.emulator.compiler import KernelFault

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("__syncthreads();  // the barriers exist", "//", "a barrier is missing"),
        ("wait_for_phase(shared.full + at.stage, at.parity);", "", "a wait is missing"),
        ("wait_for_phase(shared.empty + at.stage, at.parity ^ 1);", "", "a wait is missing"),
        ("wgmma_wait<1>();", "", "a wait is missing"),
        ("if (fresh_rows) fence_async_proxy();", "", "a proxy fence is missing"),
        ("    wgmma_fence();\n", "", "a fence is missing"),
        ("arrive_after_copies(full);", "", "deadlock"),
        ("__syncthreads();  // each warp reads", "//", "a barrier is missing"),
        (
            "__syncthreads();  // before the next columns",
            "if (threadIdx.x < WARP) __syncthreads();\nelse __syncthreads(); //",
            "diverg",
        ),
        ("min(place, count - 1);\n        return", "place;\n        return", "stray read"),
        ("if (row >= work.count) continue;", "", "stray read"),
    ],
)
def test_a_broken_kernel_is_caught(break_kernel, old, new, fault):
    X = blobs(70, 600, 3, spread=9)
    break_kernel(old, new)
    with pytest.raises(KernelFault, match=fault):
        gpukm.fit(X, 67, init=X[:67], backend="cuda")


def test_a_tensor_kernel_that_fails_its_trial_is_not_used(break_kernel, emulator, monkeypatch):
    monkeypatch.setattr(import_module("gpukm.backends.cuda.screens.choice"), "_verdicts", {})
    break_kernel("a[strip], b[0], b[1]", "a[strip], b[1], b[0]")
    X = blobs(70, 20, 3)
    with pytest.warns(RuntimeWarning, match="wrong labels in its trial"):
        result = gpukm.fit(X, 5, init=X[:5], backend="cuda")
    assert emulator.launches["screen_simt"] > emulator.launches["screen_tensor"]
    np.testing.assert_array_equal(
        result.centers, gpukm.fit(X, 5, init=X[:5], backend="numpy").centers
    )


def test_host_and_device_arrays_do_not_mix(emulator):
    import cupy

    with pytest.raises(TypeError):
        cupy.zeros(3) + np.zeros(3)
    with pytest.raises(TypeError):
        np.asarray(cupy.zeros(3))


def test_the_loader_holds_arguments_to_the_signature(emulator):
    import cupy

    loader = import_module("gpukm.backends.cuda.launch.loader")
    gpu = import_module("gpukm.backends.cuda.device").Gpu()
    module = gpu.module("common/stats.cu", Value=np.dtype(np.float32), TOTAL_DIGITS=66)
    good = {"values": cupy.zeros(8, np.float32), "count": 8, "extent": cupy.zeros(2, np.uint64)}
    for change, message in [
        ({"values": cupy.zeros(8, np.float64)}, "takes float32, not float64"),
        ({"values": cupy.zeros(16, np.float32)[::2]}, "C-contiguous"),
        ({"values": np.zeros(8, np.float32)}, "an array on cuda:0"),
        ({"count": 8.0}, "int64 scalar"),
        ({"size": 8}, "takes values, count, extent"),
    ]:
        with pytest.raises(TypeError, match=message):
            module.run("find_extent", loader.LaunchConfig(1, 32), **good | change)


def test_any_script_runs_on_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import gpukm\nprint(gpukm.fit([[0.], [1.]], 1, init=[[0.]]).backend)")
    command = [sys.executable, "-m", "tests.emulator", script]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[3], text=True)
    assert output == "cuda:0\n"
