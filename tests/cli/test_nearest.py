"""`gpukm predict --nearest`, and size limits on the command line."""

import json

import numpy as np
import pandas as pd

import gpukm
from tests.data import blobs

X = blobs(60, 3, 4)


def test_nearest_centres_and_their_distances(run):
    np.save("X.npy", X)
    run("fit X.npy -k 4 --model m.gpukm")
    distances, indices = gpukm.load("m.gpukm").nearest(X, 2)

    printed = run("predict m.gpukm X.npy --nearest 2").stdout.splitlines()
    assert printed == [f"{first},{second}" for first, second in indices]
    facts = json.loads(run("predict m.gpukm X.npy --nearest 2 --json").stdout)
    assert (facts["labels"], facts["distances"]) == (indices.tolist(), distances.tolist())

    run("predict m.gpukm X.npy --nearest 2 --labels l.csv --distances d.npy")
    assert pd.read_csv("l.csv").to_dict("list") == {
        "label_1": indices[:, 0].tolist(),
        "label_2": indices[:, 1].tolist(),
    }
    np.testing.assert_array_equal(np.load("d.npy"), distances)
    run("predict m.gpukm X.npy --distances d.npy")
    np.testing.assert_array_equal(np.load("d.npy"), distances[:, 0])
    assert "more than the 4 centres" in run("predict m.gpukm X.npy --nearest 5", status=1).output
    assert "overwrite" in run("predict m.gpukm X.npy --distances X.npy", status=2).output


def test_size_limits(run):
    np.save("X.npy", X)
    facts = json.loads(run("fit X.npy -k 6 --method balanced --size-max 10 --json").stdout)
    assert facts["sizes"] == [10] * 6
