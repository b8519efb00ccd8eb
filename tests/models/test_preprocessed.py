"""A model keeps its `scale` and `missing`: in files, in pickles and when its centres are edited."""

import json
import pickle

import numpy as np
import pytest

import gpukm
from gpukm.io import archive
from tests.data import in_mixed_units, with_gaps
from tests.models.test_saved import rewrite
from tests.oracles import assert_same_bits

X = with_gaps(in_mixed_units(300, 3, dtype=np.float32))


@pytest.fixture
def path(tmp_path):
    gpukm.fit(X, 3, scale="standard", missing="mean", random_state=0).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "options",
    [
        {"missing": "drop"},
        {"missing": "median", "scale": "robust", "method": "medoids"},
        {"missing": "drop", "scale": "standard", "metric": "cosine"},
        {"missing": "drop", "scale": "minmax", "method": "sparsify", "keep": 0.8},
    ],
    ids=str,
)
def test_comes_back_whole(options, tmp_path):
    model = gpukm.fit(X, 3, random_state=0, **options)
    model.save(tmp_path / "whole")
    model.save(tmp_path / "small", labels=False)
    whole, small = gpukm.load(tmp_path / "whole"), gpukm.load(tmp_path / "small")
    assert_same_bits(whole, model)
    for each in (whole, small, pickle.loads(pickle.dumps(model))):
        assert (each.scale, each.missing) == (options.get("scale"), options["missing"])
        np.testing.assert_array_equal(each.transform(X), model.transform(X))
        np.testing.assert_array_equal(each.sizes, model.sizes)


def test_a_reader_of_version_2_refuses_it(path):
    with np.load(path) as members:
        header = json.loads(members["header"].tobytes())
    assert (header["version"], header["scale"], header["missing"]) == (4, "standard", "mean")
    with pytest.raises(ValueError, match="upgrade gpukm"), archive.read(path, "model", 2):
        pass


def test_a_row_halfway_between_centres_keeps_its_label():
    """Centres that were scaled back and forth would be rounded, and lose such ties."""
    rows = (1e6 + np.random.default_rng(0).integers(0, 40, (500, 2))).astype(np.float32)
    model = gpukm.fit(rows, 60, scale="standard", random_state=0)
    np.testing.assert_array_equal(model.predict(rows), model.labels)
    assert model.score(rows) == -model.inertia


def test_centres_are_edited_in_the_original_units(path):
    model, row = gpukm.load(path), np.nan_to_num(X[:1], nan=1)
    before = model.transform(X)
    model.centers[1] = row
    model.save(path)
    for each in (model, gpukm.load(path)):
        assert each.transform(row)[0, 1] == 0
        np.testing.assert_array_equal(each.transform(X)[:, [0, 2]], before[:, [0, 2]])


@pytest.mark.parametrize(
    "change",
    [
        {"header": {"version": 2}},
        {"header": {"scale": "magic"}},
        {"header": {"scale": None}},
        {"header": {"missing": "drop"}},
        {"header": {"missing": 3}},
        {"header": {"arrays": ["fills", "offsets", "divisors", "centers"]}},
        {"divisors": np.zeros(5)},
        {"divisors": np.ones(5)},
        {"offsets": np.full(5, np.nan)},
        {"fills": np.ones(4)},
        {"fills": np.ones(5, int)},
        {"fills": np.ones(4), "offsets": np.ones(4), "divisors": np.ones(4)},
        {"scaled_centers": np.zeros((3, 5), np.float32)},
        {"scaled_centers": np.zeros((2, 5), np.float32)},
        {"labels": np.full(300, -1, np.int32)},
    ],
    ids=lambda change: str(change)[:50],
)
def test_a_file_whose_parts_disagree_is_refused(path, change):
    rewrite(path, **change)
    with pytest.raises(ValueError, match=r"model.*damaged"):
        gpukm.load(path)
