"""What release 0.2.0, commit 026f028, stored still opens, and means what it did."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import gpukm
from tests.released import record_0_2 as record

FOLDER = Path(__file__).parents[1] / "fixtures" / "026f028"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_is(model, data, expected, but=None):
    expected = {name: value for name, value in expected.items() if name != but}
    assert record.describe(model, data, expected) == expected


@pytest.mark.parametrize("name", record.FITS)
def test_a_model_opens_whole_and_is_stored_again(name, tmp_path):
    data = record.FITS[name][0]
    for model in gpukm.load(FOLDER / f"{name}.gpukm"), unpickled(name):
        model.save(tmp_path / "again")
        for each in model, gpukm.load(tmp_path / "again"), pickle.loads(pickle.dumps(model)):
            assert_is(each, data, EXPECTED[name])


@pytest.mark.parametrize("name", record.RESUMABLE)
def test_a_checkpoint_resumes_where_it_stopped_to_the_same_bits(name, tmp_path):
    copy, steps = shutil.copy(FOLDER / f"{name}.checkpoint", tmp_path), []
    model = record.fit(name, checkpoint=copy, callback=steps.append)
    assert_is(model, record.FITS[name][0], EXPECTED[name], but="n_passes")
    assert len(steps) == EXPECTED[f"{name}.checkpoint"]
    again = record.fit(name, checkpoint=copy)  # from the file as this release has rewritten it
    assert_is(again, record.FITS[name][0], EXPECTED[name], but="n_passes")


@pytest.mark.parametrize("name", record.ESTIMATORS)
def test_a_pickled_estimator_loads_and_predicts(name):
    data, options = record.ESTIMATORS[name]
    for estimator in unpickled(name), pickle.loads(pickle.dumps(unpickled(name))):
        assert estimator.get_params().items() >= options.items()
        assert_is(estimator, data, EXPECTED[name])


def test_a_pickle_keeps_scaled_centres_that_were_edited():
    model = unpickled("edited")
    assert_is(model, record.X, EXPECTED["edited"], but="score")
    assert model.score(record.X) == EXPECTED["edited"]["score"]


def test_a_pickled_choice_and_profile_load():
    choice = unpickled("Choice")
    assert list(choice.bic.values()) == EXPECTED["Choice"]["bic"]
    assert f"best_k={choice.best_k}" in repr(choice)
    for model, expected in zip(choice.fits.values(), EXPECTED["Choice"]["fits"], strict=True):
        assert_is(model, record.X, expected)
    assert unpickled("Profile").to_records() == EXPECTED["Profile"]
