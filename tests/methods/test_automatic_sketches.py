"""With default options a sketch is sized from the data, and its answer is never plainly worse."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

import gpukm
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Block
from gpukm.methods.sketches import project, sparsify
from gpukm.methods.sketches.projection import Projection
from gpukm.run import checkpoint
from tests import oracles
from tests.data import blobs, mnist, real, shards_of
from tests.oracles import assert_same_bits
from tests.sketches import spots

X = spots(4096)
both = pytest.mark.parametrize("method", ["sparsify", "project"])


def fit(rows=X, k=12, **options):
    return gpukm.fit(rows, k, **{"random_state": 0, "backend": "numpy"} | options)


@cache
def fitted(method):
    return fit(method=method)


def is_sketched(model):
    return model.keep < 1 if model.method == "sparsify" else model.dim < model.centers.shape[1]


def cost_over_exact(rows, k, method, seeds=3):
    costs = [
        sum(fit(rows, k, method=each, random_state=seed).inertia for seed in range(seeds))
        for each in (method, "lloyd")
    ]
    return costs[0] / costs[1]


@both
def test_the_rows_are_sketched_and_the_outputs_are_about_the_originals(method):
    model = fitted(method)
    assert is_sketched(model)
    assert model.converged
    np.testing.assert_array_equal(model.labels, oracles.nearest(X, model.centers))
    assert model.inertia == pytest.approx(oracles.cost(X, model.centers, model.labels), 1e-12)
    assert [step.number for step in model.history] == list(range(1, model.n_iter + 1))
    assert model.inertia <= 1.02 * fit(init=model.centers, tol=0).inertia


@both
def test_the_model_its_file_and_the_report_say_what_was_kept(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path / "model")
    loaded = gpukm.load(tmp_path / "model")
    assert (loaded.keep, loaded.dim) == (model.keep, model.dim) != (None, None)
    assert {"keep": model.keep, "dim": model.dim}.items() <= model._summary().items()


def test_the_chosen_keep_is_the_share_that_is_clustered_as_csr(monkeypatch):
    monkeypatch.setenv("GPUKM_CPU", "numpy")
    sizes, assignment = [], NumpyBackend.assignment

    def noting(backend, block, *others, **options):
        sizes.append(getattr(block.rows, "nnz", 0))
        return assignment(backend, block, *others, **options)

    monkeypatch.setattr(NumpyBackend, "assignment", noting)
    model = fit(method="sparsify")
    assert max(sizes) / np.count_nonzero(X) == pytest.approx(model.keep, rel=0.1)
    assert_same_bits(model, fitted("sparsify"))


NOT_WORTH_THINNING = {
    "digits": lambda: load_digits().data,
    "a narrow table": lambda: blobs(5000, 16, 30, spread=4),
    "dense noise": lambda: blobs(4096, 256, 1),
    "far from the origin": lambda: X + 100,
    "groups far apart": lambda: blobs(4096, 256, 12, spread=0.1),
    "equal rows": lambda: np.tile(X[:12], (342, 1)),
}


@pytest.mark.parametrize("name", NOT_WORTH_THINNING)
def test_where_thinning_cannot_pay_it_is_exact_kmeans(name):
    rows = NOT_WORTH_THINNING[name]()
    model, exact = fit(rows, method="sparsify"), fit(rows)
    assert model.keep == 1
    assert model.n_passes == exact.n_passes
    assert_same_bits(model, exact)
    np.testing.assert_array_equal(model.sketch_labels, model.labels)


def test_where_projecting_cannot_pay_it_is_exact_kmeans():
    rows = blobs(4096, 100, 12, spread=4)
    model = fit(rows, method="project")
    assert model.dim == 100
    assert_same_bits(model, fit(rows))


@pytest.mark.parametrize("options", [{}, {"keep": 0.5}])
def test_a_few_large_rows_do_not_spoil_the_sketch_of_the_others(options):
    rows, large = X.copy(), np.arange(0, len(X), 100)
    rows[large] = X[0] * 1e5
    start = {"init": rows[:13], "tol": 1e-14}  # the large rows inflate the variance behind tol
    model, exact = fit(rows, 13, method="sparsify", **start, **options), fit(rows, 13, **start)
    assert model.keep < 1
    assert model.inertia <= 1.03 * exact.inertia


@both
def test_a_rare_far_group_keeps_a_centre_of_its_own(method):
    rows, rare = np.concatenate([X, X, X]), [5, 6000, 12_000]
    rows[rare, :24] = 20
    model = fit(rows, method=method)
    assert is_sketched(model)
    assert set(model.labels[rare]).isdisjoint(np.delete(model.labels, rare))


@both
def test_with_tol_0_it_ends_at_a_fixed_point_of_exact_kmeans(method):
    model = fit(method=method, tol=0)
    assert is_sketched(model)
    np.testing.assert_array_equal(fit(init=model.centers, max_iter=1).centers, model.centers)


@both
def test_max_iter_counts_the_exact_iterations_too(method):
    full = fit(method=method, tol=0)
    cut = fit(method=method, tol=0, max_iter=full.n_iter - 2)
    assert (cut.n_iter, cut.converged) == (full.n_iter - 2, False)


@both
@pytest.mark.parametrize(
    "stop", [{"max_iter": 1}, {"callback": lambda _: True}], ids=["limit", "callback"]
)
def test_a_fit_that_is_stopped_on_the_sketch_has_not_converged(method, stop):
    model = fit(method=method, **stop)
    assert (model.n_iter, model.converged) == (1, False)


def test_csr_rows_that_are_smaller_than_a_projection_stay_as_they_are():
    rows = csr_array(X * (X > 0.8))
    model = fit(rows, method="project")
    assert model.dim == X.shape[1]
    assert_same_bits(model, fit(rows))


@both
def test_with_refine_0_the_centres_are_the_means_of_the_sketchs_partition(method):
    model = fit(method=method, refine=0)
    means = [X[model.sketch_labels == c].mean(axis=0, dtype=np.float64) for c in range(12)]
    assert is_sketched(model)
    np.testing.assert_allclose(model.centers, means, rtol=1e-7)


@both
def test_files_and_a_small_budget_change_no_bit(method, tmp_path):
    options = {"method": method, "init": X[:12], "sample_weight": np.arange(len(X)) % 4}
    streamed = fit(shards_of(X, tmp_path, 3), memory_limit="13MB", **options)
    assert is_sketched(streamed)
    assert_same_bits(streamed, fit(**options))


@both
def test_csr_rows_get_the_labels_of_dense_ones(method):
    model = fit(csr_array(X), method=method, init=X[:12])
    assert is_sketched(model)
    np.testing.assert_array_equal(model.labels, fit(method=method, init=X[:12]).labels)


@both
@pytest.mark.parametrize("stop", [2, -3])
def test_a_checkpoint_resumes_on_the_sketch_and_after_it(method, stop, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    options, calls, rest = {"method": method, "tol": 1e-6, "n_init": 2}, [], []
    expected = fit(callback=calls.append, **options)
    count = iter(range(stop % len(calls), -1, -1))
    fit(checkpoint=tmp_path / "state", callback=lambda _: not next(count), **options)
    assert_same_bits(fit(checkpoint=tmp_path / "state", callback=rest.append, **options), expected)
    assert len(rest) == len(calls) - stop % len(calls) - 1


def test_a_checkpoint_with_a_given_keep_is_not_that_of_a_default_call(tmp_path):
    options = {"method": "sparsify", "checkpoint": tmp_path / "state"}
    fit(X[:100], keep=0.3, **options)
    with pytest.raises(ValueError, match="other settings"):
        fit(X[:100], **options)


@both
def test_a_gpu_chooses_and_finishes_as_the_host_does(cuda, method, monkeypatch):
    for module in sparsify, project:
        monkeypatch.setattr(module, "LEAST_ROWS", 0)
        monkeypatch.setattr(module, "_MOST_NOISE", 1)
    monkeypatch.setattr(sparsify, "_ROWS_PER_TRIAL_ROW", 2)
    monkeypatch.setattr(project, "_TRIAL_ROWS", 40)
    options = {"method": method, "init": X[:4], "tol": 1e-6}
    model, expected = (fit(X[:96], 4, backend=name, **options) for name in (cuda, "numpy"))
    assert is_sketched(model)
    assert model.n_passes > 4, "no exact iteration followed"
    assert (model.keep, model.dim) == (expected.keep, expected.dim)
    assert_same_bits(model, expected)


@pytest.mark.parametrize("d", [5, 64, 100])
def test_the_hadamard_projection_is_some_columns_of_the_transform(engine, d):
    projection, rows = Projection("hadamard", d, 4, key=7), blobs(9, d, 2, dtype=np.float64)
    signs, outputs = projection.hadamard()
    expected = rows * signs @ hadamard(1 << (d - 1).bit_length())[:d, outputs] / 2
    found = projection.on(engine)(Block(engine.to_device(rows))).rows
    assert len(set(outputs)) == 4
    np.testing.assert_allclose(engine.to_host(found), expected, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "name", "k"),
    [
        *(("sparsify", "mnist", k) for k in (10, 100, 1000)),
        *(("project", "mnist", k) for k in (100, 1000)),
        *((each, "banking77", k) for each in ("sparsify", "project") for k in (100, 1000)),
        *((each, "usps", 100) for each in ("sparsify", "project")),
    ],
)
def test_real_data_costs_within_two_percent_of_exact(method, name, k):
    rows = mnist() if name == "mnist" else real(name).astype(np.float32)
    assert cost_over_exact(rows, k, method, seeds=1 if name == "mnist" else 3) <= 1.02


@pytest.mark.slow
@pytest.mark.parametrize("k", [10, 100])
def test_mnist_is_thinned_and_streams_in_80_mb_in_six_passes(k, tmp_path):
    np.save(tmp_path / "X.npy", mnist())
    with oracles.within(80e6):
        streamed = fit(tmp_path / "X.npy", k, method="sparsify", memory_limit="80MB")
    assert streamed.keep <= 0.5
    assert streamed.n_passes <= 6
    assert_same_bits(streamed, fit(mnist(), k, method="sparsify"))
