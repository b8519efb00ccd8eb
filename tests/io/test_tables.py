"""A table as people save it gives the clean file's rows, or a message that names the cause."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import gpukm
from gpukm.io import File
from gpukm.io.options import ReadOptions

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
        ("a,b\n1.5,-2\n30,0.25\n1234.5,7\n".encode("utf-16"), "--encoding utf-16"),
        ('a,b\n1.5,−2\n30,0.25\n"1,234.5",7\n', ""),
        ("a;b\n1,5;-2\n30;0,25\n1\u202f234,5;7\n", ""),
        ("a b\n1,5 -2\n30 0,25\n1234,5 7\n", "--decimal ,"),
        ("1,5  -2\n30  0,25\n1234,5  7\n", ""),
        ('n, a, b\n"x, y", "1.5", -2\nz, 30, 0.25\nw, 1234.5, 7\n', "--exclude n"),
        ('NAME,a,b\n"x\n""y""",1.5,-2\n5" nail,30,0.25\n,1234.5,7\n', "--exclude name"),
        ("a§b\n1.5§-2\n30§0.25\n1234.5§7\n", "--delimiter §"),
        (",0,1\n0,1.5,-2\n1,30,0.25\n2,1234.5,7\n", "--columns name:0-1"),
        ("id,1,2\n7,1.5,-2\n8,30,0.25\n9,1234.5,7\n", "--header --columns place:2,place:3"),
        ("id,2020,2021\nx,1.5,-2\ny,30,0.25\nz,1234.5,7\n", "--header --columns 2020-2021"),
        ("a b\n1.5 -2\n" + "\n" * 100 + " \n30 0.25\n1234.5 7\n", ""),
        ("Na,K\n1.5,-2\n30,0.25\n1234.5,7\n", ""),
        ("a,b,\n1.5,-2\n30,0.25\n1234.5,7\n", "--columns a,b"),
        ("a;b\n1,5;-2;\n30;0,25;\n1234,5;7;\n", "--columns a,b"),
        ("n\ta\tb\t\t\nx\t1.5\t-2\ny\t30\t0.25\nz\t1234.5\t7\n", "--exclude n"),
        ("1,2,\n1.5,-2\n30,0.25\n1234.5,7\n", "--header"),
        ("Q1,Q2\nHow old,How far\n1.5,-2\n30,0.25\n1234.5,7\n", "--columns Q1,Q2"),
        ("Q1,Q2\nHow old,How far\n1.5,-2\n30,0.25\n1234.5,7\n", "--columns 'How old,How far'"),
        ('Q1,Q2\n"How\nold",Far\n{id:1},{id:2}\n1.5,-2\n30,0.25\n1234.5,7\n', "--columns Q1,Q2"),
        (",Size,\nn,a,b\nx,1.5,-2\ny,30,0.25\nz,1234.5,7\n", "--columns a,b"),
        ("true,false\n1.5,-2\n30,0.25\n1234.5,7\n", ""),
        ("x\n\na,b\n1.5,-2\n30,0.25\n1234.5,7\n\nz,9\nend\n\n", "--skip-rows 2 --skip-footer 2"),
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
        (
            "a,b\n1.5,-2\n\n \n30,0.25\n1234.5,7\n",
            "1 line(s) without any value are skipped, from line 4",
        ),
        ("a,b\n[m],[s]\n1.5,-2\n30,0.25\n1234.5,7\n", "line 2 is taken as units"),
        ('"a" "b"\n"1" 1.5 -2\n"2" 30 0.25\n"3" 1234.5 7\n', "left out as the rows' names"),
        ("a\tb\nFiat 128\t1.5\t-2\nx\t30\t0.25\ny\t1234.5\t7\n", "left out as the rows' names"),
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
        ('a,b\n\n1,2\n,\n"3\n",4\n5,null\n', "line 7 of t.csv has NaN in column 'b'"),
        ("1,,2\n3,,4\n5,,?\n", "line 3 of t.csv has NaN in column 3"),
        ("a,b\n1,2\n3,NaN\n", "line 3"),
        ("a,b\n1,2\n3,1_0\n", "line 3"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 of t.csv has 1 field(s)"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3"),
        ("1,x\n2,3\n4,5\n", "could be a header or a row"),
        ("true\nfalse\n1\n1\n", "could be a header or a row"),
        ("NA,NA\n2,3\n4,5\n", "line 1"),
        ("a,b\n12%,$5\n2,3\n", "line 2 of t.csv has '12%'"),
        ("a,b,c\nx,1\ny,2,3\nz,4,5\n", "line 2 of t.csv has 2 field(s)"),
        ("false,True\n2,true\n4,5\n", "could be a header or a row"),
        ("n a\nx 1,5\ny 2,25\n", "say --decimal , and any --delimiter"),
        ("a\n#REF!\n2\n", "line 2 of t.csv has '#REF!'"),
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


@pytest.mark.parametrize("first", ["a,NA,NA", "a,,", "a,n/a,"])
def test_a_first_row_without_numbers_is_a_row(run, first):
    Path("t.csv").write_text(f"name,x,y\n{first}\nb,1,5\nc,3,7\n")
    assert "line 2 of t.csv has NaN in column 'x'" in run("fit t.csv -k 1 --exclude 1", 1).stderr


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "#N/A", "NaN", "NULL", "None", "?", "."])
@pytest.mark.parametrize("number", ["1.5", "1,5"])
def test_a_missing_value_is_nan(tmp_path, word, number):
    (tmp_path / "t.csv").write_text(f"a;b\n{number};2\n3;{word}\n")
    (rows,) = File(tmp_path / "t.csv", ReadOptions()).open().pieces(9)
    np.testing.assert_array_equal(rows, [[1.5, 2], [3, np.nan]])


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_true_and_false_are_one_and_zero(run, header):
    rows, _ = read(run, f"{header}True,FALSE\nfalse,true\nTRUE,True\n")
    assert rows == [[1, 0], [0, 1], [1, 1]]


def test_a_first_row_of_booleans_above_numbers_is_a_row(run):
    assert read(run, "a,b\nfalse,True\n2,3\n4,5\n")[0] == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("header", ["my length\n", ""])
def test_one_column_with_decimal_commas(run, header):
    assert read(run, f"{header}1,5\n2,25\n3,75\n", "--decimal ,")[0] == [[1.5], [2.25], [3.75]]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n5,1,9\n4,5,6\n",
        "0.5,4,60,700,8e3,9e4,1e5,2e6\n1,0.3,50,900,7e3,8e4,3e5,1e6\n9,2,30,500,6e3,7e4,2e5,5e6\n",
        "0\n1\n2.5\n",
        "1990,2001\n1985,2020\n2003,2004\n",
    ],
)
def test_an_ordinary_first_row_is_not_doubted(run, text):
    assert read(run, text)[0] == np.loadtxt(text.split(), delimiter=",", ndmin=2).tolist()


@pytest.mark.parametrize("closed", ["", '7,8,"e" f\n'])
def test_a_stray_quote_swallows_no_rows(run, closed):
    Path("t.csv").write_text("a,b,n\n" + "1,2,x\n" * 150 + f'3,4,"c\n5,6,d\n{closed}')
    assert "line 152 of t.csv has a stray" in run("fit t.csv -k 1 --exclude n", 1).stderr


@pytest.mark.parametrize(
    ("odd", "end"),
    [("", "\n"), ("", "\r\n"), ("", "\r"), ("  ", "\n"), (",,", "\n"), ("quoted", "\n")],
)
def test_many_blocks_give_the_bits_that_python_reads(tmp_path, monkeypatch, odd, end):
    """With an odd line far down, or a cell that is longer than a block."""
    monkeypatch.setattr("gpukm.io.text._BLOCK_BYTES", 1)
    X = np.random.default_rng(0).normal(size=(600, 2)) * [1e-200, 1e9]
    lines = [f"{a!r},{b!r},n" for a, b in X.tolist()]
    if odd == "quoted":
        lines[400] = lines[400][:-1] + '"' + "1,2,n\n" * 900 + '"'
    else:
        lines.insert(400, odd)
    (tmp_path / "t.csv").write_bytes(end.join(["a,b,c", *lines]).encode())
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        (rows,) = File(tmp_path / "t.csv", ReadOptions(exclude=("c",))).open().pieces(10**6)
    np.testing.assert_array_equal(rows, X)
    assert ["from line 402" in str(note.message) for note in notes] == [True] * (
        odd in ("  ", ",,")
    )


@pytest.mark.slow
def test_a_line_longer_than_a_block(tmp_path):
    X = np.random.default_rng(0).random((2, 30_000))
    np.savetxt(tmp_path / "t.csv", X, delimiter=",")
    np.testing.assert_array_equal(next(File(tmp_path / "t.csv", ReadOptions()).open().pieces(9)), X)


def test_weights_may_start_with_zero(run):
    Path("t.csv").write_text("a\n100\n1\n3\n")
    Path("w.csv").write_text("0\n0.5\n1.5\n")
    run("fit t.csv -k 1 --weights w.csv --centers c.npy")
    assert np.load("c.npy").item() == 2.5


def test_no_room_for_the_temporary_copy(run, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    Path("t.csv").write_text("1,2\n" * 1000)
    (folder := tmp_path / "small").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        message = run("fit t.csv -k 1", 1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{folder} has no room for a temporary copy of the numbers of t.csv" in message
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "header",
    [
        "1,2,3,4",
        "1,2",
        "31,7,12",
        "1,2,3",
        "0,1,2,3",
        "11,12,13,14,15",
        "10,20,30,40",
        "1,2,4,7,8,12",
        "5,4,3,2,1",
    ],
)
def test_numbered_questions_above_ratings_get_a_question(run, header):
    ratings = np.random.default_rng(0).integers(1, 6, (30, header.count(",") + 1))
    np.savetxt("t.csv", ratings, "%d", ",", header=header, comments="")
    assert "--header or --no-header" in run("fit t.csv -k 1", 1).stderr
    run("fit t.csv -k 1 --header --centers c.npy")
    np.testing.assert_allclose(np.load("c.npy")[0], ratings.mean(axis=0))


def test_a_survey_keeps_its_short_names(run):
    Path("t.csv").write_text("Q1,Q2\nHow old,How far\n1,2\n3,5\n")
    assert "line 2 is taken as units or descriptions" in run("fit t.csv -k 1 --model m").stderr
    assert gpukm.load("m").columns == ("Q1", "Q2")


@pytest.mark.parametrize(
    ("delimiter", "first", "last", "rows"),
    [
        (";", "1,234;2", "0,5;3", [[1.234, 2], [0.5, 3]]),
        ("\t", "1\t2", "0,5\t3", [[1, 2], [0.5, 3]]),
        (";", "1.234;2", "1.000,5;3", [[1234, 2], [1000.5, 3]]),
        (" ", "1 2", " 0.5   3 ", [[1, 2], [0.5, 3]]),
    ],
)
def test_what_only_a_late_block_shows(tmp_path, monkeypatch, delimiter, first, last, rows):
    monkeypatch.setattr("gpukm.io.text._BLOCK_BYTES", 500)
    (tmp_path / "t.csv").write_text(f"a{delimiter}b\n" + f"{first}\n" * 300 + last)
    (found,) = File(tmp_path / "t.csv", ReadOptions()).open().pieces(999)
    assert found.tolist() == [rows[0]] * 300 + [rows[1]]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_blocks_end_between_rows_whatever_the_quotes(tmp_path, monkeypatch, end):
    monkeypatch.setattr("gpukm.io.text._BLOCK_BYTES", 1)
    cells = ['5" nail', '""', '"a,"', '"\n"', '"x""\n""\n,"', '"""x"""', '"\n1,2,3\n"', "plain"]
    pairs = np.random.default_rng(0).choice(cells, (500, 2))
    lines = [f"{one},{index},{other}{end}" for index, (one, other) in enumerate(pairs)]
    (tmp_path / "t.csv").write_bytes(f"a,b,c{end}{''.join(lines)}".encode())
    (found,) = File(tmp_path / "t.csv", ReadOptions(columns=("b",))).open().pieces(999)
    assert found[:, 0].tolist() == list(range(500))
