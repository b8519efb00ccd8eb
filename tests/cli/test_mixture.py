"""Gaussian mixtures on the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.data import blobs
from tests.mixtures import assert_same_mixture

X = blobs(200, 3, 3, spread=0.3, dtype=np.float64)


@pytest.fixture(autouse=True)
def table(run):
    frame = pd.DataFrame(X, columns=list("abc")).assign(name="row")
    frame.to_csv("X.csv", index=False)
    frame.loc[5, "b"] = np.nan
    frame.to_csv("gaps.csv", index=False)


def read(name):
    return pd.read_csv(name, engine="pyarrow")  # which rounds correctly


def test_fit_reports_and_writes_everything(run):
    flags = "--method mixture --covariance diag --reg-covar 0.01 --seed 0 --exclude name"
    outputs = "--model m.gpukm --output out.csv --centers means.npy --plot fit.svg --json"
    facts = json.loads(run(f"fit X.csv -k 3 {flags} {outputs}").stdout)
    expected = gpukm.fit(X, 3, method="mixture", covariance="diag", reg_covar=0.01, random_state=0)
    assert_same_mixture(gpukm.load("m.gpukm"), expected)
    assert (facts["covariance"], facts["log_likelihood"]) == ("diag", expected.log_likelihood)
    assert facts["sizes"] == expected.sizes.tolist()
    np.testing.assert_array_equal(np.load("means.npy"), expected.means)
    written = read("out.csv")
    np.testing.assert_array_equal(written["cluster"], expected.labels)
    np.testing.assert_array_equal(written["probability"], expected.probability(X))
    np.testing.assert_array_equal(written["log_density"], expected.score_samples(X))


def test_predict_scales_and_drops_as_the_fit_did(run):
    flags = "--method mixture --exclude name --scale standard --missing drop"
    run(f"fit gaps.csv -k 3 {flags} --model m.gpukm --output fitted.csv")
    run("predict m.gpukm gaps.csv --output predicted.csv")
    fitted = read("fitted.csv")
    pd.testing.assert_frame_equal(read("predicted.csv"), fitted)
    assert fitted.index[fitted["probability"].isna()].tolist() == [5]
    densities = gpukm.load("m.gpukm").score_samples(fitted)
    np.testing.assert_array_equal(fitted["log_density"], densities)
    assert "'mixture'" in run("predict m.gpukm X.csv --nearest 2", status=2).output


def test_choose_k_by_bic(run):
    line = "choose-k X.csv -k 2-4 --exclude name --criterion bic --seed 0 --covariance spherical"
    facts = json.loads(run(f"{line} --json --model m.gpukm --output o.csv").stdout)
    model = gpukm.load("m.gpukm")
    assert (facts["best_k"], model.covariance) == (3, "spherical")
    assert facts["scores"][1]["bic"] == model.bic(X)
    np.testing.assert_array_equal(read("o.csv")["probability"], model.probability(X))


def test_a_singular_covariance_names_its_flag(run):
    output = run("fit X.csv -k 150 --exclude name --method mixture --reg-covar 0", status=1).output
    assert "singular" in output
    assert "reg_covar" in output
