"""What the public names look like from outside: to editors, to pickle and to a debugger."""

import ast
import inspect
import pickle
import pickletools
import warnings

import pytest

import gpukm
from tests import stub
from tests.data import blobs

X = blobs(60, 3, 3)


def test_the_stub_for_editors_is_current():
    written, current = (ast.dump(ast.parse(text)) for text in (stub.PATH.read_text(), stub.text()))
    assert written == current, "run `python -m tests.stub`"


@pytest.mark.parametrize(
    "make",
    [
        lambda: gpukm.fit(X, 3),
        lambda: gpukm.choose_k(X, [2, 3]),
        *(
            lambda name=name: getattr(gpukm, name)(3).fit(X)
            for name in ("KMeans", "MiniBatchKMeans", "KMedians", "KMedoids")
        ),
    ],
)
def test_pickles_name_only_public_paths(make):
    stored = pickle.dumps(make(), protocol=2)  # which spells each class as "module name"
    classes = [
        text.split() for code, text, _ in pickletools.genops(stored) if code.name == "GLOBAL"
    ]
    ours = [(module, name) for module, name in classes if module.startswith("gpukm")]
    assert ("gpukm", "Clustering") in ours
    assert all(module == "gpukm" and name in gpukm.__all__ for module, name in ours)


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
