"""Gaussian mixtures: scikit-learn's fit, with the same bits however the rows come."""

from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from sklearn import mixture
from threadpoolctl import threadpool_limits

import gpukm
from gpukm.backends.compiled import library
from gpukm.models.mixture.gaussians import COVARIANCES
from tests.data import blobs, real, shards_of
from tests.mixtures import assert_same_mixture, stretched
from tests.oracles import within
from tests.run.test_checkpoint import Interrupter

X = stretched(900, 5, 4, dtype=np.float32)
WEIGHTS = np.arange(900) % 4
STARTS = ["k-means", "k-means++", "random", "random-shares"]

fit = partial(gpukm.fit, method="mixture", random_state=0, max_iter=4, tol=0, backend="numpy")
every_covariance = pytest.mark.parametrize("covariance", COVARIANCES)


def assert_as_scikit_learn(rows, k, covariance):
    """15 iterations from the same start, on standardised rows."""
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype(np.float32)
    start = gpukm.GaussianMixture(k, covariance_type=covariance, max_iter=0, random_state=0)
    start.fit(rows)
    options = {"covariance_type": covariance, "max_iter": 15, "tol": 0}
    options |= {f"{n}_init": getattr(start, f"{n}_") for n in ("weights", "means", "precisions")}
    wide = rows.astype(np.float64)
    ours = gpukm.GaussianMixture(k, **options).fit(rows)
    with threadpool_limits(1):  # BLAS's threads spin on a busy machine
        theirs = mixture.GaussianMixture(k, init_params="random", **options).fit(wide)
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 0, 1e-5)
    assert ours.score(rows) == pytest.approx(theirs.score(wide), abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_covariance
def test_equals_scikit_learn(covariance):
    assert_as_scikit_learn(X, 4, covariance)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_covariance
def test_equals_scikit_learn_on_letters(covariance):
    assert_as_scikit_learn(real("letter")[:8000], 26, covariance)


@every_covariance
@pytest.mark.parametrize("init", STARTS)
def test_the_likelihood_rises_and_the_outputs_agree(covariance, init):
    model = fit(X, 4, covariance=covariance, init=init, sample_weight=WEIGHTS)
    assert (np.diff([*model.lower_bounds, model.log_likelihood]) > 0).all()
    np.testing.assert_array_equal(model.labels, model.predict(X))
    assert model.log_likelihood == model.score(X, WEIGHTS)


def test_the_default_start_is_the_clusters_of_k_means():
    labels = gpukm.fit(X, 4, random_state=3).labels
    start = gpukm.GaussianMixture(4, max_iter=0, random_state=3).fit(X)
    for index, covariance in enumerate(start.covariances_):
        own = X[labels == index].astype(np.float64)
        assert start.weights_[index] == len(own) / len(X)
        np.testing.assert_allclose(covariance, np.cov(own.T, ddof=0) + 1e-6 * np.eye(5), 1e-9)


def test_it_stops_at_the_tolerance_and_the_likeliest_start_wins():
    model = fit(X, 4, tol=1e-3, max_iter=100, init="random")
    changes = np.diff(model.lower_bounds)
    assert model.converged
    assert changes[-1] < 1e-3 <= changes[:-1].min()
    run = partial(fit, X, 7, init="random", max_iter=2)
    gains = [
        run(random_state=seed, n_init=3).lower_bounds[-1] - run(random_state=seed).lower_bounds[-1]
        for seed in range(4)
    ]
    assert 0 <= min(gains) < max(gains)


@every_covariance
def test_whole_weights_give_the_bits_of_repetition(covariance):
    run = partial(fit, k=4, covariance=covariance, init=X[:4])
    weighted, repeated = run(X, sample_weight=WEIGHTS), run(X.repeat(WEIGHTS, axis=0))
    for name in "weights", "means", "covariances":
        assert getattr(weighted, name).tobytes() == getattr(repeated, name).tobytes()
    run = partial(run, reg_covar=1e-6)
    weighted, repeated = run(X, sample_weight=WEIGHTS), run(X.repeat(WEIGHTS, axis=0))
    assert_same_mixture(weighted, repeated, labels=False)
    for scale in (1e-30, 0.1, 1e30):
        scaled = run(X, sample_weight=WEIGHTS * scale)
        np.testing.assert_allclose(scaled.covariances, weighted.covariances, 1e-9)
        assert scaled.log_likelihood == pytest.approx(weighted.log_likelihood, rel=1e-12)


@every_covariance
@pytest.mark.parametrize("weights", [None, WEIGHTS * 0.3], ids=["plain", "weighted"])
def test_blocks_types_and_plain_numpy_give_the_same_bits(covariance, weights, monkeypatch):
    run = partial(fit, k=4, covariance=covariance, sample_weight=weights, max_iter=2)
    expected = run(X)
    assert_same_mixture(run(np.array_split(X, 7)), expected)
    assert_same_mixture(run(X.astype(np.float64), init=X[:4]), run(X, init=X[:4]))
    monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    assert_same_mixture(run(X), expected)


@pytest.mark.parametrize(("covariance", "init"), [("full", "k-means"), ("tied", "random-shares")])
def test_files_larger_than_the_limit_give_the_same_bits(covariance, init, tmp_path):
    rows = blobs(40_000, 8, 3, dtype=np.float64)
    run = partial(fit, k=3, covariance=covariance, init=init, max_iter=2)
    with within(2e6):
        streamed = run(shards_of(rows, tmp_path, 3), memory_limit="2MB")
    assert_same_mixture(streamed, run(rows))


@pytest.mark.parametrize(
    ("covariance", "init"),
    [
        ("full", "k-means"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [("tied", "random-shares"), ("diag", "random"), ("spherical", X[:3])]
        ),
    ],
)
def test_a_gpu_gives_the_same_bits_and_keeps_results_beside_the_rows(cuda, covariance, init):
    import cupy

    rows, weights = X[:50], WEIGHTS[:50]
    run = partial(fit, k=3, covariance=covariance, init=init, sample_weight=weights, max_iter=2)
    expected, model = run(rows), run(cupy.asarray(rows), backend=cuda)
    assert isinstance(model.labels, cupy.ndarray)
    assert_same_mixture(model, expected)
    for name in ("predict_proba", "probability", "score_samples"):
        found = getattr(model, name)(cupy.asarray(rows)).get()
        np.testing.assert_array_equal(found, getattr(expected, name)(rows))
    assert model.bic(rows, weights) == expected.bic(rows, weights)


@pytest.mark.slow
@pytest.mark.parametrize(("reg_covar", "limit"), [(1e-6, 50_000), (None, 64_000)])
def test_a_gpu_streams_with_the_same_bits(cuda, reg_covar, limit):
    """The default regulariser needs room for a sample."""
    rows = blobs(1500, 3, 3)
    run = partial(fit, rows, 3, init=rows[:3], max_iter=1, reg_covar=reg_covar)
    assert_same_mixture(run(backend=cuda, memory_limit=limit), run())


def test_a_fit_holds_no_row_by_component_array(tmp_path):
    rows = blobs(40_000, 2, 300, spread=0.02)
    np.save(tmp_path / "rows.npy", rows)
    with within(4e6):  # the shares alone would take 96 MB
        model = fit(tmp_path / "rows.npy", 300, init=rows[:300], max_iter=1, memory_limit="4MB")
    assert model.n_passes > 3


@pytest.mark.parametrize(
    ("options", "nth"),
    [({}, 2), ({"n_init": 2, "covariance": "tied"}, 6), ({"init": "random-shares"}, 4)],
    ids=str,
)
def test_ctrl_c_leaves_a_checkpoint_that_resumes_to_the_same_bits(options, nth, tmp_path):
    run, whole, rest = partial(fit, X, 4, **options), Interrupter(0), Interrupter(0)
    expected = run(callback=whole)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "state", callback=Interrupter(nth))
    assert_same_mixture(run(checkpoint=tmp_path / "state", callback=rest), expected)
    assert rest.calls == whole.calls - nth
    with pytest.raises(ValueError, match="reg_covar was"):
        run(checkpoint=tmp_path / "state", reg_covar=1)


def test_a_callback_sees_the_means_and_can_end_the_fit(capsys):
    seen = []
    model = fit(X, 4, callback=lambda step: seen.append(step) or step.number == 2, progress=True)
    assert_same_mixture(model, fit(X, 4, max_iter=2))
    np.testing.assert_array_equal(seen[-1].centers, model.means.astype(np.float32))
    assert "gpukm: iteration" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"covariance": "banded"}, "covariance must be one of"),
        (X, {"reg_covar": -1}, "reg_covar must be"),
        (X, {"init": X[:3]}, "init"),
        (X, {"init": X[:4], "improve": True}, "improve needs a seeded start"),
        (X, {"metric": "cosine"}, "cosine"),
        (X[:3], {}, "k = 4 is more than the 3 rows"),
        (np.append(X, np.full((1, 5), np.inf), axis=0), {}, "row 900 of X has inf"),
        (csr_array(X), {}, "sparse"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, 4, **options)


def test_choose_k_finds_the_components_by_bic():
    rows = blobs(600, 3, 4, spread=0.2)
    found = gpukm.choose_k(rows, range(2, 7), criterion="bic", random_state=0, scale="standard")
    assert found.best_k == 4
    for k, model in found.fits.items():
        assert found.bic[k] == pytest.approx(model.bic(rows), rel=1e-12)
        assert found.aic[k] == pytest.approx(model.aic(rows), rel=1e-12)
    assert "bic" in repr(found)
    curves = [axes.lines[0].get_ydata() for axes in gpukm.plot.choice(found, figure=Figure()).axes]
    assert list(found.bic.values()) in map(list, curves)
    assert gpukm.choose_k(rows, [3, 4, 5], method="mixture", random_state=0).best_k == 4
    with pytest.raises(ValueError, match="'bic' is for method 'mixture'"):
        gpukm.choose_k(rows, [2, 3], criterion="bic", method="lloyd")
