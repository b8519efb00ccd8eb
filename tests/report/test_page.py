"""`gpukm.write_report`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import silhouette_score

import gpukm
from gpukm.methods import METHODS
from tests.data import blobs
from tests.every_method import assert_same_model, options_for
from tests.report.pages import HOSTILE, Page, customers, hostile_table

TABLE = customers()
COLUMNS = {"columns": ["age", "spend"], "categorical": "plan", "scale": "standard"}


@pytest.fixture
def report(tmp_path):
    def report(model, X, **options):
        gpukm.write_report(model, X, tmp_path / "r.html", **options)
        return Page(tmp_path / "r.html")

    return report


def test_says_what_a_reader_can_check_in_the_table(report):
    X = pd.concat([TABLE, TABLE[:2].assign(spend=np.nan, region="West")], ignore_index=True)
    model = gpukm.fit(X, 2, missing="drop", **COLUMNS)
    text = report(model, X, describe=["region"]).text
    for expected in [
        "33% · 40 rows",
        "spend: 102 on average, against 902 overall",
        "plan: 75% Gold, against 50% overall",
        "region†: 100% North, against 33% overall",
        "Rows read 122 Left out 2 rows with an empty cell, in spend (2)",
        "Numbers used age and spend Categories used plan Only described region",
        "Not used name and visits",
        "3 Customer 2 22 102 Basic North 8",
    ]:
        assert expected in text
    assert "West" not in text
    names = {"gpukm": gpukm, "X": X}
    exec(re.search(r"model = gpukm.fit\(.*\)", text)[0], names)
    assert_same_model(names["model"], model)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method, report):
    X = blobs(90, 4, 3, spread=0.1)
    model = gpukm.fit(X, random_state=0, **options_for(method, k=3, eps=0.9))
    text, kept = report(model, X).text, model.labels >= 0
    assert text.startswith(f"{model.n_clusters} segments")
    score = silhouette_score(X[kept], model.labels[kept], metric=model.metric)
    assert f"It is {score:.2f} overall" in text
    assert f"Method {method} " not in text  # it has a name in words


def test_names_and_cells_stay_text(report):
    X = hostile_table()
    model = gpukm.fit(X, 5, columns=[1], categorical=[2], random_state=0)
    page = report(model, X, describe=X.iloc[:, 3:], title=HOSTILE[0])
    assert not {"script", "img", "a", "link"} & page.tags
    assert not {"src", "href", "id", "onerror"} & page.attributes
    assert [each for each in HOSTILE[:4] if each not in page.text] == []


def test_is_the_same_from_a_stream_and_on_every_backend(backend, tmp_path):
    X = blobs(9000, 2, 3)  # which is more than the sample
    model = gpukm.fit(X, 3, scale="standard", random_state=0, backend="numpy")
    gpukm.write_report(model, X, tmp_path / "a.html")
    options = {"backend": backend, "memory_limit": "200kB"}
    gpukm.write_report(model, lambda: [X[:77], X[77:]], tmp_path / "b.html", **options)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize("method", ["lloyd", "dbscan"])
def test_a_map_keeps_places_across_the_date_line_together(method, report, tmp_path):
    offsets = np.array([[0, 0.5], [0, -0.5], [0.5, 0], [-0.5, 0]] * 2)
    places = np.vstack([offsets + np.array([-17, east]) for east in (170, 180, 190)])
    X = pd.DataFrame({"lon": (places[:, 1] + 180) % 360 - 180, "lat": places[:, 0]})
    options = options_for(method, k=3, eps=200, init=X[::8])
    text = report(gpukm.fit(X, metric="haversine-km", **options), X).text
    assert re.findall(r"Around 17.00°S (\d+)", text) == ["170", "180", "170"]
    assert "nine in ten within 56 km" in text
    marks = re.findall(
        r'mark c(\d)" transform="translate\(([\d.]+)', Path(tmp_path / "r.html").read_text("utf-8")
    )
    west, middle, east = (float(x) for _, x in sorted(marks))
    assert 0 < middle - west == pytest.approx(east - middle, abs=1)


X = blobs(60, 3, 2, spread=0.1)
DISTANCES = np.linalg.norm(X[:, None] - X, axis=2)
WORLD = np.random.default_rng(0).uniform((-90, -180), (90, 180), (60, 2))


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (X, {"k": 1}, "That takes two segments or more"),
        (X, {"k": 60}, "These are the 30 largest of 60"),
        (X[:1], {"k": 1}, "1 row grouped"),
        (X[:, :1], {"k": 2}, "1column used"),
        (X.astype(float) * 1e-90, {"k": 2}, "e-90 on average"),
        (np.ones((30, 3)), {"k": 1}, "Close to the average in every column"),
        (X, {"method": "dbscan", "eps": 1e-6}, "Every row is noise"),
        (csr_array(X), {"k": 2, "metric": "cosine"}, "Their direction"),
        (DISTANCES, {"k": 2, "method": "medoids", "metric": "precomputed"}, "clearly separate"),
        (
            csr_array(DISTANCES < 1),
            {"method": "leiden", "metric": "adjacency"},
            "not measured here",
        ),
        (WORLD, {"k": 4, "metric": "haversine-km"}, "30°N"),
        (np.radians(WORLD), {"method": "hdbscan", "metric": "haversine"}, "30°N"),
        (WORLD * (0.01, 1) + (89, 0), {"k": 1, "metric": "haversine-km"}, "Around 89."),
        (
            np.vstack([WORLD / 50] * 3 + [WORLD[:1]]),
            {"k": 2, "metric": "haversine-km", "init": WORLD[:2] / 50, "max_iter": 1},
            "Too far away to be shown: 1 row",
        ),
        (np.zeros((9, 2)), {"k": 1, "metric": "haversine-km"}, "within 0 m"),
    ],
)
def test_awkward_fits(rows, options, expected, report):
    text = report(gpukm.fit(rows, random_state=0, **options), rows).text
    assert expected in text
    assert not re.search(r"\b(nan|inf|None\.)\b", text)


def test_new_rows_and_refusals(report, tmp_path):
    model = gpukm.KMeans(2).fit(X)
    assert "20 rows sorted into the segments" in report(model, X[:20], new_rows=True).text
    with pytest.raises(ValueError, match="pass new_rows=True"):
        report(model, X[:20])
    with pytest.raises(ValueError, match=r"must end in \.html"):
        gpukm.write_report(model, X, tmp_path / "r.pdf")
    with pytest.raises(TypeError, match="pass a model"):
        report(X, model)
