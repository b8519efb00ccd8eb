"""The density methods from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.data import with_gaps
from tests.density import with_noise

X = with_gaps(with_noise(200, 2).round(3), 0.02)
DROPPED = np.isnan(X).any(axis=1)


@pytest.fixture(autouse=True)
def table(run):
    pd.DataFrame(X, columns=["x", "y"]).to_csv("X.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "options", "added"),
    [
        ("dbscan --eps 0.4 --min-samples 4", {"eps": 0.4, "min_samples": 4}, ["core"]),
        ("hdbscan --min-cluster-size 9", {"min_cluster_size": 9}, ["probability", "outlier_score"]),
    ],
)
def test_fit_writes_what_the_library_gives_and_predict_reads_it(run, flags, options, added):
    outputs = "--output out.csv --model model --centers means.npy --plot fit.png --json"
    facts = json.loads(run(f"fit X.csv --missing drop --method {flags} {outputs}").stdout)
    expected = gpukm.fit(X, method=flags.split()[0], missing="drop", **options)
    labels, noise = np.where(DROPPED, np.nan, expected.labels), (expected.labels < 0) & ~DROPPED
    assert (facts["dropped"], facts["noise"]) == (DROPPED.sum(), noise.sum())
    assert facts["sizes"] == [line["size"] for line in facts["profile"]] == expected.sizes.tolist()
    written = pd.read_csv("out.csv")
    assert list(written) == ["x", "y", "cluster", *added]
    np.testing.assert_array_equal(written["cluster"], labels)
    if "core" in added:
        assert written.index[written["core"].eq(True)].tolist() == expected.core_indices.tolist()
    else:
        np.testing.assert_allclose(written["probability"], expected.probabilities)
    np.testing.assert_allclose(np.load("means.npy")[1], X[expected.labels == 1].mean(axis=0))
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    again = json.loads(run("predict model X.csv --output again.csv --json").stdout)
    assert again.items() <= facts.items()
    assert again["noise"] > 0
    np.testing.assert_array_equal(pd.read_csv("again.csv")["cluster"], labels)


def test_all_noise_is_a_result(run):
    line = "fit X.csv --missing drop --method dbscan --eps 1e-9 --centers c.csv --plot fit.svg"
    lines = [line.split() for line in run(line).stdout.splitlines()]
    assert ["k", "0"] in lines
    assert ["noise", str(200 - DROPPED.sum())] in lines


def test_long_names_stay_apart_from_their_values(run):
    lines = run("fit X.csv --missing mean --method hdbscan").stdout.splitlines()
    assert ["cluster_selection_method", "eom"] in [line.split() for line in lines]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method dbscan -k 3", "takes no k"),
        ("--method dbscan --eps 0", "eps must be above 0"),
        ("--method hdbscan --min-cluster-size 1", "--min-cluster-size must be at least 2"),
        ("--min-cluster-size 5", "--min-cluster-size is an option of method 'hdbscan'"),
        ("--method agglomerative", "or --distance-threshold"),
    ],
)
def test_a_wrong_option_is_named_as_its_flag(run, flags, message):
    assert message in run(f"fit X.csv {flags}", status=1).stderr


def test_choose_k_says_that_there_is_no_k(run):
    assert "not 'dbscan'" in run("choose-k X.csv --method dbscan", status=None).stderr
