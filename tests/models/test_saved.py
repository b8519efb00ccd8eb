"""Models and checkpoints on disk."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpukm
from gpukm.methods import METHODS
from tests.data import blobs
from tests.every_method import assert_same_model, options_for
from tests.oracles import assert_same_bits

X = blobs(200, 5, 3)
FIXTURES = Path(__file__).parents[1] / "fixtures"
FIXTURE_ROWS = (np.arange(120).reshape(40, 3) ** 2 % 23).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    gpukm.fit(X, 3, random_state=0).save(tmp_path / "model.gpukm")
    return tmp_path / "model.gpukm"


@pytest.mark.parametrize("method", METHODS)
def test_comes_back_whole(method, path):
    model = gpukm.fit(X, random_state=0, **options_for(method, k=3, eps=1.5))
    model.save(path)
    loaded = gpukm.load(path)
    assert_same_model(loaded, model)
    for name in "backend", "n_passes", "history":
        assert getattr(loaded, name, None) == getattr(model, name, None)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    model.save(path, labels=False)
    assert gpukm.load(path).labels is None


def test_the_header_is_as_documented(path):
    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes())
    assert (header["format"], header["version"], header["kind"]) == ("gpukm model", 4, "clustering")
    facts = "method metric backend n_passes columns arrays inertia n_iter converged history"
    facts += " keep dim exact_labels"
    assert header.keys() == {"format", "version", "kind", *facts.split()}


def test_a_model_of_version_1_opens():
    model = gpukm.load(FIXTURES / "version-1.gpukm")
    assert (model.method, model.metric, model.columns) == ("medoids", "manhattan", ("x", "y", "z"))
    assert (model.n_iter, model.converged) == (len(model.history), True)
    np.testing.assert_array_equal(model.centers, FIXTURE_ROWS[model.medoid_indices])
    np.testing.assert_array_equal(model.predict(FIXTURE_ROWS), model.labels)
    assert model.inertia == np.abs(FIXTURE_ROWS - model.centers[model.labels]).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "dbscan", "eps": 9, "min_samples": 4},
        {"method": "hdbscan", "min_cluster_size": 3, "store_centers": "both"},
        {"method": "agglomerative", "k": 4},
        {"method": "mixture", "k": 2, "random_state": 0, "reg_covar": 1e-6},
    ],
    ids=lambda options: options["method"],
)
def test_each_kinds_first_file_opens_and_a_new_fit_has_its_bits(options):
    stored = gpukm.load(FIXTURES / f"{options['method']}.gpukm")
    assert_same_model(stored, gpukm.fit(FIXTURE_ROWS, **options))
    np.testing.assert_array_equal(stored.predict(FIXTURE_ROWS), stored.labels)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    copy, steps = shutil.copy(FIXTURES / "version-1.checkpoint", tmp_path), []
    resumed = gpukm.fit(FIXTURE_ROWS, 4, random_state=1, checkpoint=copy, callback=steps.append)
    assert steps[0].number == 2
    assert_same_bits(resumed, gpukm.fit(FIXTURE_ROWS, 4, random_state=1))


def test_a_gpus_model_loads_where_cupy_is_absent(cuda, path):
    import cupy

    model = gpukm.fit(cupy.asarray(X), 3, init=X[:3], backend=cuda)
    model.save(path)
    np.save(path.with_name("X.npy"), X)
    script = "import sys; sys.modules['cupy'] = None; import gpukm; "
    script += "print(gpukm.load('model.gpukm').predict('X.npy').tolist())"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=path.parent)
    assert json.loads(output) == model.labels.get().tolist()


def rewrite(path, header=(), **arrays):
    with np.load(path) as archive:
        members = dict(archive) | arrays
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    with path.open("wb") as file:
        np.savez(file, **members | {"header": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": {"version": 5}}, "format version 5.*upgrade gpukm"),
        ({"header": {"kind": "tree"}}, "damaged.*kind 'tree'"),
        ({"header": {"format": "gpukm checkpoint"}}, "is not a gpukm model"),
        ({"header": {"method": "magic"}}, "damaged"),
        ({"centers": np.full((3, 5), np.nan)}, "damaged.*finite"),
        ({"labels": np.array([print], object)}, "damaged"),
    ],
)
def test_a_newer_or_wrong_file_is_refused(path, change, message):
    rewrite(path, **change)
    with pytest.raises(ValueError, match=message):
        gpukm.load(path)


@pytest.mark.parametrize(
    "change",
    [
        *(
            {"header": {name: value}}
            for name, values in {
                "n_iter": [np.inf, np.nan, -1, 2.5, "2", 99, None],
                "n_passes": [np.inf, -1, True],
                "inertia": [np.inf, np.nan, -1.0, 10**400, "1"],
                "converged": ["no", 2],
                "backend": [None],
                "version": [np.nan, 0, 1.5],
                "metric": [None, "manhattan"],
                "columns": ["abcde", ["a"], [1, 2, 3, 4, 5], []],
                "history": [7, [[10**400, None, None]] * 2, [[0, 2, 1]] * 2, [[0, 0, "x"]] * 2],
                "arrays": [[], ["labels"], 7],
            }.items()
            for value in values
        ),
        {"centers": np.full((3, 5), 1e200)},
        {"centers": np.ones((3, 5), int)},
        {"centers": np.ones(5)},
        {"labels": np.full(200, 3, np.int32)},
        {"labels": np.full(200, -1, np.int32)},
        {"labels": np.zeros(200)},
        {"labels": np.zeros((200, 1), np.int32)},
        {"sketch_labels": np.zeros(9, np.int32)},
        {"medoid_indices": np.arange(3)},
    ],
    ids=lambda change: str(change)[:50],
)
def test_a_model_that_no_fit_gives_is_refused(path, change):
    added = [name for name in change if name not in ("header", "centers", "labels")]
    gpukm.fit(X, 3, init=X[:3], max_iter=2, tol=0).save(path)
    rewrite(path, {"arrays": ["centers", "labels", *added]})
    rewrite(path, **change)
    with pytest.raises(ValueError, match=r"model\.gpukm is damaged"):
        gpukm.load(path)


@pytest.mark.parametrize(("metric", "labels"), [("manhattan", True), ("precomputed", False)])
@pytest.mark.parametrize("medoids", [[0, 1, 5], [0, 1, -1], [0, 1], [0.0, 1.0, 2.0], None])
def test_medoids_that_are_no_rows_are_refused(path, metric, labels, medoids):
    rows = 1 - np.eye(5) if metric == "precomputed" else np.eye(5)
    gpukm.fit(rows, 3, method="medoids", metric=metric).save(path, labels=labels)
    if medoids is None:
        rewrite(path, {"arrays": ["centers"]})
    else:
        rewrite(path, medoid_indices=np.array(medoids))
    with pytest.raises(ValueError, match=r"model\.gpukm is damaged.*medoid_indices"):
        gpukm.load(path)


def test_damage_is_reported_or_harmless(path):
    whole, expected, random = path.read_bytes(), gpukm.load(path), np.random.default_rng(0)
    for place in random.integers(0, len(whole), 300).tolist():
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            try:
                outcome = gpukm.load(path)
            except ValueError as error:
                outcome = str(error)
            if isinstance(outcome, str):
                assert "model.gpukm" in outcome
            else:
                assert_same_bits(outcome, expected)


def test_a_header_that_claims_too_much_takes_no_memory(path):
    claim = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**3)}
    np.lib.format.write_array_header_1_0(claim, header)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("centers.npy", claim.getvalue())
    with pytest.raises(ValueError, match="promises more than it holds"):
        gpukm.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(handle):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"model\.gpukm"):
        gpukm.fit(X, 2).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
