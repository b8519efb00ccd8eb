"""Bad input gets an error that names the cause, before any clustering kernel runs."""

import sys
import warnings

import numpy as np
import pytest

import gpukm
import gpukm.backends
from gpukm.backends import nvml
from tests.data import blobs

X = blobs(20, 3, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 21}, ValueError, "k = 21 is more than the 20 rows"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.5}, TypeError, "k must be an integer"),
        ({"X": X[:, 0]}, ValueError, r"2-D.*reshape\(-1, 1\)"),
        ({"X": X[None]}, ValueError, "2-D"),
        ({"X": X[:0]}, ValueError, r"shape \(0, 3\)"),
        ({"X": X[:, :0]}, ValueError, r"shape \(20, 0\)"),
        ({"X": X.astype(complex)}, ValueError, "real numbers, not complex128"),
        ({"X": X.astype(str)}, ValueError, "real numbers"),
        ({"X": [[1, 2], [3]]}, ValueError, "not an array of numbers"),
        ({"X": np.ma.masked_greater(X, 0)}, ValueError, "masked values"),
        ({"method": "loyd"}, ValueError, "method must be one of 'lloyd', .* not 'loyd'"),
        ({"keep": 0.5}, ValueError, "keep is an option of method 'sparsify', not of 'lloyd'"),
        ({"colour": 1}, TypeError, "colour"),
        ({"metric": "hamming"}, ValueError, "metric .*'hamming'"),
        ({"method": "sparsify", "keep": 0}, ValueError, "keep must be above 0"),
        ({"method": "project", "dim": 2, "eps": 0.5}, ValueError, "dim or eps, not both"),
        ({"method": "project", "projection": "fft"}, ValueError, "projection must be one of"),
        ({"init": "best"}, ValueError, "init must be one of"),
        ({"init": X[:3]}, ValueError, r"init has shape \(3, 3\), but k x d is \(2, 3\)"),
        ({"init": [[0, 0, 0], [0, np.nan, 0]]}, ValueError, "row 1 of init has nan in column 1"),
        ({"sample_weight": -np.arange(20)}, ValueError, "-1 at row 1.*negative"),
        ({"sample_weight": np.full(20, np.nan)}, ValueError, "nan at row 0"),
        ({"sample_weight": np.zeros(20)}, ValueError, "zero for every row"),
        ({"sample_weight": np.ones(19)}, ValueError, r"shape \(19,\), but X has 20 rows"),
        ({"tol": -1}, ValueError, "tol must be finite and not negative"),
        ({"tol": None}, TypeError, "tol must be a number"),
        ({"tol": 10**400}, ValueError, "tol must be finite"),
        ({"k": None}, TypeError, "method 'lloyd' needs the option k"),
        ({"max_iter": 0}, ValueError, "max_iter must be at least 1"),
        ({"n_init": "many"}, TypeError, "n_init must be an integer"),
        ({"random_state": "x"}, TypeError, "random_state"),
        ({"memory_limit": "lots"}, ValueError, "memory_limit must be .* like '2GB'"),
        ({"backend": "tpu"}, ValueError, "backend must be"),
    ],
)
def test_names_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        gpukm.fit(**{"X": X, "k": 2} | arguments)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "-inf")])
def test_says_where_a_bad_value_is_and_the_next_fit_works(backend, value, name):
    bad = X.copy()
    bad[19, 2] = value
    with pytest.raises(ValueError, match=f"row 19 of X has {name} in column 2"):
        gpukm.fit(bad, 2, backend=backend)
    model = gpukm.fit(X, 2, init=X[:2], backend=backend)
    with pytest.raises(ValueError, match=f"row 19 of X has {name} in column 2"):
        model.predict(bad)


@pytest.mark.emulator
def test_only_the_first_pass_sees_a_bad_value(emulator):
    with pytest.raises(ValueError, match="NaN"):
        gpukm.fit(X * np.nan, 2, backend="cuda")
    assert set(emulator.launches) == {"find_extent", "take_rows"}


def test_predict_needs_the_same_columns():
    with pytest.raises(ValueError, match="X has 2 columns, but the centres have 3"):
        gpukm.fit(X, 2).predict(X[:, :2])


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "gpukm.backends.cuda", None)


def test_cuda_never_falls_back(no_cupy, monkeypatch):
    monkeypatch.setattr(nvml, "gpu_names", tuple)
    with pytest.raises(RuntimeError, match="No NVIDIA GPU with a working driver"):
        gpukm.fit(X, 2, backend="cuda")


def test_cuda_without_a_driver_says_so():
    if nvml.gpu_names():
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match="CuPy finds no GPU"):
        gpukm.fit(X, 2, backend="cuda")


def test_auto_warns_once_of_a_gpu_that_it_cannot_use(no_cupy, monkeypatch):
    monkeypatch.setattr(nvml, "gpu_names", lambda: ("NVIDIA L4",))
    monkeypatch.setattr(nvml.pynvml, "nvmlSystemGetCudaDriverVersion", lambda: 12040)
    monkeypatch.setattr(gpukm.backends, "_warned", False)
    with pytest.warns(RuntimeWarning, match=r"NVIDIA L4.*cupy-cuda12x\[ctk\]"):
        assert gpukm.fit(X, 2).backend == "numpy"
    with warnings.catch_warnings(action="error"):
        gpukm.fit(X, 2)


@pytest.mark.emulator
def test_devices_are_chosen_by_number(emulator):
    assert gpukm.fit(X, 2, init=X[:2], backend="cuda:1").backend == "cuda:1"
    with pytest.raises(RuntimeError, match="there is no cuda:2"):
        gpukm.fit(X, 2, backend="cuda:2")


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        *(({"method": name}, "lloyd") for name in ("kmeans", "k-means", "KMeans", "k_means")),
        ({"method": "gmm"}, "mixture"),
        ({"method": "k-medoids"}, "medoids"),
        ({"method": "hierarchical"}, "agglomerative"),
        ({"method": "DBSCAN"}, "dbscan"),
        ({"metric": "l1"}, "manhattan"),
        ({"init": "kmeans++"}, "k-means++"),
        ({"scale": "z-score"}, "standard"),
        ({"backend": "cpu"}, "numpy"),
        ({"backend": "GPU"}, "cuda"),
        ({"k": None, "n_clusters": 2}, "k"),
        ({"method": "mixture", "k": None, "n_components": 2}, "k"),
        ({"method": "mixture", "covariance_type": "diag"}, "covariance"),
        ({"seed": 0}, "random_state"),
        ({"weights": np.ones(20)}, "sample_weight"),
        ({"device": "cpu"}, "backend"),
        ({"maxiter": 3}, "max_iter"),
        ({"memory_limt": "1GB"}, "memory_limit"),
    ],
    ids=lambda each: each if isinstance(each, str) else str([*each.values()][-1])[:12],
)
def test_another_librarys_word_is_answered_with_ours(arguments, word):
    with pytest.raises((TypeError, ValueError)) as raised:
        gpukm.fit(**{"X": X, "k": 2} | arguments)
    assert str(raised.value).endswith(f"did you mean {word!r}?")
