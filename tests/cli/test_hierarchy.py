"""Agglomerative clustering from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, save_npz

import gpukm
from tests.data import blobs

X = blobs(60, 3, 3, dtype=float)
MODEL = gpukm.fit(X, 3, method="agglomerative", linkage="average", backend="numpy")
FIT = "fit X.csv --method agglomerative --linkage average"


@pytest.fixture(autouse=True)
def table(run):
    pd.DataFrame(X, columns=["a", "b", "c"]).to_csv("X.csv", index=False)


def test_a_fit_writes_the_table_the_profile_and_a_model_that_cuts_again(run):
    height = MODEL.linkage_matrix[-2, 2] * 0.999
    outputs = "--output out.csv --model model --json"
    report = json.loads(run(f"{FIT} --distance-threshold {height} {outputs}").stdout)
    assert (report["k"], report["linkage"]) == (3, "average")
    assert [each["size"] for each in report["profile"]] == MODEL.sizes.tolist()
    assert pd.read_csv("out.csv")["cluster"].tolist() == MODEL.labels.tolist()
    for flags, k in [("", 3), ("-k 7", 7), ("--distance-threshold 1e9", 1)]:
        found = json.loads(run(f"predict model X.csv {flags} --json").stdout)
        assert found["labels"] == MODEL.cut(k).labels.tolist()


@pytest.mark.slow
def test_the_picture_has_the_dendrogram(run):
    run(f"{FIT} -k 3 --plot tree.svg")
    assert "Average linkage of 60 rows: 3 clusters" in Path("tree.svg").read_text()


def test_choose_k_cuts_one_tree(run):
    line = "choose-k X.csv -k 2-5 --method agglomerative --linkage average --output out.csv --json"
    report = json.loads(run(line).stdout)
    widths = {k: gpukm.silhouette_score(X, MODEL.cut(k).labels) for k in range(2, 6)}
    assert {each["k"]: each["silhouette"] for each in report["scores"]} == pytest.approx(widths)
    best = MODEL.cut(max(widths, key=widths.get))
    assert pd.read_csv("out.csv")["cluster"].tolist() == best.labels.tolist()


def test_a_graph_from_a_sparse_or_a_dense_file(run):
    save_npz("graph.npz", csr_array(chain := np.eye(60, k=1)))
    np.save("graph.npy", chain)
    expected = gpukm.fit(X, 3, method="agglomerative", linkage="average", connectivity=chain).labels
    for name in ("graph.npz", "graph.npy"):
        run(f"{FIT} -k 3 --connectivity {name} --output out.csv")
        assert pd.read_csv("out.csv")["cluster"].tolist() == expected.tolist()
    assert "graph.npy" in run(f"{FIT} -k 3 --connectivity graph.npy --labels graph.npy", 2).output


def test_refusals(run):
    assert "k, or --distance-threshold" in run(FIT, 1).output
    run("fit X.csv -k 2 --model centres")
    assert "no tree to cut" in run("predict centres X.csv -k 3", 2).output
