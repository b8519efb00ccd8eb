"""A table as people save it gives the clean file's rows, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pytest

ROWS = [[1.5, -2], [30, 0.25], [1234.5, 7]]


def read(run, text, options="", name="t.csv"):
    """With a cluster for each row, the medoids are the rows."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    result = run(f"fit {name} -k 3 --method medoids --centers c.npy --labels l.npy {options}")
    return np.load("c.npy")[np.load("l.npy")].tolist(), result.stderr


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b\n1.5,-2\n30,.25\n1234.5,7\n", ""),
        ("1.5,-2\n30,2.5e-1\n1234.5,+7", ""),
        ("\ufeff1.5,-2\r\n30,0.25\r\n1234.5,7\r\n", ""),
        ("a,b\r1.5,-2\r30,0.25\r1234.5,7\r", ""),
        ("a;b\n1,5;-2\n30;0,25\n1234,5;7\n", ""),
        ("1,5;-2\n30;0,25\n1234,5;7\n", ""),
        ("a;b\n1,5;-2\n30;0,25\n1.234,5;7\n", "--decimal ,"),
        ('"a, in m","b\nin s"\n"1,5","-2"\n"30","0,25"\n"1234,5","7"\n', ""),
        ("a\tb\n1.5\t-2\n30\t0.25\n1234.5\t7\n", ""),
        ("# a b\n  1.5   -2\n 30  0.25\n1234.5 7 \n", ""),
        ("\na, b\n\n1.5, -2\n\n30, 0.25\n1234.5, 7\n\n\n", ""),
        ("a,b,\n1.5,-2,\n30,0.25,\n1234.5,7,\n", ""),
        ("sep=;\na;b\n1,5;-2\n30;0,25\n1234,5;7\n", ""),
        ("id,a,b\nx,1.5,-2\ny,30,0.25\nz,1234.5,7\n", "--exclude id"),
        ("b,id,a\n-2,x,1.5\n0.25,y,30\n7,z,1234.5\n", "--columns a,b"),
        (",a,b\n0,1.5,-2\n1,30,0.25\n2,1234.5,7\n", "--columns 2-3"),
        ("2020,2021\n1.5,-2\n30,0.25\n1234.5,7\n", "--header"),
        ("größe,b\n1.5,-2\n30,0.25\n1234.5,7\n".encode("cp1252"), "--encoding cp1252"),
    ],
)
def test_gives_the_clean_rows(run, text, options):
    assert read(run, text, options)[0] == ROWS


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Results of 2024\n\na,b\n1.5,-2\n30,0.25\n1234.5,7\n", "line 1 is taken as a title"),
        ("Results;\na;b\n1,5;-2\n30;0,25\n1234,5;7\n", "line 1 is taken as a title"),
        ("1.5,,-2\n30,,0.25\n1234.5,,7\n", "column 2 has neither name nor values"),
        ("a,b\n1.5,-2\n,\n30,0.25\n1234.5,7\n", "1 line(s) without any value are skipped"),
    ],
)
def test_what_is_skipped_is_told(run, text, note):
    rows, messages = read(run, text)
    assert rows == ROWS
    assert note in messages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,x\n", "line 3 of t.csv has 'x', which is not a number, in column 'b'"),
        ("a,b\n1,2\n3,\n", "line 3 of t.csv has NaN in column 'b'"),
        ("a,b\n1,2\n3,NaN\n", "line 3"),
        ("a,b\n1,2\n3,1_0\n", "line 3"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 of t.csv has 1 field(s)"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3"),
        ("1,x\n2,3\n4,5\n", "could be a header or a row"),
        ("NA,NA\n2,3\n4,5\n", "line 1"),
        ("7\n2,3\n4,5\n", "line 1"),
        ("a,b\n2,3\n4,5\n9\n", "line 4"),
        ("0,1,2\n.5,.5,.5\n1.5,2,3\n", "--header or --no-header"),
        ("a;b\n1.234;2\n3;4\n", "1.234 could be a fraction or thousands"),
        ("a;b\n1,5;2.5\n3;4\n", "--decimal"),
        (",a\n0,1.5\n1,2.5\n", "--exclude 1"),
        ("a,b\n", "no row of numbers"),
        ("", "is empty"),
        ("größe\n1\n2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
    ],
)
def test_names_the_cause(run, text, message):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert message in run("fit t.csv -k 1", 1).stderr


def test_a_fault_far_down_is_found(run):
    Path("t.csv").write_text("a,b\n" + "1.5,2\n" * 100_000 + "total,9\n")
    assert "line 100002" in run("fit t.csv -k 1", 1).stderr
