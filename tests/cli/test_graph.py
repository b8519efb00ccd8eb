"""Leiden's method and spectral clustering from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import save_npz

import gpukm
from tests import graphs
from tests.data import blobs

X = blobs(60, 3, 3, spread=2.0, dtype=float)


@pytest.fixture(autouse=True)
def table(run):
    pd.DataFrame(X, columns=["a", "b", "c"]).to_csv("X.csv", index=False)


@pytest.mark.parametrize("method", ["leiden", "spectral"])
def test_a_fit_writes_the_table_and_a_model_that_selects_again(run, method):
    model = gpukm.fit(X, 3, method=method, n_neighbors=8, random_state=0)
    flags = "-k 3 --n-neighbors 8 --seed 0 --output out.csv --model model --json"
    report = json.loads(run(f"fit X.csv --method {method} {flags}").stdout)
    assert [each["size"] for each in report["profile"]] == model.sizes.tolist()
    assert pd.read_csv("out.csv")["cluster"].tolist() == model.labels.tolist()
    found = json.loads(run("predict model X.csv -k 5 --json").stdout)
    assert found["labels"] == model.select(5).labels.tolist()
    assert "no tree to cut" in run("predict model X.csv --distance-threshold 1", 2).output
    if method == "leiden":
        found = json.loads(run("predict model X.csv --resolution 4 --json").stdout)
        assert found["labels"] == model.select(resolution=4).labels.tolist()
    else:
        assert "has no resolution" in run("predict model X.csv --resolution 4", 2).output


def test_a_graph_from_a_file(run):
    graph, groups = graphs.planted(60, 3, 0.6)
    save_npz("graph.npz", graph)
    command = "fit graph.npz --method leiden --metric adjacency"
    report = json.loads(run(f"{command} --labels labels.npy --json").stdout)
    np.testing.assert_array_equal(np.load("labels.npy"), groups)
    assert report["modularity"] == pytest.approx(graphs.modularity(graph, groups))
    assert "a graph's weights have none" in run(f"{command} --centers c.csv", 2).output


@pytest.mark.slow
def test_the_picture_is_laid_out_by_the_graph(run):
    run("fit X.csv --method leiden --plot graph.svg")
    assert "laid out by the graph" in Path("graph.svg").read_text()
