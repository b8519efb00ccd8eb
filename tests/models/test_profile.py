import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.data.local import LocalData
from tests.data import blobs, in_mixed_units, sparse_rows, with_gaps
from tests.report.pages import customers

TABLE = pd.DataFrame(
    {"age": [20, 22, 60, 62, 61, None], "<b>spend": [5.0, 7, 6, 5, 7, 6], "shop": [1] * 6}
)


@pytest.fixture
def profile():
    options = {"scale": "standard", "missing": "drop", "init": [[21, 6, 1], [61, 6, 1]]}
    return gpukm.fit(TABLE, 2, **options).profile(TABLE[["shop", "age", "<b>spend"]])


def test_gives_sizes_shares_centres_and_what_sets_each_apart(profile):
    young, old = json.loads(json.dumps(profile.to_records()))
    spread = TABLE["age"].std(ddof=0)
    assert young == {
        "cluster": 0,
        "size": 2,
        "share": 0.4,
        "center": {"age": 21, "<b>spend": 6, "shop": 1},
        "distinctive": {"age": pytest.approx(-24 / spread)},
    }
    assert old["distinctive"] == {"age": pytest.approx(16 / spread)}
    np.testing.assert_allclose(profile.variance_shares, [0.5, 0.5, 0])
    assert profile.note is None


def test_is_a_table_in_a_terminal_and_in_a_notebook(profile):
    assert repr(profile).splitlines() == [
        "cluster  size  share  age  <b>spend  shop  set apart by (standard deviations)",
        "      0     2  40.0%   21         6     1  age -1.2",
        "      1     3  60.0%   61         6     1  age +0.8",
    ]
    html = profile._repr_html_()
    assert "<th>&lt;b&gt;spend</th>" in html
    assert "<tr><td>1</td><td>3</td><td>60.0%</td><td>61</td>" in html


def test_a_large_one_shows_the_columns_that_differ_most():
    X = blobs(400, 12, 40, spread=0.1)
    X[:, :4] = np.random.default_rng(0).normal(0, 0.01, (400, 4))
    profile = gpukm.fit(X, 40, random_state=0).profile(X)
    head, *lines, last = repr(profile).splitlines()
    assert "column 5 " in head
    assert "column 4 " not in head
    assert len(lines) == 30
    assert last == "Shown: the first 30 of 40 clusters, and the 8 of 12 columns that differ most."
    assert len(profile.to_records()[39]["center"]) == 12


def test_notes_a_column_that_holds_nearly_all_the_variance_and_its_advice_works():
    X = in_mixed_units(300, 3)
    note = gpukm.fit(X, 3).profile(X).note
    assert note.startswith("'column 3' holds 99.9% of the variance")
    assert "scale='standard'" in note
    assert gpukm.fit(X, 3, scale="standard").profile(X).note is None
    assert gpukm.fit(X[:, :1], 3).profile(X[:, :1]).note is None


def test_weights_equal_repetition():
    X, weights = with_gaps(in_mixed_units(300, 3)), np.arange(300) % 3
    model = gpukm.fit(X, 3, missing="drop", sample_weight=weights, random_state=0)
    found, expected = model.profile(X, weights), model.profile(X.repeat(weights, axis=0))
    np.testing.assert_allclose(found.deviations, expected.deviations)


def test_sparse_rows_equal_dense_ones():
    X = sparse_rows(200, 6, 3)
    X[:, 0], X[:, 1] = 0.1, 0
    model = gpukm.fit(X, 3, random_state=0)
    np.testing.assert_allclose(model.profile(csr_array(X)).deviations, model.profile(X).deviations)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_file_is_sampled_without_a_pass(metric, tmp_path, monkeypatch):
    X, path = blobs(170_000, 2, 3), tmp_path / "X.npy"
    np.save(path, X)
    model = gpukm.fit(X[:100], 3, metric=metric, random_state=0)
    expected = model.profile(X).deviations
    np.testing.assert_array_equal(model.profile([X[:9], lambda: [X[9:]]]).deviations, expected)
    passes, blocks = [], LocalData.blocks
    monkeypatch.setattr(LocalData, "blocks", lambda own: passes.append(own.shape[0]) or blocks(own))
    np.testing.assert_array_equal(model.profile(path).deviations, expected)
    assert set(passes) == {5000}  # only the sample is labelled


def test_refuses_rows_that_it_cannot_describe():
    X = in_mixed_units(50, 2)
    with pytest.raises(ValueError, match="has NaN in column"):
        gpukm.fit(X, 2).profile(with_gaps(X))
    with pytest.raises(ValueError, match="not precomputed"):
        gpukm.fit(1 - np.eye(4), 2, method="medoids", metric="precomputed").profile(np.eye(4))


def test_one_outlier_does_not_choose_the_columns_shown_and_gets_a_note():
    random, groups = np.random.default_rng(0), np.arange(200) % 2
    X = np.column_stack([random.normal(size=(200, 9)), random.normal(4 * groups)])
    X[7, :9] = 1000
    profile = gpukm.fit(X, 3, init=X[[0, 1, 7]]).profile(X)
    assert max(profile.separations, key=profile.separations.get) == "column 10"
    assert "column 10" in repr(profile).splitlines()[0]
    (note,) = profile.notes
    assert note.startswith("cluster 2 has only one row (row 7 of X)")
    assert gpukm.fit(X, 3, method="balanced", size_min=5).profile(X).notes == ()


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", np.random.default_rng(0).permutation(200) + 5000, True),
        ("n", np.arange(200) * 10, True),
        ("customerId", np.arange(200) ** 3, True),
        ("paid", np.arange(200) ** 3, False),
        ("id", np.arange(200) // 2, False),
        ("id", np.arange(200) + 0.5, False),
    ],
)
def test_notes_a_column_that_looks_like_an_id(name, values, is_id):
    X = pd.DataFrame({name: values, "x": blobs(200, 1, 2)[:, 0]})
    notes = gpukm.fit(X, 2, scale="standard", random_state=0).profile(X).notes
    assert [note.startswith(f"'{name}' looks like an id") for note in notes] == [True] * is_id


def test_notes_a_fit_that_is_all_noise_and_its_advice_works():
    X = 100 * blobs(200, 2, 3)
    (note,) = gpukm.fit(X, method="dbscan").profile(X).notes
    assert gpukm.fit(
        X, method="dbscan", eps=float(re.search(r"--eps ([\d.]+)", note)[1])
    ).n_clusters
    (note,) = gpukm.fit(X, method="hdbscan", min_cluster_size=150).profile(X).notes
    assert "Lower --min-cluster-size" in note


@pytest.mark.parametrize("method", ["lloyd", "medoids", "mixture", "agglomerative"])
def test_a_categorical_column_is_one_column_with_its_counted_shares(method):
    X = customers()[["plan", "age"]].astype({"age": float})
    X.loc[0, "age"] = np.nan
    options = {"categorical": "plan", "categorical_weight": 0.1, "missing": "drop"}
    model = gpukm.fit(X, 2, method=method, random_state=0, **options)
    profile, kept = model.profile(X), X.assign(label=model.labels)[1:]
    assert (profile.columns, list(profile.separations)) == (("age",), ["plan", "age"])
    plan = profile.categories["plan"]
    np.testing.assert_allclose(
        plan.shares, pd.crosstab(kept["label"], kept["plan"], normalize="index")
    )
    np.testing.assert_allclose(plan.overall, [59 / 119, 60 / 119])
    assert "plan 100% Basic, against 50% overall" in repr(profile)


def test_places_across_the_date_line_and_around_a_pole():
    around = np.column_stack([np.full(8, 89.0), np.arange(-180, 180, 45)])
    X = np.vstack([around, [[-17, 179], [-17, -179]], [[-17, 170], [-17, 171]]])
    model = gpukm.fit(X, method="dbscan", metric="haversine-km", eps=300, min_samples=2)
    pole, across, _ = model.profile(X).centers
    np.testing.assert_allclose([pole[0], across[0], abs(across[1])], [90, -17, 180], atol=0.01)
    model = gpukm.fit(X[8:], 2, metric="haversine-km", init=X[[8, 10]])
    np.testing.assert_allclose(model.profile(X[8:]).deviations[:, 1], [1, -1], atol=0.02)
