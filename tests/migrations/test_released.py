"""What commit 1117574 accepted still works, and what it stored still opens."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from sklearn.base import clone
from sklearn.metrics import silhouette_score

import gpukm
from tests.released import record

FOLDER = Path(__file__).parents[1] / "fixtures" / "1117574"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_whole(model, name):
    assert type(model) is gpukm.Clustering
    assert record.describe(model) == EXPECTED["fits"][name]["model"]
    assert record.describe_passes(model) == EXPECTED["fits"][name]["passes"]


@pytest.mark.parametrize("name", EXPECTED["arguments"])
def test_arguments_keep_their_names_places_and_defaults(name):
    def positional(arguments):
        return [each for each, kind in arguments.items() if kind.startswith("POSITIONAL")]

    old, new = EXPECTED["arguments"][name], record.arguments()[name]
    if name == "choose_k":  # None means the same for that release's methods, as is tested below
        old = old | {"criterion": old["criterion"].replace("'silhouette'", "None")}
    assert positional(new) == positional(old)
    for argument, described in old.items():
        required = described.endswith(" ")  # such an argument may gain a default
        assert new[argument].startswith(described) if required else new[argument] == described


@pytest.mark.parametrize("command", EXPECTED["flags"])
def test_commands_keep_their_flags(command):
    assert set(EXPECTED["flags"][command]) <= set(record.flags()[command])


# PCA's axes come from the machine's BLAS. Its checkpoint, which holds them, is tested below.
@pytest.mark.parametrize("name", [name for name in record.FITS if name != "pca"])
def test_a_seeded_fit_keeps_its_bits(name):
    model = record.fit(name)
    assert record.describe(model) == EXPECTED["fits"][name]["model"]
    assert model.n_passes <= EXPECTED["fits"][name]["passes"]["n_passes"]


def test_choose_k_keeps_its_bits():
    """That release scored its sample alone, and so chose a k that all the rows do not."""
    found = record.choose()
    best_k = max(found.fits, key=lambda k: silhouette_score(record.X, found.fits[k].labels))
    assert record.describe_choice(found) == EXPECTED["choice"] | {"best_k": best_k}


@pytest.mark.parametrize("name", record.FITS)
def test_a_model_file_opens_whole_and_saves_again(name, tmp_path):
    model = gpukm.load(FOLDER / f"{name}.gpukm")
    assert_whole(model, name)
    model.save(tmp_path / "again")
    assert_whole(gpukm.load(tmp_path / "again"), name)


@pytest.mark.parametrize("name", record.FITS)
def test_a_checkpoint_resumes_where_it_stopped_to_the_same_bits(name, tmp_path):
    copy, steps = shutil.copy(FOLDER / f"{name}.checkpoint", tmp_path), []
    model = record.fit(name, checkpoint=copy, callback=steps.append)
    assert record.describe(model) == EXPECTED["fits"][name]["model"]
    assert len(steps) == EXPECTED["fits"][name]["callbacks"] - record.FITS[name][1]


@pytest.mark.parametrize("name", record.ESTIMATORS)
def test_a_pickled_estimator_loads_and_predicts(name):
    estimator = unpickled(name)
    assert type(estimator) is getattr(gpukm, name)
    expected = EXPECTED["estimators"][name]
    parameters = type(estimator)().get_params() | expected["parameters"]  # newer ones by default
    assert clone(estimator).get_params() == parameters
    assert repr(estimator) == f"{name}(backend='numpy', n_clusters=5, random_state=3)"
    assert record.describe_estimator(estimator) == expected | {"parameters": parameters}


def test_pickled_results_load_and_predict():
    assert_whole(unpickled("Clustering"), "fekm")
    assert record.describe_choice(unpickled("Choice")) == EXPECTED["choice"]
