"""A GPU that computes a wrong result is found out by its first fit, and is not used again."""

import numpy as np
import pytest

import gpukm
from gpukm.backends import faults, spot_checks
from tests.backends.cuda.workload import flat_rows, on_axes
from tests.data import blobs
from tests.oracles import assert_same_bits

pytestmark = pytest.mark.emulator
X = blobs(90, 3, 4)
KMEANS = {"k": 4, "init": X[:4], "max_iter": 2}
WRONG_LABELS = "work.labels[row] = center;", "work.labels[row] = center / 2;"
BUGS = {
    "sums": ("(u64)(i64)digits[limb])", "(u64)(i64)digits[limb] + 1)", KMEANS),
    "centres": ("weight), unit));", "weight), unit * 1.001));", KMEANS),
    "nearest centres": (
        "!(ranked(entry) < ranked(child))",
        "true",
        KMEANS | {"method": "balanced"},
    ),
    "core distances": ("hits &= hits - 1", "hits = 0", {"method": "hdbscan"}),
    "counts of neighbours": ("question.weights[row] : 1;", "0 : 0;", {"method": "dbscan"}),
    "merge costs": ("multiply(2, exact)", "exact", {"method": "agglomerative", "k": 4}),
    "merge costs .CudaPair": (
        "COMPLETE) return total;",
        "COMPLETE) return -total;",
        {"method": "agglomerative", "k": 4, "linkage": "complete"},
    ),
    "likelihoods": ("multiply(-0.5, min(", "multiply(-0.51, min(", KMEANS | {"method": "mixture"}),
}


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(spot_checks, "checked", set())
    yield
    faults.FAULTS.clear()


def test_cuda_raises_and_says_what_to_report(break_kernel):
    break_kernel(*WRONG_LABELS)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"cuda:0 computed wrong labels .* `gpukm doctor`"):
            gpukm.fit(X, backend="cuda", **KMEANS)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: gpukm.fit(X, 4, **options),
        lambda **options: gpukm.fit_batch([X, X[::2]], 4, **options)[1],
        lambda **options: gpukm.choose_k(X, [3, 4], improve=False, **options).fits[4],
    ],
    ids=["fit", "fit_batch", "choose_k"],
)
def test_auto_warns_and_gives_the_cpus_result(break_kernel, call):
    break_kernel(*WRONG_LABELS)
    with pytest.warns(RuntimeWarning, match="running on the CPU: cuda:0 computed wrong labels"):
        found = call(random_state=np.random.default_rng(1))
    assert found.backend == "numpy"
    assert_same_bits(found, call(random_state=np.random.default_rng(1), backend="numpy"))


@pytest.mark.parametrize("what", [pytest.param(each, marks=pytest.mark.slow) for each in BUGS])
def test_each_kind_of_result_is_checked(break_kernel, what):
    old, new, options = BUGS[what]
    break_kernel(old, new)
    with pytest.raises(RuntimeError, match=f"computed wrong {what}"):
        gpukm.fit(X, backend="cuda", **options)


@pytest.mark.slow
def test_a_silhouettes_totals_are_checked(break_kernel):
    break_kernel("? sqrt(rounded)", "? rounded")
    with pytest.raises(RuntimeError, match="computed wrong sums of euclidean distances"):
        gpukm.silhouette_score(X, np.arange(90) % 4, backend="cuda")


def test_nothing_from_a_faulty_gpu_stays_in_a_checkpoint(break_kernel, tmp_path):
    break_kernel(*WRONG_LABELS)
    with pytest.raises(RuntimeError, match="computed wrong labels"):
        gpukm.fit(X, 4, backend="cuda", checkpoint=tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_a_row_without_a_label_is_a_fault_though_the_sample_misses_it(break_kernel):
    break_kernel(WRONG_LABELS[0], "work.labels[row] = row == 1 ? -1 : center;")
    with pytest.raises(RuntimeError, match="computed wrong labels"):
        gpukm.fit(X, 4, init=X[:4], max_iter=1, backend="cuda")


def test_the_step_on_the_leading_axes_is_checked_too(emulator):
    rows = flat_rows(70, 80)
    with on_axes():
        gpukm.fit(rows, 20, init=rows[:20], max_iter=3, tol=0, backend="cuda")
    assert "labels on the leading axes" in {key[1] for key in spot_checks.checked}


def test_only_the_first_fit_pays(emulator):
    waits = []
    for _ in range(3):
        emulator.reset_counts()
        gpukm.fit(X, backend="cuda", **KMEANS)
        waits.append(emulator.counts["waits"])
    assert waits[0] > waits[1] == waits[2]


def test_a_sound_gpu_passes_on_awkward_rows(emulator):
    rows = X.astype(np.float64) * [1e-9, 1, 1e9]
    rows[[0, -1]] = 0
    gpukm.fit(rows, 4, sample_weight=0.1 + np.arange(90), max_iter=1, backend="cuda")
    gpukm.linkage(rows[1:], "complete", "cosine", backend="cuda")
    assert not faults.FAULTS
