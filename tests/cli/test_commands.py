import csv
import ctypes
import json
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import gpukm
from gpukm.backends import nvml
from tests.data import blobs, shards_of
from tests.every_method import CENTROID_METHODS

X = blobs(200, 3, 3, dtype=np.float64)
NOT_FOUND = ctypes.FormatError(2).rstrip(".") if sys.platform == "win32" else "No such file"
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def table(run):
    FRAME.to_csv("X.csv", index=False)


@pytest.mark.parametrize("method", CENTROID_METHODS)
def test_fit_writes_what_the_library_gives_and_predict_reads_it(run, method):
    outputs = "--labels labels.csv --centers centers.tsv --model model"
    result = run(f"fit X.csv -k 3 --seed 0 --method {method} {outputs} --json --progress")
    expected = gpukm.fit(X, 3, method=method, random_state=0)
    facts, centers = json.loads(result.stdout), np.loadtxt("centers.tsv", skiprows=1)
    assert (facts["inertia"], facts["rows"]) == (expected.inertia, 200)
    assert facts["sizes"] == np.bincount(expected.labels).tolist()
    assert "iteration" in result.stderr
    np.testing.assert_array_equal(centers, expected.centers)
    np.testing.assert_array_equal(pd.read_csv("labels.csv")["label"], expected.labels)
    assert run("predict model X.csv").stdout.split() == list(map(str, expected.predict(FRAME)))


def test_predict_finds_columns_by_name(run):
    run("fit X.csv -k 3 --model model --labels labels.npy")
    FRAME.assign(note="text")[["c", "note", "a", "b"]].to_parquet("new.parquet")
    labels = json.loads(run("predict model new.parquet --json").stdout)["labels"]
    assert labels == np.load("labels.npy").tolist()


def test_shards_weights_a_start_and_a_checkpoint(run, tmp_path):
    shards_of(X, tmp_path, 3)
    np.savetxt("weights.txt", np.arange(200) % 3)
    np.save("start.npy", X[:4])
    line = "fit part-*.npy -k 4 --weights weights.txt --init start.npy --checkpoint state --json"
    expected = gpukm.fit(X, 4, init=X[:4], sample_weight=np.arange(200) % 3)
    assert [json.loads(run(line).stdout)["inertia"] for _ in range(2)] == [expected.inertia] * 2


def test_choose_k(run):
    facts = json.loads(run("choose-k X.csv -k 1-4,6 --seed 0 --json --model best").stdout)
    assert [line["k"] for line in facts["scores"]] == [1, 2, 3, 4, 6]
    assert facts["scores"][0]["silhouette"] is None
    assert facts["best_k"] == len(gpukm.load("best").centers)
    assert "best_k" in run("choose-k X.csv -k 2-3").stdout


@pytest.mark.parametrize("method", ["leiden", "spectral"])
def test_choose_k_on_a_graph(run, method):
    line = f"choose-k X.csv -k 4-6 --method {method} --n-neighbors 8 --seed 0 --json --model best"
    facts = json.loads(run(line).stdout)
    assert [each["k"] for each in facts["scores"]] == [4, 5, 6]
    best = gpukm.load("best")
    assert (best.method, best.n_neighbors, best.n_clusters) == (method, 8, facts["best_k"])


@pytest.mark.parametrize("line", ["fit X.csv -k 3", "choose-k X.csv -k 2-4"])
def test_plots(run, line):
    run(f"{line} --plot picture.png")
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


def test_demo(run):
    fits = json.loads(run("demo --json --backend numpy --plot digits.svg").stdout)["fits"]
    assert [fit["method"] for fit in fits] == list(CENTROID_METHODS)
    assert 1.16e6 < fits[0]["inertia"] < 1.25e6


def test_doctor_checks_the_kernels(run, cuda):
    assert "equal NumPy, bit for bit, on cuda:0" in run("doctor").stdout


def test_doctor_names_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "gpukm.backends.cuda", None)
    monkeypatch.setattr(nvml, "gpu_names", lambda: ("NVIDIA L4",))
    monkeypatch.setattr(nvml.pynvml, "nvmlSystemGetCudaDriverVersion", lambda: 13000)
    monkeypatch.setattr(nvml.pynvml, "nvmlSystemGetDriverVersion", lambda: "580.1")
    output = run("doctor", status=1).stdout
    assert 'pip install "cupy-cuda13x[ctk]"' in output
    assert "580.1, for CUDA 13.0" in output


@pytest.fixture
def no_nvml(monkeypatch):
    monkeypatch.setattr(nvml, "gpu_names", lambda: ())


def test_doctor_without_cupy_fails_only_if_a_gpu_was_named(run, no_nvml, monkeypatch):
    monkeypatch.setitem(sys.modules, "gpukm.backends.cuda", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert json.loads(run("doctor --json").stdout)["healthy"]
    assert not json.loads(run("doctor --json --backend cuda", status=1).stdout)["healthy"]


@pytest.mark.emulator
@pytest.mark.parametrize(("error", "status"), [(35, 0), (100, 0), (803, 1), (999, 1)])
def test_doctor_tells_no_gpu_from_a_broken_driver(
    run, emulator, no_nvml, monkeypatch, error, status
):
    runtime = sys.modules["cupy.cuda.runtime"]
    monkeypatch.setattr(
        runtime, "getDeviceCount", Mock(side_effect=runtime.CUDARuntimeError(error))
    )
    assert "not checked" in run("doctor", status).stdout
    assert "not checked" in run("doctor --backend cuda", status=1).stdout


@pytest.mark.emulator
def test_doctor_fails_on_an_unusable_gpu_that_only_cuda_sees(run, emulator, no_nvml, monkeypatch):
    assert "there is no cuda:2" in run("doctor --backend cuda:2", status=1).stdout
    monkeypatch.setattr("cupy.RawModule.compile", Mock(side_effect=OSError("no libnvrtc")))
    assert "no libnvrtc" in run("doctor", status=1).stdout


def test_names_stay_text_in_a_spreadsheet(run):
    FRAME.set_axis(["=1+1", "@größe", "-x"], axis=1).to_csv("X.csv", index=False)
    run("fit X.csv -k 2 --centers centers.csv")
    with open("centers.csv", encoding="utf-8-sig") as file:
        assert next(csv.reader(file)) == ["'=1+1", "'@größe", "'-x"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit X.csv", 2, "--clusters"),
        ("fit absent.csv -k 2", 1, f"absent.csv: {NOT_FOUND}"),
        ("fit X.csv -k 999", 1, "k = 999 is more than the 200 rows of X.csv"),
        ("fit X.csv -k 2 --keep 0.5", 1, "keep is an option of method 'sparsify'"),
        ("fit X.csv -k 2 --columns z", 1, "no column 'z'"),
        ("fit X.csv -k 2 --labels X.csv", 2, "would overwrite an input"),
        ("fit X.csv -k 2 --labels nowhere/labels.csv", 2, "does not exist"),
        ("fit X.csv -k 2 --labels labels.xlsx", 2, "must end in"),
        ("fit X.csv -k 2 --init best", 2, "neither a file nor"),
        ("fit X.csv -k 2 --weights X.csv", 1, "one column"),
        ("fit X.csv -k 2 --memory-limit much", 1, "like '2GB'"),
        ("fit X.csv -k 2 --encoding base64", 2, "base64"),
        ("choose-k X.csv -k 9-2", 2, "rising ranges"),
        ("predict X.csv X.csv", 1, "X.csv is damaged"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(run, line, status, message):
    result = run(line, status)
    assert message in result.stderr
    assert not result.stdout


def test_ctrl_c_exits_with_130(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(gpukm, "fit", interrupted)
    assert "Interrupted" in run("fit X.csv -k 2", 130).stderr
