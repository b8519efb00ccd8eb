"""What the public names look like from outside: to editors and to a debugger."""

import ast
import inspect
import tomllib
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner

import gpukm
from gpukm.cli import main
from gpukm.methods import METHODS
from tests import stub
from tests.data import blobs
from tests.every_method import options_for

X = blobs(60, 3, 3)


def test_the_stub_for_editors_is_current():
    written, current = (
        ast.dump(ast.parse(text)) for text in (stub.PATH.read_text("utf-8"), stub.text())
    )
    assert written == current, "run `python -m tests.stub`"


def test_a_fit_reaches_the_backend_in_few_frames(monkeypatch):
    from gpukm.backends.numpy.assignment import NumpyAssignment

    follow, stacks = NumpyAssignment.follow, []

    def traced(*arguments):
        stacks.append([frame.function for frame in inspect.stack(0)])
        follow(*arguments)

    monkeypatch.setenv("GPUKM_CPU", "numpy")
    monkeypatch.setattr(NumpyAssignment, "follow", traced)
    gpukm.fit(X, 3, backend="numpy")
    calls = stacks[0][1 : stacks[0].index("test_a_fit_reaches_the_backend_in_few_frames")]
    assert calls[::-1] == ["fit", "fit", "lloyd", "run", "iteration", "assign"]  # as docs/design.md


def test_warnings_point_at_the_callers_line():
    with warnings.catch_warnings(record=True, action="always") as caught:
        gpukm.fit(X[[0, 0, 0]], 2, memory_limit=1000, backend="numpy")
    assert [(str(each.message)[:11], each.filename) for each in caught] == [
        ("the centres", __file__),
        ("X has fewer", __file__),
    ]


def test_the_version_is_the_same_everywhere():
    root, version = Path(__file__).parents[1], gpukm.__version__
    assert (
        tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"] == version
    )
    assert (root / "CHANGELOG.md").read_text("utf-8").split("\n## ")[1].startswith(f"{version}\n")
    assert CliRunner().invoke(main, ["--version"]).output == f"gpukm, version {version}\n"


def test_dir_lists_the_names_that_are_imported_late():
    assert {"fit", "KMeans", "HDBSCAN", "plot"} <= set(dir(gpukm))


@pytest.mark.parametrize("method", METHODS)
def test_every_model_counts_its_clusters(method):
    model = gpukm.fit(X, random_state=0, **options_for(method, k=3, eps=1.5))
    assert model.n_clusters == len(model.sizes) == model.labels.max() + 1
