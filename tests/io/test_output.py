"""`--output` gives the user's table back whole, with each row's cluster and distance."""

import csv
import datetime
import errno
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from scipy import sparse

import gpukm
from gpukm.io import workbook
from tests.data import blobs

X = blobs(40, 2, 5, dtype=np.float64).round(6) * [1, 1000]
X = np.array([[float(f"{value:.12g}") for value in row] for row in X])  # as openpyxl writes them
X[[3, 39], [0, 1]] = np.nan
NAMES = ["Zoë", 'a "b", c', "two\nlines", "NA", "1.10"] * 8
TABLE = pd.DataFrame(
    {"id": [f"{i:04}" for i in range(40)], "name": NAMES, "x": X[:, 0], "y": X[:, 1]}
)
FORMATS = "csv", "parquet", "xlsx"


def save(frame, name):
    getattr(frame, "to_" + name.split(".")[1].replace("xlsx", "excel"))(name, index=False)


def load(name):
    if name.endswith("parquet"):
        return pd.read_parquet(name)
    options = {"dtype": {"id": str, "name": str}, "keep_default_na": False, "na_values": [""]}
    if name.endswith("xlsx"):
        return pd.read_excel(name, engine="openpyxl", **options)
    return pd.read_csv(name, **options)


def cells(name, delimiter=","):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize("written", FORMATS)
@pytest.mark.parametrize("given", FORMATS)
def test_fit_and_predict_write_the_table_back(run, given, written):
    new = TABLE[["y", "name", "x", "id"]][::-1].reset_index(drop=True)
    save(TABLE, f"customers.{given}")
    save(new, f"new.{given}")
    run(
        f"fit customers.{given} -k 5 --exclude id,name --scale standard --missing drop "
        f"--output segments.{written} --model m.gpukm --seed 0"
    )
    run(f"predict m.gpukm new.{given} --output new-segments.{written}")

    model = gpukm.fit(X, 5, scale="standard", missing="drop", random_state=0)
    labels = np.where(model.labels < 0, np.nan, model.labels)
    kept = X[model.labels >= 0]
    distances = np.linalg.norm((X - model.centers[model.labels]) / kept.std(axis=0), axis=1)
    for name, table, order in [("segments", TABLE, 1), ("new-segments", new, -1)]:
        found = load(f"{name}.{written}")
        assert list(found) == [*table, "cluster", "distance"]
        pd.testing.assert_frame_equal(
            found[list(table)], table, check_dtype=False, check_exact=True
        )
        np.testing.assert_array_equal(found["cluster"].astype(float), labels[::order])
        np.testing.assert_allclose(found["distance"], distances[::order], atol=1e-12)


def test_text_stays_as_it_was_typed(run):
    Path("t.csv").write_text(
        "Sales\nid;x;z\n007;1,50;\n\n008;NA;a;\n009;+2,5;1e5\n".replace("a;\n", "a\n")
    )
    run("fit t.csv -k 1 --columns x --missing drop --output o.csv")
    assert Path("o.csv").read_text() == (
        "id;x;z;cluster;distance\n007;1,50;;0;0,5\n008;NA;a;;\n009;+2,5;1e5;0;0,5\n"
    )


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_one_late_cell_that_needs_quotes(run, monkeypatch, suffix, delimiter):
    monkeypatch.setattr("gpukm.io.text._BLOCK_BYTES", 1)
    rows = [["n", "x"], ["", "1"], *[["plain", "1"]] * 300, ["a,\tb", "1"]]
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    run(f"fit t.csv -k 1 --columns x --output o.{suffix}")
    assert [row[:2] for row in cells(f"o.{suffix}", delimiter)] == rows
    assert Path(f"o.{suffix}").read_text().splitlines()[1].startswith(f'{delimiter}"1"')


def test_no_cell_becomes_a_formula(run):
    risky = ["=1+1", "@SUM(A1)", "-2+3", "+49 30", " =A1", "\t=1"]
    pd.DataFrame({"=n": [*risky, "-5", "-"], "x": -np.arange(8.0)}).to_parquet("t.parquet")
    note = run("fit t.parquet -k 1 --columns x --output o.csv").stderr
    assert [row[0] for row in cells("o.csv")] == ["'=n", *(f"'{each}" for each in risky), "-5", "-"]
    assert cells("o.csv")[2][1] == "-1"
    assert "7 cell(s)" in note
    run("fit t.parquet -k 1 --columns x --output o.xlsx")
    column = openpyxl.load_workbook("o.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=n", *risky, "-5", "-"]
    assert {cell.data_type for cell in column} == {"s"}


def test_a_column_of_the_same_name_is_kept(run):
    Path("t.csv").write_text("x,Cluster\n1,a\n3,b\n")
    assert "new_cluster" in run("fit t.csv -k 1 --columns x --output o.tsv").stderr
    assert cells("o.tsv", "\t")[:2] == [
        ["x", "Cluster", "new_cluster", "new_distance"],
        list("1a01"),
    ]


def test_text_gets_types_that_alter_nothing(run):
    Path("t.csv").write_text(
        "x,zip,n,n,long,price,code,flag,none\n"
        "1.5,01234,7,1,12345678901234567890,1.25,1e5,true,None\n"
        "2.5,99999,NA,2,1,-3,2e5,False,None\n"
    )
    assert "written as 'n_4'" in run("fit t.csv -k 1 --columns x,zip --output o.parquet").stderr
    assert parquet.read_table("o.parquet").drop_columns("distance").to_pydict() == {
        "x": [1.5, 2.5],
        "zip": ["01234", "99999"],
        "n": [7, None],
        "n_4": [1, 2],
        "long": ["12345678901234567890", "1"],
        "price": [1.25, -3],
        "code": ["1e5", "2e5"],
        "flag": [True, False],
        "none": ["None", "None"],
        "cluster": [0, 0],
    }


@pytest.mark.parametrize(
    ("given", "columns", "flags"),
    [
        ("csv", {"x": ["1,234", "2,000"], "y": ["1,000.5", "0.25"]}, ""),
        ("xlsx", {"x": [1234, "2.000"], "y": ["1.000,5", 0.25]}, "--decimal ,"),
    ],
)
def test_the_numbers_written_are_those_that_were_clustered(run, given, columns, flags):
    save(pd.DataFrame(columns), f"t.{given}")
    run(f"fit t.{given} -k 1 {flags} --output o.parquet")
    assert load("o.parquet")[["x", "y"]].to_numpy().tolist() == [[1234, 1000.5], [2000, 0.25]]


@pytest.mark.slow
def test_on_a_cluster(run):
    from tests.data.test_dask import started

    save(TABLE[:25], "1.csv")
    save(TABLE[25:], "2.csv")
    line = "fit 1.csv 2.csv -k 3 --seed 0 --columns x,y --missing drop --output"
    run(f"{line} here.csv")
    with started(2) as cluster:
        run(f"{line} there.csv --scheduler {cluster.scheduler.address}")
    assert cells("there.csv") == cells("here.csv")


def test_parquet_keeps_its_types(run):
    noon = datetime.datetime(2024, 1, 31, 12)
    table = pa.table(
        {
            "v": [[1.0, 2], None, [3, 4]],
            "id": [2**62 + 1, 2, None],
            "at": [noon] * 3,
            "utc": pa.array([noon] * 3, pa.timestamp("s", "UTC")).cast(pa.timestamp("ms", "UTC")),
            "sum": [Decimal("1.10")] * 3,
            "raw": [b"\xff"] * 3,
            "kind": pa.array(list("aba")).dictionary_encode(),
        }
    )
    parquet.write_table(table, "t.parquet")
    for suffix in FORMATS:
        run(f"fit t.parquet -k 1 --columns v --missing drop --output o.{suffix}")
    assert parquet.read_table("o.parquet").select(table.column_names) == table
    assert parquet.read_table("o.parquet")["cluster"].to_pylist() == [0, None, 0]
    first = cells("o.csv")[1]
    assert first[:2] + first[4:8] == ["[1.0, 2.0]", str(2**62 + 1), "1.10", "ff", "a", "0"]
    first = [cell.value for cell in openpyxl.load_workbook("o.xlsx").active[2]]
    assert first[1:5] == [str(2**62 + 1), noon, "2024-01-31 12:00:00.000Z", 1.1]
    assert first[-1] == 2**0.5


def test_a_worksheet_keeps_its_formats(run):
    book = openpyxl.Workbook()
    for row in [("zip", "day", "x"), (1234, datetime.date(2024, 1, 31), 0.5)]:
        book.active.append(row)
    book.active["A2"].number_format, book.active["C2"].number_format = "00000", "0%"
    book.save("t.xlsx")
    for suffix in ("csv", "xlsx"):
        run(f"fit t.xlsx -k 1 --columns x --output o.{suffix}")
    assert cells("o.csv")[1] == ["01234", "2024-01-31", "0.5", "0", "0"]
    row = openpyxl.load_workbook("o.xlsx").active[2]
    assert [cell.number_format for cell in row[:3]] == ["00000", "yyyy-mm-dd", "0%"]
    assert [cell.value for cell in row[:3]] == [1234, datetime.datetime(2024, 1, 31), 0.5]


def test_a_workbook_holds_every_kind_of_cell_as_it_is(run):
    day, moment = datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 12, 30, 5)
    texts = ["<r>&</r>", "https://a.b", "{=A1}", " a\r\nb ", "_x0041_", "#N/A"]
    row = [0.1 + 0.2, 10**15 - 1, True, day, moment, *texts]
    table = {f"c{place}": [value] for place, value in enumerate([*row, 10**15, np.inf])}
    pd.DataFrame(table).to_parquet("t.parquet")
    for given, written in ("t.parquet", "o.xlsx"), ("o.xlsx", "again.xlsx"):
        run(f"fit {given} -k 1 --columns c0 --output {written}")
        with CalamineWorkbook.from_path(written) as book:
            found = book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1]
        assert found[: len(table)] == [*row, str(10**15), "inf"]


def test_a_sheet_called_summary_keeps_its_name_and_its_locales_dates(run):
    book = openpyxl.Workbook()
    for row in [("day", "x"), (datetime.date(2024, 1, 31), 0.5)]:
        book.active.append(row)
    book.active.title, book.active["A2"].number_format = "summary", "mm-dd-yy"
    book.save("t.xlsx")
    run("fit t.xlsx -k 1 --columns x --output o.xlsx")
    written = openpyxl.load_workbook("o.xlsx")
    assert written.sheetnames == ["summary", "Summary1"]
    assert written.active["A2"]._style.numFmtId == 14


@pytest.mark.parametrize("written", FORMATS)
def test_several_files_become_one_table(run, written):
    save(TABLE[:25], "1.csv")
    save(TABLE[25:], "2.parquet")
    run(f"fit 1.csv 2.parquet -k 2 --columns x,y --missing mean --output o.{written}")
    pd.testing.assert_frame_equal(load(f"o.{written}")[list(TABLE)], TABLE, check_dtype=False)


def test_arrays_the_nearest_centres_and_choose_k(run):
    np.save("X.npy", rows := np.nan_to_num(X))
    run("choose-k X.npy -k 2-3 --exclude 1 --model m --output o.csv")
    model = gpukm.load("m")
    np.testing.assert_array_equal(
        np.array(cells("o.csv")[1:], float)[:, :3], np.c_[rows, model.labels]
    )
    run("predict m X.npy --exclude 1 --nearest 2 --output o.csv")
    assert cells("o.csv")[0][2:] == ["cluster_1", "cluster_2", "distance_1", "distance_2"]
    distances, indices = model.nearest(rows[:, 1:], 2)
    np.testing.assert_array_equal(
        np.array(cells("o.csv")[1:], float)[:, 2:], np.c_[indices, distances]
    )


def test_rows_stay_with_their_labels_over_many_batches(run):
    """Only the last row has a letter beyond ASCII, for which the file needs a byte-order mark."""
    lines = [f"{i:030},{i % 2 * 10}\n" + "\n" * (i % 997 == 0) for i in range(60_000)]
    Path("t.csv").write_text("id,x\n" + "".join(lines) + "é,0\n", encoding="utf-8")
    np.save("start.npy", [[0.0], [10]])
    run("fit t.csv -k 2 --columns x --init start.npy --memory-limit 2MB --output o.csv")
    found = load("o.csv")
    assert Path("o.csv").read_bytes().startswith(b"\xef\xbb\xbfid,x,")
    assert found["id"].tolist() == [f"{i:030}" for i in range(60_000)] + ["é"]
    np.testing.assert_array_equal(found["cluster"], np.arange(60_001) % 2)


def test_a_block_in_which_every_row_is_dropped(run, monkeypatch):
    monkeypatch.setattr("gpukm.sources.source.SCAN_VALUES", 1)
    Path("t.csv").write_text("n,x\na,1\nb,1\nc,\nd,\ne,4\n")
    run("fit t.csv -k 1 --columns x --missing drop --output o.csv")
    assert [row[-1] for row in cells("o.csv")[1:]] == ["1", "1", "", "", "2"]


@pytest.mark.parametrize("flags", ["", "--metric cosine", "--method medoids", "--scale robust"])
def test_the_distances_are_the_models(run, flags):
    table = pd.DataFrame({"a": 2**24 + np.arange(40) ** 2, "b": np.arange(40) % 7})
    table.to_parquet("t.parquet")
    run(f"fit t.parquet -k 3 {flags} --model m --output o.parquet")
    expected = gpukm.load("m").distance_to_center("t.parquet")
    np.testing.assert_array_equal(load("o.parquet")["distance"], expected)


def test_a_failure_leaves_the_earlier_output(run):
    Path("t.csv").write_text("n,x\na,1\nb\x07,2\n")
    Path("o.xlsx").write_text("earlier")
    message = run("fit t.csv -k 1 --columns x --output o.xlsx", 1).stderr
    assert "control character" in message
    assert Path("o.xlsx").read_text() == "earlier"
    assert sorted(os.listdir()) == ["o.xlsx", "t.csv"]


def test_a_table_that_changes_during_the_fit_is_not_written(run, monkeypatch):
    Path("t.csv").write_text("n,x\na,1\nb,2\n")
    distance_to_center = gpukm.Clustering.distance_to_center

    def then_edit(*arguments, **running):
        distances = distance_to_center(*arguments, **running)
        Path("t.csv").write_text("n,x\nbb,2\na,1\n")
        return distances

    monkeypatch.setattr(gpukm.Clustering, "distance_to_center", then_edit)
    assert "t.csv changed" in run("fit t.csv -k 1 --columns x --output o.csv", 1).stderr
    assert not Path("o.csv").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("t.csv --output t.csv", 2, "would overwrite an input"),
        ("t.csv --output link.csv", 2, "would overwrite an input"),
        ("t.csv --init u.csv --output u.csv", 2, "would overwrite an input"),
        ("t.csv --output o.csv --labels o.csv", 2, "another output"),
        ("t.csv --output o.npy", 2, "must end in"),
        ("t.csv u.csv --columns x --output o.csv", 1, "differ in their columns"),
        ("s.npz --output o.csv", 1, "sparse"),
        ("t.csv --output o.xlsx", 1, "a worksheet holds"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_fit(run, monkeypatch, line, status, message):
    Path("t.csv").write_text("x\n1\n2\n")
    Path("u.csv").write_text("x,y\n1,2\n")
    os.link("t.csv", "link.csv")
    sparse.save_npz("s.npz", sparse.csr_array(np.eye(2)))
    monkeypatch.setattr(workbook, "_MOST_ROWS", 1)
    monkeypatch.setattr(gpukm, "fit", None)
    assert message in run(f"fit {line} -k 1", status).stderr


@pytest.mark.parametrize(
    "columns",
    [
        pd.RangeIndex(3),
        pd.Index([0.5, 1.5, 2.5]),
        pd.date_range("2024-01-01", periods=3),
        pd.MultiIndex.from_product([["a"], [1, 2, 3]]),
    ],
)
def test_pandas_opens_the_output_whatever_its_columns_were_named_by(run, columns):
    pd.DataFrame(np.eye(3), index=[5, 900, 7], columns=columns).to_parquet("t.parquet")
    run("fit t.parquet -k 1 --output o.parquet")
    found = pd.read_parquet("o.parquet")
    assert (list(found)[3:], list(found.index)) == (["cluster", "distance"], [5, 900, 7])
    np.testing.assert_array_equal(found.iloc[:, :4], np.eye(3, 4))


def write_as_spark(store_schema=False, **columns):
    metadata = {"org.apache.spark.sql.parquet.row.metadata": "{}"}
    table = pa.table({"x": [1, 2, 3]} | columns, metadata=metadata)
    parquet.write_table(
        table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema
    )


@pytest.mark.parametrize("store_schema", [False, True])
def test_timestamps_of_96_bits_keep_their_dates(run, store_schema):
    days = [datetime.datetime(9999, 12, 31, 23, 59, 59), datetime.datetime(1, 1, 1), None]
    write_as_spark(store_schema, at=days, each=[[day] for day in days])
    for suffix in FORMATS:
        run(f"fit t.parquet -k 1 --columns x --output o.{suffix}")
    found = parquet.read_table("o.parquet")
    assert (found["at"].to_pylist(), found["each"][0].as_py()) == (days, days[:1])
    assert not found.schema.metadata
    assert [row[1][:19] for row in cells("o.csv")[1:]] == [*map(str, days[:2]), ""]
    assert openpyxl.load_workbook("o.xlsx").active["B2"].value == days[0]


def test_timestamps_of_96_bits_keep_their_nanoseconds(run):
    exact = pa.array([1, 2 * 10**18 + 1, None], pa.timestamp("ns"))
    write_as_spark(at=exact)
    run("fit t.parquet -k 1 --columns x --output o.parquet")
    assert parquet.read_table("o.parquet")["at"].chunk(0) == exact
    write_as_spark(at=exact, until=[datetime.datetime(9999, 12, 31)] * 3)
    assert "no type can hold both" in run("fit t.parquet -k 1 --columns x --output o.csv", 1).stderr


@pytest.mark.parametrize("written", FORMATS)
def test_a_column_of_float16(run, written):
    halves = np.array([0.5, np.nan, 2048], np.float16)
    parquet.write_table(pa.table({"x": pa.array(halves, mask=np.isnan(halves))}), "t.parquet")
    run(f"fit t.parquet -k 1 --missing drop --output o.{written}")
    np.testing.assert_array_equal(load(f"o.{written}")["x"], halves)


def test_a_letter_beyond_ascii_in_parquet_brings_a_byte_order_mark(run):
    save(TABLE, "t.parquet")
    run("fit t.parquet -k 1 --columns x --missing drop --output o.csv")
    assert Path("o.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")


@pytest.mark.parametrize(
    "flag",
    ["labels l.npy", "labels l.csv", "centers c.npy", "model m", "checkpoint c"]
    + [f"output o.{suffix}" for suffix in FORMATS],
)
def test_a_full_disk_is_named_as_the_cause(run, flag):
    resource = pytest.importorskip("resource")
    np.save("X.npy", blobs(2000, 3, 3))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (140, limits[1]))
    try:
        message = run(f"fit X.npy -k 3 --{flag}", 1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{flag.split()[1]}: {os.strerror(errno.EFBIG)}" in message
    assert os.listdir() == ["X.npy"]
