"""A checkpoint that is not of this very fit is refused by its name, and left as it is."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpukm
from tests.oracles import assert_same_bits
from tests.released import bits, record

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "the.checkpoint"


def released(name, path):
    """The first release's checkpoints have no checksums, so their contents must show the fault."""
    shutil.copy(FIXTURES / "1117574" / f"{name}.checkpoint", path)


def resave(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def assert_refused(path, name, X=record.X):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"the\.checkpoint"):
        gpukm.fit(X, record.K, checkpoint=path, **record.OPTIONS | record.FITS[name][0])
    assert path.read_bytes() == before


def in_last(name, change):
    def apply(header, arrays):
        key = f"{len(header['entries']) - 1}.{name}"
        arrays[key] = change(arrays[key])

    return apply


CENTERS = {
    "fewer": lambda centers: centers[:3],
    "more": lambda centers: np.vstack([centers, centers]),
    "narrower": lambda centers: centers[:, :-1],
    "flat": np.ravel,
    "NaN": lambda centers: centers * np.float32([[1], [1], [np.nan], [1], [1]]),
    "infinite": lambda centers: centers + np.inf,
    "wider type": lambda centers: centers.astype(np.float64),
    "integers": lambda centers: centers.astype(int),
    "text": lambda centers: centers.astype(str),
}


@pytest.mark.parametrize("name", record.FITS)
def test_centres_that_no_such_fit_has(name, path):
    for change in CENTERS.values():
        released(name, path)
        resave(path, in_last("centers", change))
        assert_refused(path, name)


@pytest.mark.parametrize("change", ["fewer", "narrower", "wider type"])
@pytest.mark.parametrize("name", ["lloyd", "minibatch", "medoids", "pca"])
def test_the_same_change_to_every_entry(name, change, path):
    def apply(_, arrays):
        arrays.update({key: CENTERS[change](arrays[key]) for key in arrays if "centers" in key})

    released(name, path)
    resave(path, apply)
    assert_refused(path, name)


@pytest.mark.parametrize("name", record.FITS)
def test_any_change_to_any_array_of_a_new_checkpoint(name, path):
    record.fit(name, checkpoint=path)
    whole = path.read_bytes()
    with np.load(path) as archive:
        keys = [key for key in archive if key != "header"]
    for key in keys:
        path.write_bytes(whole)
        resave(path, lambda _, arrays, key=key: arrays.update({key: arrays[key] + 1}))
        assert_refused(path, name)


@pytest.mark.parametrize(
    ("name", "array", "change"),
    [
        ("medoids", "medoids", lambda rows: rows + 300),
        ("medoids", "medoids", lambda rows: rows - 300),
        ("medoids", "medoids", lambda rows: rows[::-1]),
        ("medoids", "medoids", lambda rows: rows[:3]),
        ("medoids", "medoids", lambda rows: rows + 0.0),
        ("minibatch", "sums", lambda sums: sums[:, :3]),
        ("minibatch", "sums", lambda sums: np.vstack([sums, sums])),
        ("minibatch", "sums", lambda sums: sums * np.nan),
    ],
)
def test_a_methods_own_arrays(name, array, change, path):
    released(name, path)
    resave(path, in_last(array, change))
    assert_refused(path, name)


@pytest.mark.parametrize(
    "change",
    [
        {"history": []},
        {"history": [[float("nan"), None, None]]},
        {"history": [[10**400, None, None]]},
        {"finished": "no"},
        {"unfilled": -1},
        {"memory": []},
    ],
    ids=lambda change: str(change)[:30],
)
def test_an_entrys_header(change, path):
    released("medoids", path)
    resave(path, lambda header, _: header["entries"][-1].update(change))
    assert_refused(path, "medoids")


@pytest.mark.parametrize("change", [{"data": None}, {"settings": {}}, {"entries": [7]}], ids=str)
def test_the_files_header(change, path):
    released("lloyd", path)
    resave(path, lambda header, _: header.update(change))
    assert_refused(path, "lloyd")


@pytest.mark.parametrize("name", ["cosine", "medoids-cosine"])
@pytest.mark.parametrize("factors", [4, 1 + (np.arange(300)[:, None] == 299)], ids=["all", "one"])
def test_rows_of_the_same_directions_and_other_lengths(name, factors, path):
    record.fit(name, checkpoint=path)
    assert_refused(path, name, record.X * np.float32(factors))


def test_released_cosine_medoids_of_other_lengths(path):
    released("medoids-cosine", path)
    assert_refused(path, "medoids-cosine", record.X * 4)


def test_a_released_checkpoint_of_sparse_rows_resumes(backend, path):
    """Its hash has the first row's distance from itself, which then did not come to zero."""
    shutil.copy(FIXTURES / "sparse.checkpoint", path)
    X, steps = bits.sparse(60, 200, np.float64) / 3, []
    options = {"init": X[:3].toarray(), "tol": 0, "backend": backend}
    result = gpukm.fit(X, 3, checkpoint=path, callback=steps.append, **options)
    assert_same_bits(result, gpukm.fit(X, 3, **options))
    assert steps[0].number == 2


def test_released_sums_of_fewer_limbs_than_these_weights_now_take(path):
    shutil.copy(FIXTURES / "ten-limbs.checkpoint", path)
    X, steps = np.float32(np.arange(180).reshape(60, 3) * 37 % 101), []
    options = {"method": "minibatch", "batch_size": 16, "random_state": 0, "tol": 0, "max_iter": 9}
    options |= {"init": X[:3], "sample_weight": np.ldexp(1.0, np.arange(60) * 5 - 150)}
    result = gpukm.fit(X, 3, checkpoint=path, callback=steps.append, **options)
    assert_same_bits(result, gpukm.fit(X, 3, **options))
    assert steps[0].number == 8
