"""A row of totals is never clustered unasked, and a row that only sounds like one is."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.io.test_output import load

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(40, 3)) + np.repeat([[5, 9, 7], [20, 30, 4]], 20, axis=0)).round(2)
ROWS = [(f"shop {index}", *row) for index, row in enumerate(X.tolist())]
NORTH, SOUTH = ROWS[:20], ROWS[20:]


def total(label, rows, of=np.sum):
    return label, *of([row[1:] for row in rows], axis=0).round(2).tolist()


def save(rows, suffix="csv"):
    frame = pd.DataFrame(rows, columns=["name", "x", "y", "z"])
    getattr(frame, "to_" + suffix.replace("xlsx", "excel"))(f"t.{suffix}", index=False)
    return f"fit t.{suffix} -k 1 --exclude name --centers c.npy --json"


def assert_clustered(result, rows):
    assert json.loads(result.stdout)["rows"] == len(rows)
    np.testing.assert_allclose(np.load("c.npy")[0], np.mean([row[1:] for row in rows], axis=0))


SUMS = {
    "last": [*ROWS, total("Total", ROWS)],
    "first": [total("All", ROWS), *ROWS],
    "below each group": [
        *NORTH,
        total("North Total", NORTH),
        *SOUTH,
        total("South Total", SOUTH),
        total("Grand Total", ROWS),
    ],
    "above each group": [total("Subtotal", NORTH), *NORTH, total("Subtotal", SOUTH), *SOUTH],
}
DOUBTFUL = {
    "no label": [*ROWS, total("", ROWS)],
    "no label, first": [total("", ROWS), *ROWS],
    "unknown words": [
        *NORTH,
        total("Kokku", NORTH),
        *SOUTH,
        total("Kokku", SOUTH),
        total("K", ROWS),
    ],
    "one column summed": [*NORTH, ("North total", total("", NORTH)[1], 9.5, 6), *SOUTH],
    "weighted rates": [("Overall", 7, 11, 6), *NORTH, ("Subtotal", 5.5, 9.5, 6), *SOUTH],
    "out of date": [*NORTH, total("Total", NORTH[:15]), *SOUTH],
    "averages": [*NORTH, total("Mean", NORTH, np.mean), *SOUTH, total("Mean", SOUTH, np.mean)],
    "statistics": [
        *ROWS,
        total("Sum", ROWS),
        total("Median", ROWS, np.median),
        total("Max", ROWS, np.max),
    ],
}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("place", SUMS)
def test_a_labelled_sum_is_left_out(run, place, suffix):
    result = run(f"{save(SUMS[place], suffix)} --output o.{suffix}")
    assert_clustered(result, ROWS)
    assert "of totals are left out" in result.stderr
    written = load(f"o.{suffix}")
    assert list(written.iloc[:, :4].itertuples(index=False, name=None)) == ROWS
    np.testing.assert_allclose(written["distance"], np.linalg.norm(X - X.mean(axis=0), axis=1))


@pytest.mark.parametrize(
    "label",
    ["TOTAL:", "Totals (EUR)", "Sub-total", "Gesamt", "Summe", "Total général", "Итого", "合計"],
)
def test_in_other_words(run, label):
    assert_clustered(run(save([*ROWS, total(label, ROWS)])), ROWS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_doubtful_row_gets_a_question(run, kind, suffix):
    line = save(DOUBTFUL[kind], suffix)
    assert "--totals drop" in run(line, 1).stderr
    assert_clustered(run(f"{line} --totals drop"), ROWS)
    assert_clustered(run(f"{line} --totals keep"), DOUBTFUL[kind])


@pytest.mark.parametrize(
    "labels",
    [
        {7: "Total Recall"},
        {7: "Max", 9: "all", 30: "sum"},
        dict.fromkeys(range(0, 40, 3), "Average"),
    ],
)
def test_a_row_that_only_sounds_like_a_total_is_clustered(run, labels):
    rows = [(labels.get(index, name), *values) for index, (name, *values) in enumerate(ROWS)]
    result = run(save(rows))
    assert_clustered(result, rows)
    assert not result.stderr


def test_the_word_total_in_a_vocabulary(run):
    rows = [(f"w{index}", *row) for index, row in enumerate(np.tile(X, (300, 1)).tolist())]
    rows[900] = "total", 5, 9, 7
    assert_clustered(run(save(rows, "parquet")), rows)


def test_small_counts_do_not_pass_for_totals(tmp_path):
    for seed in range(30):
        counts = np.random.default_rng(seed).poisson(1, (60, 2)) - seed % 2
        np.savetxt(tmp_path / "t.csv", counts, "%d", ",", header="a,b")
        assert len(gpukm.fit(tmp_path / "t.csv", 1).labels) == 60


def test_in_the_index_of_a_frame_while_streaming(tmp_path):
    frame = pd.DataFrame(SUMS["below each group"], columns=["name", *"xyz"]).set_index("name")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=7)
    model = gpukm.fit(X, 2, random_state=0)
    with pytest.warns(UserWarning, match="3 row.s. of totals are left out: row 20 of"):
        labels = model.predict(tmp_path / "t.parquet", memory_limit=8000)
    np.testing.assert_array_equal(labels, model.labels)


def test_a_message_counts_the_lines_of_totals(run):
    Path("t.csv").write_text("name,x\na,1\nb,3\nTotal,4\nc,\n")
    assert "line 5 of t.csv has NaN" in run("fit t.csv -k 1 --exclude name", 1).stderr
