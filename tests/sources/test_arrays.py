"""Other libraries' arrays and frames."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.data import blobs
from tests.emulator.arrays import Capsule
from tests.oracles import assert_same_bits

X = blobs(200, 3, 4)
NAMES = ["a", "b", "c"]


@pytest.fixture(params=["pandas", "polars"])
def library(request):
    return pytest.importorskip(request.param)


def fit(rows, **options):
    return gpukm.fit(rows, 4, random_state=0, **options)


def test_frames(library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    result = fit(frame)
    assert_same_bits(result, fit(X))
    assert result.columns == tuple(NAMES)
    np.testing.assert_array_equal(result.predict(frame[NAMES[::-1]]), result.labels)


@pytest.mark.parametrize(
    ("values", "message"),
    [(["x"] * 5, "column 'b' of X holds .* not numbers"), ([1, 2, None, 4, 5], "row 2 .* 'b'")],
)
def test_a_column_that_is_not_all_numbers_is_named(library, values, message):
    with pytest.raises(ValueError, match=message):
        fit(library.DataFrame({"a": range(5), "b": values}))


def test_mixed_and_nullable_columns_and_a_column_of_vectors():
    mixed = pd.DataFrame({"a": pd.array(range(200), "Int64"), "b": X[:, 1], "c": X[:, 2] > 0})
    assert_same_bits(fit(mixed), fit(mixed.to_numpy(np.float64)))
    assert_same_bits(fit(pytest.importorskip("polars").DataFrame({"embedding": X})), fit(X))


@pytest.mark.slow
def test_pytorch():
    import torch

    tensor = torch.tensor(X.T.copy(), requires_grad=True).T
    assert_same_bits(fit(tensor, sample_weight=torch.ones(200)), fit(X))
    assert_same_bits(fit(tensor.bfloat16()), fit(tensor.detach().bfloat16().float().numpy()))
    assert_same_bits(gpukm.KMeans(4, random_state=0).fit(tensor).result_, fit(X))


@pytest.mark.slow
def test_jax():
    import jax.numpy as jnp

    assert_same_bits(fit(jnp.asarray(X)), fit(X))
    narrow = jnp.asarray(X, jnp.bfloat16)
    assert_same_bits(fit(narrow), fit(np.asarray(narrow, np.float32)))


@pytest.mark.gpu
def test_a_tensor_that_another_stream_is_still_writing():
    torch = pytest.importorskip("torch")
    source = torch.tensor(X, device="cuda")
    tensor = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        result = fit(tensor.copy_(source))
    np.testing.assert_array_equal(torch.from_dlpack(result.labels).cpu(), fit(X).labels)


@pytest.mark.emulator
@pytest.mark.parametrize(("current", "named"), [(0, 1), (2, 1), (0x5500, 0x5500)])
def test_dlpack_names_the_stream_and_makes_no_round_trip(emulator, current, named, monkeypatch):
    import cupy

    monkeypatch.setattr(type(cupy.cuda.get_current_stream()), "ptr", current)
    rows, streams = blobs(1500, 16, 3), []
    on_device = cupy.asarray(rows)

    class Foreign:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, stream):
            streams.append(stream)
            return Capsule(on_device)

    options = {"init": rows[:3], "max_iter": 1}
    gpukm.fit(rows, 3, backend="cuda", **options)  # the tensor cores' trial
    emulator.reset_counts()
    result = gpukm.fit(Foreign(), 3, **options)
    assert streams == [named]
    assert emulator.counts["bytes_up"] + emulator.counts["bytes_down"] < rows.nbytes / 5
    np.testing.assert_array_equal(result.labels.get(), gpukm.fit(rows, 3, **options).labels)


@pytest.mark.gpu
def test_a_tensor_on_the_last_gpu_with_per_thread_streams():
    pytest.importorskip("torch")
    script = """
import torch, gpukm
device = torch.cuda.device_count() - 1
assert gpukm.fit(torch.randn(200, 3, device=device), 4).backend == f"cuda:{device}"
"""
    environment = os.environ | {"CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": "1"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


@pytest.mark.emulator
def test_parts_on_different_gpus_are_refused(emulator):
    import cupy

    with cupy.cuda.Device(1):
        other = cupy.asarray(X)
    with pytest.raises(ValueError, match=r"X\[1\] is on cuda:1, but the work is on cuda:0"):
        fit([cupy.asarray(X), other])


@pytest.mark.emulator
def test_a_large_array_is_uploaded_without_pinning_it(emulator):
    engine = gpukm.backends.select_backend("cuda", None, None)
    values = np.arange(5_000_000.0)
    np.testing.assert_array_equal(engine.to_device(values).get(), values)
