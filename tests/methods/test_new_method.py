"""A method is one file and a line in the table: here one without centres, in a copy of gpukm."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import gpukm

BINS = '''
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.method import Method
from gpukm.methods.option import option
from gpukm.models.model import Model


def _bin(width, dim, local, block):
    return (local.backend.to_host(block.rows)[:, int(dim)] // width).astype(np.int32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Binning(Model):
    _kind = "binning"

    width: float
    dim: float

    def _predict(self, session):
        data = Dataset.load(session, MemoryNeeds(rereads=False))
        return session.output_rows(data.map_rows(partial(_bin, self.width, self.dim)))


@dataclass(frozen=True, kw_only=True)
class Bins(Method):
    """Equal slices of one column's range."""

    name = "bins"
    model = Binning
    takes_sparse = False

    n_bins: int = option("How many slices.")
    dim: float = option("The column to slice.", default=0.0)  # an int in other methods

    def fit(self, data, run):
        width = data.stats().extent.largest / self.n_bins
        labels = data.map_rows(partial(_bin, width, self.dim))
        return self.result(data, labels=labels, width=width, dim=self.dim)
'''
X = np.array([[0.5, 8], [-1, 0], [4.5, 3], [7, 5], [4, 1]] * 400)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    methods = shutil.copytree(Path(gpukm.__file__).parent, folder / "gpukm") / "methods"
    (methods / "bins.py").write_text(BINS)
    table = (methods / "__init__.py").read_text()
    table = table.replace("\n_TABLE", "from gpukm.methods.bins import Bins\n_TABLE", 1)
    (methods / "__init__.py").write_text(table.replace("    Lloyd,\n", "    Lloyd,\n    Bins,\n"))
    np.save(folder / "X.npy", X)
    return folder


@pytest.fixture(scope="module")
def python(folder):
    """Without `site`, or an editable install would send the import to the checkout."""
    environment = os.environ | {"GPUKM_CPU": "numpy", "PYTHONPATH": sysconfig.get_path("purelib")}

    def run(*arguments, status=0):
        command = sys.executable, "-S", "-Xutf8", *arguments
        done = subprocess.run(
            command, cwd=folder, env=environment, encoding="utf-8", capture_output=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_it_runs_from_fit_and_from_a_saved_file(python):
    script = """
import json, gpukm
for limit in (None, "20kB"):  # in memory, and streamed
    model = gpukm.fit("X.npy", method="bins", n_bins=4, backend="numpy", memory_limit=limit)
    model.save("model")
    loaded = gpukm.load("model")
    labels = model.labels, loaded.labels, loaded.predict("X.npy")
    print(json.dumps([loaded.width, loaded.n_passes, *(each.tolist() for each in labels)]))
"""
    expected = [2.0, 2, *[[0, -1, 2, 3, 2] * 400] * 3]
    assert list(map(json.loads, python("-c", script).splitlines())) == [expected] * 2


@pytest.mark.slow
def test_it_takes_scale_and_missing(python):
    script = """
import gpukm
rows = [[10.0], [float("nan")], [40.0], [50.0]]
gpukm.fit(rows, method="bins", n_bins=2, scale="minmax", missing="drop").save("scaled")
print(*gpukm.load("scaled").labels, *gpukm.load("scaled").predict(rows[::-1]))
"""
    assert python("-c", script).split() == ["0", "-1", "1", "2", "2", "1", "-1", "0"]


def test_its_checks_and_help_follow_from_the_dataclass(python):
    script = """
import pydoc, gpukm
for options in ({}, {"n_bins": 0}, {"n_bins": 2, "k": 3}, {"n_bins": 2, "method": "lloyd"}):
    try:
        gpukm.fit([[1.0]], **{"method": "bins"} | options)
    except (TypeError, ValueError) as error:
        print(error)
print(pydoc.plain(pydoc.render_doc(gpukm.fit)))
"""
    output = python("-c", script)
    for text in (
        "method 'bins' needs the option n_bins",
        "n_bins must be at least 1",
        "method 'bins' takes no k",
        "n_bins is an option of method 'bins', not of 'lloyd'",
        "n_bins: int | None = None",
        "bins: Equal slices of one column's range.",
        "n_bins: (bins) How many slices.",
    ):
        assert text in output


@pytest.mark.slow
def test_it_runs_from_the_command_line(python):
    def command(line, status=0):
        return python("-m", "gpukm", *line.split(), status=status)

    facts = json.loads(command("fit X.npy --method bins --n-bins 2 --dim 1 --model cli --json"))
    assert facts["profile"][0]["center"] == pytest.approx({"column 1": 2.5, "column 2": 4 / 3})
    assert (facts["method"], facts["width"], facts["sizes"]) == ("bins", 4, [1200, 400, 400])
    assert command("predict cli X.npy").split() == list("20010" * 400)
    assert "(bins) How many slices." in command("fit --help")
    assert "'--n-bins'" in command("fit X.npy --method bins", status=2)
    assert json.loads(command("fit X.npy -k 2 --method project --dim 1 --json"))["k"] == 2
