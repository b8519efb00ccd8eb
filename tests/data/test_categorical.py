"""Categorical columns as features, from Python."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.methods import METHODS
from tests.every_method import assert_same_model, options_for

NAMES = ["colour", "grade", "member"]
QUICK = "lloyd", "medoids", "hdbscan"


def table(n=240):
    random = np.random.default_rng(0)
    group = random.integers(0, 3, n)
    return pd.DataFrame(
        {
            "age": (40 + 12 * group + random.normal(0, 5, n)).round(2),
            "colour": np.array(["Red", "Sea green", "Blue"])[
                (group + (random.random(n) < 0.2)) % 3
            ],
            "income": random.normal(5000, 900, n).round(1),
            "grade": random.choice([1, 2, 10], n),
            "member": random.random(n) < 0.3 + 0.2 * group,
        }
    )


def fit(X, k=3, categorical=NAMES, **options):
    defaults = {"scale": "standard", "random_state": 0, "backend": "numpy"}
    return gpukm.fit(X, k, categorical=categorical, **defaults | options)


def features(frame, height):
    """The oracle: pandas' indicators, beside standardised numbers."""
    parts = [
        pd.get_dummies(column) * height
        if name in NAMES
        else (column - column.mean()) / column.std(ddof=0)
        for name, column in frame.items()
    ]
    return pd.concat(parts, axis=1).to_numpy(np.float64)


def assert_same_fit(model, expected):
    assert model.categories == expected.categories
    assert model.inertia == expected.inertia
    np.testing.assert_array_equal(model.centers, expected.centers)
    np.testing.assert_array_equal(np.asarray(model.labels), expected.labels)


def test_the_fit_is_that_of_the_indicators_and_centres_are_shares():
    frame = table()
    model = fit(frame, categorical_weight=2, tol=0)
    plain = gpukm.fit(features(frame, 2 / np.sqrt(2)), 3, random_state=0, tol=0)
    np.testing.assert_array_equal(model.labels, plain.labels)
    assert model.inertia == pytest.approx(plain.inertia)
    assert model.categories == {
        "colour": ("Blue", "Red", "Sea green"),
        "grade": ("1", "2", "10"),
        "member": ("False", "True"),
    }
    means = pd.get_dummies(frame, columns=NAMES, prefix_sep="=").groupby(model.labels).mean()
    np.testing.assert_allclose(model.centers, means[list(model.columns)])
    assert model.predict(model.centers).tolist() == [0, 1, 2]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    ("scale", "unit"), [("standard", 1), ("minmax", 1), ("robust", 1), (None, np.sqrt(125))]
)
def test_a_mismatch_is_its_weight_in_standard_deviations(metric, scale, unit):
    frame = pd.DataFrame({"x": [0, 10.0] * 2, "y": [0, 30] * 2, "same": 7, "c": list("aabb")})
    options = {"method": "medoids", "metric": metric, "scale": scale, "categorical_weight": 3}
    model = fit(frame, 4, "c", **options)
    distances = model.transform(frame)[:, model.labels]
    assert distances[0, 2] == distances[1, 3] == pytest.approx(3 * unit)
    unseen = model.transform(frame.assign(c="new"))[:, model.labels]
    assert unseen[0, 0] == unseen[0, 2] > 0


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in METHODS],
)
def test_every_method_predicts_saves_and_pickles(method, tmp_path):
    frame, path = table(120), tmp_path / "model"
    frame.loc[5, "colour"] = None
    options = options_for(method, k=3, eps=400, min_samples=3)
    model = fit(frame, **{"k": None, "missing": "drop", "scale": None} | options)
    labels = model.predict(frame)
    assert labels[5] == model.labels[5] == -1
    assert model.n_clusters > 1
    assert (labels == model.labels).mean() > 0.8
    model.save(path)
    shuffled = pl.from_pandas(
        frame.iloc[:, ::-1].assign(colour=frame["colour"].str.upper(), id="x")
    )
    for copy in (gpukm.load(path), pickle.loads(pickle.dumps(model))):
        assert_same_model(copy, model)
        np.testing.assert_array_equal(copy.predict(shuffled), labels)


def test_every_way_of_storing_the_table_gives_the_same_bits(tmp_path):
    frame = table()
    expected = fit(frame)
    untidy = frame.assign(
        colour=frame["colour"].mask(frame.index % 5 == 0, " " + frame["colour"].str.lower() + " "),
        grade=frame["grade"].astype(float),
        member=frame["member"].astype(str).str.upper(),
    )
    sources = [
        untidy,
        frame.astype({"colour": "category", "grade": str, "member": object}),
        pl.from_pandas(untidy),
        pa.table(frame),
        [frame[:100], pl.from_pandas(untidy[100:])],
        lambda: (untidy[at : at + 50] for at in range(0, 240, 50)),
    ]
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    untidy.to_csv(tmp_path / "t.txt", index=False, sep=";", decimal=",")
    untidy.to_parquet(tmp_path / "t.parquet")
    for X in [*sources, *tmp_path.iterdir()]:
        assert_same_fit(fit(X), expected)
        np.testing.assert_array_equal(np.asarray(expected.predict(X)), expected.labels)


@pytest.mark.slow
def test_streaming_keeps_the_bits_whichever_file_a_category_is_in(tmp_path):
    frame = table(20_000).round().sort_values("colour", ignore_index=True)
    frame.loc[::97, "colour"] = None
    frame[:6000].to_csv(tmp_path / "a.csv", index=False)
    frame[6000:].to_parquet(tmp_path / "b.parquet")
    expected = fit(frame, missing="mean", max_iter=3)
    files = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    streamed = fit(files, missing="mean", max_iter=3, memory_limit="2.2MB")  # the rows take 1.6
    assert_same_fit(streamed, expected)


def test_columns_without_names_go_by_their_indices(tmp_path):
    frame = table().assign(colour=lambda frame: frame["colour"].map(len))
    expected, array = fit(frame), frame.to_numpy(np.float64)
    np.save(tmp_path / "a.npy", np.c_[np.arange(len(array)), array])
    for model in (
        fit(array, categorical=[1, 3, -1]),
        fit(frame.to_numpy(), categorical=[1, 3, 4]),
        fit(frame.set_axis([9, 0, 8, 7, 6], axis=1), categorical=[0, 7, 6]),
        fit(tmp_path / "a.npy", categorical="3,5-6", exclude=[0]),
    ):
        assert list(model.categories) == ["column 2", "column 4", "column 5"]
        np.testing.assert_array_equal(model.centers, expected.centers)
        np.testing.assert_array_equal(model.predict(frame), expected.labels)
    np.testing.assert_array_equal(expected.predict(array), expected.labels)


def test_an_empty_cell_follows_missing():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "c": ["a", "b", "b", " ", "b"]})
    with pytest.raises(ValueError, match=r"row 3 of X has .* in column 'c', which is a missing"):
        fit(frame, 1, "c")
    weights = [5, 1, 1, 8, 1]
    for missing, share in [("drop", 5 / 8), ("mean", 5 / 8), ("median", 13 / 16)]:
        model = fit(frame, 1, "c", missing=missing, sample_weight=weights)
        assert model.centers[0, 1:].tolist() == pytest.approx([share, 1 - share])


def test_rows_that_do_not_count_leave_no_category():
    frame = table()
    extra = frame[:2].assign(colour=["Amber", "Teal"], age=[np.nan, 1])
    weights = np.r_[np.ones(241), 0]
    model = fit(pd.concat([frame, extra]), missing="drop", sample_weight=weights, max_iter=1)
    assert model.categories == fit(frame).categories


def test_a_mixture_is_not_taken_over_by_a_column_of_noise():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 400)
    frame = pd.DataFrame({"x": 6 * group + random.normal(size=400), "c": random.choice(4, 400)})
    frame.loc[group == 0, "c"] %= 3
    model = fit(frame, 2, "c", method="mixture")
    for X in (frame, frame.assign(c="new"), frame.assign(c=3)):
        assert abs(np.corrcoef(model.predict(X), group)[0, 1]) > 0.9
    alone = fit(frame[["c"]], 4, "c", method="mixture")
    assert len(set(zip(alone.labels, frame["c"], strict=True))) == len(set(alone.labels)) == 4


def test_choose_k_and_the_scores_see_the_same_features():
    frame = table()
    rows, options = features(frame, np.sqrt(2)), {"categorical": NAMES, "categorical_weight": 2}
    found = gpukm.choose_k(frame, [2, 3], scale="standard", random_state=0, **options)
    labels = found.fits[3].labels
    np.testing.assert_array_equal(found.fits[3].predict(frame), labels)
    score = gpukm.silhouette_score(frame, labels, scale="standard", **options)
    assert score == pytest.approx(gpukm.silhouette_score(rows, labels))
    assert score == pytest.approx(found.silhouette[3])


def test_a_checkpoint_resumes_and_knows_its_weight(tmp_path):
    frame, path = table(), tmp_path / "checkpoint"
    fit(frame, 6, checkpoint=path, callback=lambda iteration: True)
    with pytest.raises(ValueError, match=r"categorical_weight was 1\.0, and is 2\.0"):
        fit(frame, 6, checkpoint=path, categorical_weight=2)
    assert_same_fit(fit(frame, 6, checkpoint=path), fit(frame, 6))


def test_columns_and_exclude_choose_from_files_and_frames(tmp_path):
    frame = table()
    expected = fit(frame[["income", "age", "colour"]], categorical="colour")
    frame.to_csv(path := tmp_path / "t.csv")
    for X in (path, pd.read_csv(path)):
        assert_same_fit(fit(X, columns=["income", 1], categorical="colour"), expected)
        assert fit(X, categorical=None, exclude=[0, "colour,grade-member"]).columns == (
            "age",
            "income",
        )


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (table(), {"categorical": "grade"}, r"exclude=\['colour'\], or categorical=\['colour'\]"),
        (table(), {"categorical": [*NAMES, "income"]}, "'income' of X has .* mostly unique"),
        (np.arange(30_000)[:, None] // 2, {"categorical": [0]}, "over 10,000 different values"),
        (table().assign(colour=None), {}, "no row of X has a value in column 'colour'"),
        (table(), {"categorical": "color"}, "no column 'color'"),
        (table(), {"categorical": [5]}, "no column 5; it has 5, counted from 0"),
        (table(), {"categorical": [True]}, "names, or their indices"),
        (table(), {"exclude": "grade"}, "'grade' of X is both categorical and excluded"),
        (table(), {"categorical_weight": 0}, "categorical_weight must be above 0"),
        (np.eye(3), {"categorical": None, "categorical_weight": 2}, "none is named"),
        (np.eye(3), {"categorical": None, "columns": [0]}, "are for files and frames"),
        (csr_array(np.eye(3)), {"categorical": [0]}, "need dense rows"),
        (np.eye(3, 2), {"categorical": [0], "metric": "haversine"}, "takes no categorical"),
        (pd.DataFrame({"v": [[1], [2], [3]]}), {"categorical": "v"}, "holds lists"),
        (table().to_numpy(), {"categorical": [3]}, "neither numbers nor named in categorical"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(X, **options)


@pytest.mark.parametrize(
    "edit",
    [
        lambda header: header["categorical"][0].update(index=0),
        lambda header: header["categorical"][0]["categories"].reverse(),
        lambda header: header["categorical"][1].update(categories=[1, 2, 10]),
        lambda header: header.update(categorical_weight=-1),
        lambda header: header.update(columns=None),
        # A reader that knows nothing of categories refuses the file, and does not misread it.
        lambda header: header.pop("categorical"),
    ],
)
def test_a_damaged_model_is_refused(edit, tmp_path):
    fit(table(30), scale=None).save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        members = dict(archive)
    edit(header := json.loads(members["header"].tobytes()))
    np.savez(path, **members | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match=r"model\.npz"):
        gpukm.load(path)
