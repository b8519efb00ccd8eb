"""A result finds its columns by name."""

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.data import blobs

X = blobs(60, 3, 3, dtype=np.float64)
COLUMNS = {"a": X[:, 0], "b[0]": X[:, 1], "^c$": X[:, 2]}  # names that look like more than names
SHUFFLED = {"id": [f"row {i}" for i in range(60)], **dict(reversed(COLUMNS.items()))}


def table_of(kind, columns, folder):
    frame = pd.DataFrame(columns)
    if kind == "polars":
        return pytest.importorskip("polars").DataFrame(columns)
    if kind == "arrow":
        return pytest.importorskip("pyarrow").table(columns)
    if kind == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    if kind == "blocks":
        return [frame[:20], frame[20:][frame.columns[::-1]]]
    if kind == "function":
        return lambda: iter([frame[:20], frame[20:]])
    if kind == "pandas":
        return frame
    for index, part in enumerate([frame[:20], frame[20:]]):
        getattr(part, f"to_{kind}")(folder / f"{index}.{kind}", index=False)
    return str(folder / "*.csv") if kind == "csv" else sorted(folder.iterdir())


KINDS = ["pandas", "polars", "arrow", "dask", "blocks", "function", "csv", "parquet"]


@pytest.fixture(scope="module")
def model():
    return gpukm.fit(pd.DataFrame(COLUMNS), 3, random_state=0)


@pytest.mark.parametrize("kind", KINDS)
def test_in_another_order_and_beside_others(model, kind, tmp_path):
    table = table_of(kind, SHUFFLED, tmp_path)
    np.testing.assert_array_equal(model.predict(table), model.labels)
    np.testing.assert_array_equal(model.transform(table), model.transform(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_one_is_named(model, kind, tmp_path):
    columns = {name: values for name, values in SHUFFLED.items() if name != "a"}
    with pytest.raises(ValueError, match=r"lacks the model's column 'a'$"):
        model.predict(table_of(kind, columns, tmp_path))


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
def test_a_column_of_lists(kind, tmp_path):
    columns = {"vector": list(X[:, :2]), "z": X[:, 2]}
    model = gpukm.fit(table_of("arrow", columns, tmp_path), 3, random_state=0)
    table = table_of(kind, {"id": SHUFFLED["id"], **dict(reversed(columns.items()))}, tmp_path)
    np.testing.assert_array_equal(model.predict(table), model.labels)


def test_rows_without_names_go_by_place(model, tmp_path):
    np.savetxt(tmp_path / "plain.csv", X, delimiter=",")
    for rows in (X, X.tolist(), pd.DataFrame(X), tmp_path / "plain.csv"):
        np.testing.assert_array_equal(model.predict(rows), model.labels)


def test_a_numbered_column_does_not_hide_that_the_others_have_moved(model):
    with pytest.raises(ValueError, match="lacks the model's column 'a'"):
        model.predict(pd.DataFrame(X, columns=[0, "^c$", "b[0]"]))


def test_a_repeated_name_is_refused_unless_the_model_has_it_too(model, tmp_path):
    path = tmp_path / "twice.csv"
    np.savetxt(path, X[:, [0, 0, 1, 2]], delimiter=",", header="a,a,b[0],^c$", comments="")
    with pytest.raises(ValueError, match="several columns named 'a'"):
        model.predict(path)
    own = gpukm.fit(path, 3)
    np.testing.assert_array_equal(own.predict(path), own.labels)


def test_an_estimator_keeps_scikit_learns_rule_and_its_result_does_not(tmp_path):
    frame = pd.DataFrame(COLUMNS)
    estimator, backwards = gpukm.KMeans(3).fit(frame), frame[frame.columns[::-1]]
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(backwards)
    backwards.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match="where the model has 'a'"):
        estimator.predict(tmp_path / "rows.csv")
    np.testing.assert_array_equal(estimator.result_.predict(backwards), estimator.labels_)
