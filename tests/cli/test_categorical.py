"""`--categorical`, and the sections of `--help`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpukm
from gpukm.cli import main
from gpukm.io import totals

PEOPLE = "name,age,plan,kids\nAnn,20,None,3+\nBo,30,basic,1\nCy,40,Basic ,1.0\nDi,70,Basic,2\n"


def centre(run, text, flags):
    Path("t.csv").write_text(text)
    run(f"fit t.csv -k 1 --model m {flags}")
    model = gpukm.load("m")
    return dict(zip(model.columns, model.centers[0].round(6).tolist(), strict=True))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_error_for_text_offers_the_flag_beside_exclude(run, suffix):
    Path("t.csv").write_text(PEOPLE)
    pd.read_csv("t.csv").to_parquet("t.parquet")
    message = run(f"fit t.{suffix} -k 1 --exclude name --categorical plan", 1).stderr
    assert "--categorical plan,kids" in message
    assert "--exclude name,kids" in message


def test_ids_are_not_offered_and_are_refused(run):
    rows = "".join(f"id{row},{row},{'ab'[row % 2]}\n" for row in range(30))
    Path("t.csv").write_text("id,x,c\n" + rows)
    assert "--categorical c\n" in run("fit t.csv -k 1", 1).stderr
    message = run("fit t.csv -k 1 --categorical id,c", 1).stderr
    assert "column 'id' of t.csv has 30 different values in 30 rows" in message


def test_columns_take_in_the_categorical_ones(run):
    expected = {"age": 40, "plan=Basic": 0.75, "plan=None": 0.25}
    assert centre(run, PEOPLE, "--columns age --categorical plan") == expected


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("a,b\nx,3+\ny,1\n", "--categorical a,b"),
        ("a;b\nx;3+\ny;1\n", "--categorical A --categorical b"),
        ("Survey,\na,b\nx,3+\ny,1\n", "--categorical a-b"),
        ("a\tb\nx\t3+\ny\t1\n", "--categorical 1-2 --header"),
    ],
)
def test_a_table_of_categories_alone(run, text, flags):
    assert centre(run, text, flags) == dict.fromkeys(["a=x", "a=y", "b=1", "b=3+"], 0.5)


def test_a_wrong_name_is_the_error_below_titles_too(run):
    Path("t.csv").write_text("Our people\nplan,all,,\n" + PEOPLE)
    assert "no column 'plans'" in run("fit t.csv -k 1 --categorical plans", 1).stderr
    run("fit t.csv -k 1 --exclude name --categorical plan-kids")


def test_words_alone_do_not_show_a_header(run):
    Path("t.csv").write_text("x;u\ny;u\n")
    assert "--categorical" in run("fit t.csv -k 1", 1).stderr
    Path("t.csv").write_text("x;3+\ny;1\n")
    assert "--no-header" in run("fit t.csv -k 1 --categorical 1,2", 1).stderr
    run("fit t.csv -k 2 --categorical 1,2 --no-header --model m --labels l.npy")
    labels = run("predict m t.csv --no-header").stdout.split()
    assert labels == np.load("l.npy").astype(str).tolist()


def test_na_is_missing_unless_it_may_be_a_code(run):
    flags = "--categorical c --missing drop"
    assert centre(run, "x,c\n1,F\n2,NA\n3,?\n5,F\n", flags) == {"x": 3, "c=F": 1}
    assert centre(run, "x,c\n1,F\n2,-9.0\n", f"{flags} --na-values -9") == {"x": 1, "c=F": 1}
    Path("t.csv").write_text(text := "x,c\n1,EU\n3,NA\n")
    assert "--na-category NA" in run(f"fit t.csv -k 1 {flags}", 1).stderr
    assert centre(run, text, f"{flags} --na-values NA") == {"x": 1, "c=EU": 1}
    assert centre(run, text, f"{flags} --na-category NA") == {"x": 2, "c=EU": 0.5, "c=NA": 0.5}
    assert run("predict m t.csv").stdout.split() == ["0", "0"]


def test_a_row_of_totals_is_no_category(run):
    text = "region,x,y\nN,1,5\nS,2,7\nS,6,3\nTotal,9,15\n"
    assert list(centre(run, text, "--categorical region")) == ["region=N", "region=S", "x", "y"]


def test_a_label_that_very_many_rows_have_is_forgotten(run, monkeypatch):
    monkeypatch.setattr(totals, "_MOST_USES", 2)
    text = "c,x\n" + "Average,2\nLow,1\nHigh,3\n" * 3 + "Total,18\n"
    Path("t.csv").write_text(text)
    found = centre(run, text, "--categorical c --totals drop")
    assert (found["x"], found["c=Average"]) == (2, pytest.approx(1 / 3, 1e-5))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_the_written_table_predicts_the_same(run, suffix):
    Path("t.csv").write_text(PEOPLE + "Ed,50,NA,2\nFi,9,+Plus,2\n")
    flags = "--exclude name --categorical plan,kids --missing drop --seed 0"
    run(f"fit t.csv -k 2 {flags} --model m --labels l.npy --output o.{suffix}")
    result = run(f"predict m o.{suffix}")
    assert (result.stdout.split(), result.stderr) == (np.load("l.npy").astype(str).tolist(), "")


def test_predict_names_unseen_categories_and_writes_the_distances(run):
    Path("t.csv").write_text(PEOPLE)
    run("choose-k t.csv -k 2,3 --columns age --categorical plan --categorical-weight 2 --model m")
    Path("new.csv").write_text("plan,age\nGold,20\nBASIC,30\n")
    result = run("predict m new.csv --output o.csv")
    assert re.search(
        r"column 'plan' has categories that the fit did not.*: 'Gold'\n", result.stderr
    )
    expected = gpukm.load("m").distance_to_center(pd.read_csv("new.csv"))
    np.testing.assert_allclose(pd.read_csv("o.csv")["distance"], expected)
    Path("new.csv").write_text("age\n20\n")
    assert "lacks the model's column 'plan'" in run("predict m new.csv", 1).stderr


@pytest.mark.parametrize("command", ["fit", "choose-k", "predict"])
def test_help_has_each_flag_once_in_a_section(run, command):
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", run(f"{command} --help").stdout, re.M)
    flags = {title: re.findall(r"^  (?:-k, )?(--[\w-]+)", text, re.M) for title, text in sections}
    wanted = [each.opts[-1] for each in main.commands[command].params if each.opts[0][0] == "-"]
    assert sorted(flag for each in flags.values() for flag in each) == sorted([*wanted, "--help"])
    assert "--exclude" in flags["Columns"]
    assert "--output" in flags["Results"]
    assert max(map(len, flags.values())) <= 16
