"""`profile(X, describe=...)`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csc_array, csr_array
from scipy.stats import kruskal

import gpukm
from gpukm.models.profiling import described
from tests.data import blobs
from tests.report.pages import customers

TABLE = customers()
X = TABLE[["age", "spend"]]
MODEL = gpukm.fit(X, 2, init=X.iloc[[0, -1]])


def test_text_is_counted_and_numbers_are_averaged():
    profile = MODEL.profile(X, describe=TABLE[["plan", "visits", "region"]])
    assert repr(profile).split("\n\n")[1].splitlines()[:3] == [
        "Columns that were not fitted:",
        "cluster        plan  visits      region  set apart by (standard deviations)",
        "      0  100% Basic       8  100% North  region 100% North, against 33% overall; "
        "visits +1.4; plan 100% Basic, against 50% overall",
    ]
    plan = profile.described.categories["plan"]
    assert (plan.names, plan.shares.tolist()) == (("Basic", "Gold"), [[1, 0], [0.25, 0.75]])
    record = profile.to_records()[1]["described"]
    assert record["center"] == {"visits": 2}
    assert record["categories"]["region"] == {"North": 0, "South": 1}
    assert pickle.loads(pickle.dumps(profile)).to_records() == profile.to_records()


def test_every_way_to_pass_the_columns_gives_the_same(tmp_path):
    names = ["plan", "visits"]
    expected = MODEL.profile(X, describe=TABLE[names]).to_records()
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    TABLE.to_parquet(tmp_path / "t.parquet")
    for rows, describe in [
        (TABLE, names),
        (tmp_path / "t.csv", names),
        (tmp_path / "t.parquet", "plan,visits"),
        (X, TABLE[names].astype({"plan": "category", "visits": "Int64"})),
        (X, pl.from_pandas(TABLE[names])),
        (X, {name: TABLE[name].tolist() for name in names}),
    ]:
        assert MODEL.profile(rows, describe=describe).to_records() == expected
    for labels in TABLE["plan"], TABLE["plan"].tolist(), TABLE["plan"].to_numpy():
        found = MODEL.profile(X, describe=labels, names=["plan"]).described.categories["plan"]
        assert found.overall.tolist() == [0.5, 0.5]


def test_equals_pandas_with_gaps_weights_dropped_rows_and_noise():
    random, rows = np.random.default_rng(0), blobs(300, 2, 3, spread=0.3).astype(float)
    rows[:9], rows[9:14] = np.nan, random.normal(0, 1e3, (5, 2))
    weights = random.integers(1, 4, 300)
    model = gpukm.fit(rows, method="dbscan", eps=1, missing="drop", sample_weight=weights)
    other = pd.DataFrame(
        {"t": 1e9 + random.normal(model.labels), "c": random.choice(list("abc"), 300)}
    )
    other = other.mask(random.random(other.shape) < 0.1)
    found = model.profile(rows, weights, describe=other).described
    whole = other.assign(label=model.labels)[9:]
    whole = whole.loc[whole.index.repeat(weights[9:])].reset_index()
    members = whole.query("label >= 0")
    means = members.groupby("label")["t"].mean()
    assert found.noise == 5
    np.testing.assert_allclose(found.centers[:, 0], means, 1e-14)
    deviations = (means - whole["t"].mean()) / whole["t"].std(ddof=0)
    np.testing.assert_allclose(found.deviations[:, 0], deviations, atol=1e-5)
    shares = pd.crosstab(members["label"], members["c"], normalize="index")
    np.testing.assert_allclose(found.categories["c"].shares, shares)
    overall = whole["c"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(found.categories["c"].overall, overall)


def test_marker_genes_of_a_sparse_matrix(monkeypatch):
    counts = np.random.default_rng(0).poisson(0.2, (120, 50)).astype(np.float32)
    counts[:40, 7] += 5
    counts[40:, 30] += 2
    counts[:, 3] -= 1  # so that zeros rank between other values
    genes = [f"G{number}" for number in range(50)]
    dense = MODEL.profile(X, describe=counts, names=genes).described
    assert (list(dense.markers(0, 1)), list(dense.markers(1, 1))) == (["G7"], ["G30"])
    expected = kruskal(counts[:40].astype(float), counts[40:].astype(float)).statistic / 119
    np.testing.assert_allclose(list(dense.separations.values()), expected, atol=1e-8)
    frame = pd.DataFrame(counts).astype(pd.SparseDtype(np.float32, 0))
    for sparse in csr_array(counts), csc_array(counts), frame:
        found = MODEL.profile(X, describe=sparse, names=genes).described
        np.testing.assert_array_equal(found.centers, dense.centers)
        np.testing.assert_allclose(found.deviations, dense.deviations)
        assert found.separations == dense.separations
    monkeypatch.setattr(described, "SCAN_VALUES", 300)
    in_pieces = MODEL.profile(X, describe=counts, names=genes).described
    assert in_pieces.to_records() == dense.to_records()


def test_a_huge_sparse_matrix_stays_sparse():
    wide = csr_array((np.ones(40), (np.arange(40), np.full(40, 299_999))), (120, 300_000))
    assert list(MODEL.profile(X, describe=wide).described.markers(0)) == ["column 300000"]


def test_clusters_of_precomputed_distances_are_described_too():
    distances = np.abs(X[["age"]].to_numpy() - X["age"].to_numpy())
    model = gpukm.fit(distances, method="dbscan", metric="precomputed", eps=2)
    assert model.profile(distances, describe=TABLE["visits"]).described.centers.tolist() == [
        [8],
        [2],
    ]


def test_a_column_that_cannot_be_described_gets_a_note():
    profile = MODEL.profile(TABLE.assign(blank=" "), describe=["name", "blank", "visits"])
    assert list(profile.described.separations) == ["visits"]
    assert "'name' is not described, as it is text with mostly unique values" in profile.notes[-2]
    assert "'blank' is not described, as it is empty" in profile.notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"describe": TABLE[1:]}, "each of the 120 rows of X, in their order, but it has 119"),
        ({"describe": np.eye(120), "names": ["a"]}, "a name for each of the 120 columns"),
        ({"describe": ["plan"]}, "X has no column 'plan'"),
        ({"describe": pl.DataFrame({"v": [[1, 2]] * 120})}, "neither a number nor a category"),
        ({"describe": {"a": [1] * 120, "b": [1]}}, "all of one length"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        MODEL.profile(X, **arguments)
