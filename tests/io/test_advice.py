"""What a message advises works: each test pastes its flags, and checks the mean."""

import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets

A = np.array([[1.5, 20, 300], [2.5, 40, 100], [5, 0, 200]])
Q = '"' if sys.platform == "win32" else "'"  # the shell's quote
SPECTRA = "0.1,0.5,0.2\n0.3,0.1,0.4\n"


def pasted(message, flag):
    """The flag as the message has it, with its value if it takes one."""
    value = "" if flag in ("--header", "--no-header") else r""" ('[^']*'|"[^"]*"|[^\s;])+"""
    return " ".join(match[0] for match in re.finditer(f"{flag}{value}", message))


def mean_after(run, line, flags):
    """Each message in turn must advise the next of these flags."""
    line = f"fit {line} -k 1 --centers c.npy"
    for flag in flags.split():
        message = run(line, 1).stderr
        assert pasted(message, flag), message
        line += " " + pasted(message, flag)
    run(line)
    return np.load("c.npy")[0].tolist()


@pytest.mark.parametrize(
    ("text", "given", "flags", "mean"),
    [
        ("c,2000,2005,2010\nA,1.5,2.5,3.5\nB,2.5,3.5,4.5\n", "--exclude 1", "--header", [2, 3, 4]),
        ("c,1990,2004\nA,900,50000\nB,2100,1000\n", "--exclude 1", "--header", [1500, 25500]),
        ("400.5,402.1,404.9\n" + SPECTRA, "", "--header", [0.2, 0.3, 0.3]),
        ("400.5,402.1,404.9\n" + SPECTRA, "", "--skip-rows", [0.2, 0.3, 0.3]),
        ("4,5,6,7.1,8,9,10,11\n" + "9,1,9,1,9,1,9,1\n" * 2, "", "--header", [9, 1] * 4),
        (pd.Series(A[:, 0]).to_csv(index=False), "", "--header", [3]),
        ("0\n1.5\n4.5\n", "", "--no-header", [2]),
        (pd.Series(A[:, 0]).to_csv(), "", "--exclude", [3]),
        (pd.DataFrame(A).to_csv(), "", "--exclude", [3, 20, 200]),
        ("Unnamed: 0,a\n0,1\n1,5\n", "", "--exclude", [3]),
        (",a,n\n0,1,x\n1,5,y\n", "", "--exclude", [3]),
        (
            'id,"a, b",x,x,it\'s,,-n,y\n1,p,q,1,r,s,t,2\n2,p,q,3,r,s,t,4\n',
            "--exclude id",
            "--exclude",
            [2, 3],
        ),
        ("a,b,c\n" + "1,2,3\n" * 100_000 + "1,?!,3\n" * 50 + "1,2,x\n", "", "--exclude", [1]),
        ("1,x,3\n3,y,5\n", "", "--exclude", [2, 4]),
        ("1,\n" * 150 + "1,late\n", "", "--exclude", [1]),
        ("a,b\n1,2\n3,-\n5,4\n3,-\n", "--missing mean", "--na-values", [3, 3]),
        ("n,b\n" + "x,\n" * 120 + "y,2\n", "--exclude n", "--header --missing", [2]),
        ("a,b\n1,2\n3,\n5,4\n", "", "--missing", [3, 3]),
        ("2 3\nthe 1.0 2 3\nof 3 4 5\n", "--exclude 1", "--skip-rows", [2, 3, 4]),
        ("2 2\nthe 1.0 2\nof 3 4\n", "", "--skip-rows --exclude", [2, 3]),
        ("Title\n2000,2001\n1.5,2\n2.5,4\n", "--header", "--skip-rows", [2, 3]),
        ("Title,,\n1,2,3\n3,4,9\n", "", "--skip-rows", [2, 3, 6]),
        ("a,b\n1,2\n3,4\n5,6\n\nSource: us\n(c) 2024\n", "", "--skip-footer", [3, 4]),
        ("a,b\n1,2\n3,4\n5,6\nTotal,12\n", "", "--skip-footer", [3, 4]),
        ('"a" "b"\n"7" 1 2\n"3" 3 5\n', "", "--header", [2, 3.5]),
        ("1,05\n2,95\n", "", "--decimal", [2]),
        ("1,05\n2,95\n", "", "--delimiter", [1.5, 50]),
        ("x\n1,5\n2,25\n3,75\n", "", "--decimal", [2.5]),
        ('a,b\n"1,000",0.5\n"3,000",1.5\n', "", "--decimal", [2000, 1]),
        ("a;b;n\n1.000;0,5;x\n3.000;1,5;y\n", "", "--decimal --exclude", [2000, 1]),
        ("a;b\n1.5;2\n2.5;4\n", "--decimal ,", "--decimal", [2, 3]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_following_the_advice_gives_the_right_mean(run, text, given, flags, mean):
    Path("t.csv").write_text(text)
    assert mean_after(run, f"t.csv {given}", flags) == pytest.approx(mean)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_one_message_names_every_column_that_is_not_numbers(run, suffix):
    dates = pd.to_datetime(["2024-01-31"] * 3)
    frame = pd.DataFrame({"full name": list("abc"), "x": A[:, 0], "day": dates, "ok": A[:, 1] > 0})
    getattr(frame, "to_" + suffix.replace("xlsx", "excel"))(f"t.{suffix}", index=False)
    assert f"--exclude {Q}full name,day{Q}" in run(f"fit t.{suffix} -k 1", 1).stderr
    assert mean_after(run, f"t.{suffix}", "--exclude") == pytest.approx([3, 2 / 3])


@pytest.mark.parametrize(
    ("flag", "by_name", "by_place"),
    [
        ("--exclude 1", [7001, 1.5, 300], [1.5, 20, 300]),
        ("--columns 1-2", [20, 300], [7001, 1.5]),
        ("--columns 2", [300], [1.5]),
    ],
)
def test_a_number_that_is_a_name_and_a_place(run, flag, by_name, by_place):
    Path("t.csv").write_text("id,0,1,2\n7001,1.5,20,300\n")
    message = run(f"fit t.csv -k 1 --header {flag}", 1).stderr
    for item, mean in zip(re.findall(r"\w+:[\d-]+", message), (by_name, by_place), strict=True):
        assert mean_after(run, f"t.csv --header {flag.split()[0]} {item}", "") == mean


def test_predict_finds_numbers_as_names_without_a_flag(run):
    pd.DataFrame(A, columns=["2", "1", "0"]).to_csv("t.csv", index=False)
    run("fit t.csv -k 3 --header --model m --labels l.npy")
    pd.DataFrame(A[:, ::-1]).to_csv("new.csv", index=False)
    assert run("predict m new.csv").stdout.split() == np.load("l.npy").astype(str).tolist()


def test_predict_names_the_column_that_is_lacking_and_not_those_it_needs_not(run):
    Path("t.csv").write_text("a,b\n1,2\n")
    Path("new.csv").write_text("name,a\nx,2\n")
    run("fit t.csv -k 1 --model m")
    assert "lacks the model's column 'b'" in run("predict m new.csv", 1).stderr


def test_predict_finds_a_column_of_vectors_among_text(run):
    pd.DataFrame({"name": list("abc"), "v": list(A)}).to_parquet("t.parquet")
    run("fit t.parquet -k 3 --exclude name --model m --labels l.npy")
    assert run("predict m t.parquet").stdout.split() == np.load("l.npy").astype(str).tolist()


def test_a_workbook_with_two_tables(run):
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"about": ["us"]}).to_excel(book, sheet_name="Cover", index=False)
        for name, rows in [("Old", 0 * A), ("This year", A)]:
            pd.DataFrame(rows, columns=list("abc")).to_excel(book, sheet_name=name, index=False)
    assert f"--sheet Old or --sheet {Q}This year{Q}" in run("fit t.xlsx -k 1", 1).stderr
    assert mean_after(run, "t.xlsx", "--sheet") == [3, 20, 200]
    assert "only 'Cover', 'Old'" in run("fit t.xlsx -k 1 --sheet New", 1).stderr


@pytest.mark.parametrize("name", ["wine_data", "iris", "breast_cancer"])
def test_the_files_of_scikit_learn_begin_with_counts(run, name):
    path = Path(sklearn.datasets.__file__).parent / "data" / f"{name}.csv"
    expected = np.loadtxt(io.StringIO(path.read_text()), delimiter=",", skiprows=1).mean(axis=0)
    assert mean_after(run, shlex.quote(str(path)), "--skip-rows") == pytest.approx(expected)


def test_a_line_of_counts_does_not_make_a_row_the_header(run):
    Path("t.csv").write_text("3,4\n1.5,2,7,1\n2.5,3,1,1\n1,1,1,1\n")
    assert "--skip-rows 1" in run("fit t.csv -k 1 --header", 1).stderr
