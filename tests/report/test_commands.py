"""--describe, --report and the summary sheet."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gpukm
from gpukm.io import text
from tests.report.pages import Page, customers, hostile_table

TABLE = customers()
FIT = "fit t.csv -k 2 --scale standard --categorical plan --exclude name --describe region,visits"


@pytest.fixture(autouse=True)
def _table(run):
    TABLE.to_csv("t.csv", index=False)


def command_of(path):
    return re.search(r"gpukm (fit|predict|choose-k) .*(?= Written by)", Page(path).text)[0]


def test_describe_gives_the_librarys_profile_for_fit_choose_k_and_predict(run):
    found = json.loads(run(f"{FIT} --model m --json").stdout)["profile"]
    model = gpukm.load("m")
    assert found == model.profile(TABLE, describe=["region", "visits"]).to_records()
    assert model.columns == ("age", "spend", "plan=Basic", "plan=Gold")
    phrase = "region 100% North, against 33% overall"
    assert phrase in run(FIT.replace("fit", "choose-k") + " --report c.html").stdout
    TABLE[30:60].to_csv("new.csv", index=False)
    assert phrase in run("predict m new.csv --describe region --report p.html").stdout
    assert "33% · 10 rows" in Page("p.html").text
    assert command_of("p.html") == "gpukm predict m new.csv --describe region --report p.html"
    assert "--seed" in command_of("c.html")


@pytest.mark.parametrize("more", ["", "--checkpoint c", "--seed 5"])
def test_the_reports_command_repeats_the_fit(run, more):
    np.save("x.npy", np.random.default_rng(0).random((200, 3)))
    run(f"fit -k 9 --describe 3 --labels l.npy --report r.html {more} -- x.npy")
    labels, command = np.load("l.npy"), command_of("r.html")
    run(shlex.split(command)[1:])
    np.testing.assert_array_equal(np.load("l.npy"), labels)
    assert command_of("r.html") == command


def test_columns_without_names_keep_their_places_in_the_file(run):
    np.save("x.npy", [[1.0, 2, 3]] * 3)
    (found,) = json.loads(run("fit x.npy -k 1 --describe 2 --json").stdout)["profile"]
    assert found["center"] == {"column_1": 1, "column_3": 3}
    assert found["described"]["center"] == {"column_2": 2}
    facts = json.loads(run("fit x.npy -k 1 --describe 1 --categorical 2 --json").stdout)
    assert facts["profile"][0]["center"] == {"column_3": 3}
    assert facts["profile"][0]["categories"] == {"column_2": {"2": 1}}


def test_the_command_counts_columns_as_the_report_does(run):
    assert json.loads(run(f"{FIT} --json --report r.html").stdout)["columns"] == 3
    assert "<b>3</b>columns used" in Path("r.html").read_text(encoding="utf-8")


def test_predict_neither_describes_a_fitted_column_nor_offers_a_flag_that_it_lacks(run):
    run(f"{FIT} --model m")
    assert "and 'age' was" in run("predict m t.csv --describe region,age", 1).stderr
    gpukm.fit(np.eye(2), 1).save("m")
    message = run("predict m t.csv", 1).stderr
    assert "--exclude" in message
    assert "--categorical" not in message


def test_the_label_of_a_total_is_no_unseen_category(run):
    Path("t.csv").write_text("plan,x\na,1\nb,2\na,4\nb,8\nTotal,15\n")
    run("fit t.csv -k 2 --categorical plan --model m")
    notes = run("predict m t.csv").stderr
    assert "totals are left out" in notes
    assert "categories" not in notes


def test_places_refuse_categories_before_the_other_text(run):
    Path("t.csv").write_text("name,kind,lat,lon\na,x,1,2\nb,x,3,4\n")
    message = run("fit t.csv -k 1 --metric haversine-km --categorical kind", 1).stderr
    assert "takes no categorical columns" in message


def test_a_frames_index_is_written_unless_it_numbers_the_rows():
    model, names = gpukm.fit(TABLE, 2, columns=["age", "spend"]), list(TABLE)
    for frame in TABLE.set_index("name"), TABLE.set_index("name", drop=False), TABLE[::-1]:
        gpukm.write_segments(model, frame, "o.csv")
        written = pd.read_csv("o.csv")
        assert list(written) == [*names, "cluster", "distance"]
        assert set(written["name"]) == set(TABLE["name"])


def test_a_dask_frame_of_text_describes_as_its_pandas_frame_does():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(TABLE, 2)
    model = gpukm.fit(TABLE, 2, columns=["age", "spend"])
    expected = model.profile(TABLE, describe="region").to_records()
    assert model.profile(lazy, describe=lazy["region"]).to_records() == expected


def test_the_report_tells_what_reading_skipped_and_hides_the_home_folder(
    run, tmp_path, monkeypatch
):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    total = pd.DataFrame([{"name": "Total", **TABLE[["age", "spend", "visits"]].sum()}])
    Path("my t.csv").write_text("Sales\n" + pd.concat([TABLE, total]).to_csv(index=False))
    run(["fit", str(tmp_path / "my t.csv"), *FIT.split()[2:], "--report", "r.html"])
    page = Page("r.html").text
    assert "Rows read 121 Left out as totals 1 row" in page
    assert "In ~/my t.csv, line 1 is taken as a title" in page
    assert "gpukm fit ~/'my t.csv' -k 2" in page.replace('"', "'")  # as Windows quotes it
    assert str(tmp_path) not in Path("r.html").read_text("utf-8")


def test_a_described_column_is_what_all_its_rows_show_it_to_be(run, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1)  # so that the last row is in a later batch
    rows = [f"{i % 2};{i % 2 + 1};{i % 2};7;0{i % 2};{i}" for i in range(99)]
    Path("t.csv").write_text("\n".join(["x;n;m;grade;zip;income", *rows, "1;NA;2,5;7b;01;lots"]))
    result = run("fit t.csv -k 1 --describe 2-6 --json")
    found = json.loads(result.stdout)["profile"][0]["described"]
    assert found["center"] == {"n": 148 / 99, "m": (49 + 2.5) / 100}
    assert found["categories"] == {"grade": {"7": 0.99, "7b": 0.01}, "zip": {"00": 0.5, "01": 0.5}}
    assert "'income' is not described, as 'lots' makes it text" in result.stderr


def test_the_summary_sheet_has_the_figures_and_the_workbook_reads_back(run):
    run(f"{FIT} --output s.xlsx --model m --labels a.npy")
    summary = pd.read_excel("s.xlsx", "Summary", header=2, nrows=3, engine="openpyxl").set_index(
        "cluster"
    )
    young = np.load("a.npy")[0]
    assert summary.loc[young].to_dict() == {
        "rows": 40,
        "share": 1 / 3,
        "in short": "Low age, all Basic (plan)",
        "age": 22,
        "spend": 101.5,
        "plan": "100% Basic",
        "region": "100% North",
        "visits": 8,
    }
    assert summary.loc["all", "spend"] == 901.5
    run("predict m s.xlsx --labels b.npy --output again.xlsx")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert openpyxl.load_workbook("again.xlsx").sheetnames[1:] == ["Summary"]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_python_writes_the_same_from_a_frame(run, suffix):
    run(f"{FIT} --output s.{suffix} --model m")
    gpukm.write_segments(gpukm.load("m"), TABLE, f"p.{suffix}", describe=["region", "visits"])
    if suffix == "csv":
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv("s.csv"), check_dtype=False)
        with pytest.raises(ValueError, match="would overwrite X"):
            gpukm.write_segments(gpukm.load("m"), "t.csv", "t.csv")
    else:
        found, expected = (openpyxl.load_workbook(f"{name}.xlsx") for name in "ps")
        assert [list(sheet.values) for sheet in found] == [list(sheet.values) for sheet in expected]


def test_no_cell_of_the_summary_is_a_formula(run):
    table = hostile_table().assign(**{"@a": ["+1+1", "-A1"] * 50})
    table.to_csv("t.csv", index=False)
    run("fit t.csv -k 2 --columns 2,4 --categorical 3 --describe 6 --output s.xlsx")
    cells = [cell for row in openpyxl.load_workbook("s.xlsx")["Summary"] for cell in row]
    risky = [cell for cell in cells if isinstance(cell.value, str) and cell.value[0] in "=+-@"]
    assert {cell.value[0] for cell in risky} == set("=+-@")
    assert {cell.data_type for cell in risky} == {"s"}


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        ("--describe nope", 1, "t.csv has no column 'nope'"),
        ("--describe plan", 1, "is both categorical and described"),
        ("--report r.pdf", 2, "must end in .html"),
        ("--report r.html --model r.html", 2, "would overwrite"),
    ],
)
def test_refusals_come_before_the_fit(run, more, status, message):
    assert message in run(f"{FIT} --labels l.npy {more}", status).stderr
    assert not Path("l.npy").exists()
