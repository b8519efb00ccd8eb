"""A pickle holds a model's header and arrays, and names nothing of gpukm but its public names."""

import json
import pickle
import pickletools
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm.methods import METHODS
from tests.data import blobs, with_gaps
from tests.every_method import assert_same_model, options_for

X = blobs(90, 4, 3)
ROOT = Path(__file__).parents[2]


def through_pickle(value):
    stored = pickle.dumps(value, protocol=2)  # which spells each class as "module name"
    names = [text.split() for code, text, _ in pickletools.genops(stored) if code.name == "GLOBAL"]
    ours = [
        (module, name) for module, name in names if module.startswith(("gpukm", "cupy", "dask"))
    ]
    assert ours
    assert [each for each in ours if each[0] != "gpukm" or each[1] not in gpukm.__all__] == []
    return pickle.loads(stored)


@pytest.mark.parametrize("preprocessed", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_every_model_comes_back_whole(method, preprocessed):
    rows, more = (with_gaps(X), {"scale": "robust", "missing": "drop"}) if preprocessed else (X, {})
    options = options_for(method, k=3, eps=0.9) | {"backend": "numpy", "memory_limit": "1GB"}
    model = gpukm.fit(rows, random_state=0, **options, **more)
    labels = model.predict(rows)
    again = through_pickle(model)
    assert_same_model(again, model)
    assert (again._requested_backend, again._memory_limit) == ("numpy", 10**9)
    np.testing.assert_array_equal(again.predict(rows), labels)


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        *((getattr(gpukm, name)(3), X) for name in ("KMeans", "KMedians", "GaussianMixture")),
        (gpukm.MiniBatchKMeans(3, compute_labels=False), X),
        (gpukm.KMedoids(3, metric="seuclidean"), X),
        (gpukm.DBSCAN(2), csr_array(X)),
        (gpukm.DBSCAN(2, metric="braycurtis"), X),
        (gpukm.HDBSCAN(metric="mahalanobis"), X),
        (gpukm.AgglomerativeClustering(3), X),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_estimator_comes_back_and_predicts(estimator, rows):
    labels = estimator.fit(rows).predict(rows)
    again = through_pickle(estimator)
    assert vars(again).keys() == vars(estimator).keys()
    np.testing.assert_array_equal(again.predict(rows), labels)


def test_all_else_that_users_hold():
    choice = gpukm.choose_k(X, [2, 3], criterion="bic", scale="standard")
    assert repr(through_pickle(choice)) == repr(choice)
    profile = choice.fits[3].profile(X)
    assert through_pickle(profile).to_records() == profile.to_records()
    assert through_pickle(partial(gpukm.fit, k=3)).func is gpukm.fit
    history = gpukm.fit(X, 3).history
    assert through_pickle(history) == history


def test_an_estimators_arrays_are_stored_once():
    again = through_pickle(gpukm.KMeans(3).fit(X))
    assert again.labels_ is again.result_.labels
    assert again.cluster_centers_ is again.result_.centers


def test_edits_that_no_file_may_have_are_kept_by_a_pickle_and_replace_no_file(tmp_path):
    centroids, tree = gpukm.fit(X, 3), gpukm.fit(X, 3, method="agglomerative")
    centroids.save(tmp_path / "model")
    centroids.centers[1], tree.labels[:5] = np.nan, 2 - tree.labels[:5] // 2 * 2
    for model in centroids, tree:
        assert_same_model(through_pickle(model), model)
        with pytest.raises(ValueError, match="not saved, as it would not load"):
            model.save(tmp_path / "model")
    assert np.isfinite(gpukm.load(tmp_path / "model").centers).all()


def test_results_on_a_gpu_come_to_the_host(cuda):
    import cupy

    estimator = gpukm.KMeans(3, init=X[:3]).fit(cupy.asarray(X))
    again = through_pickle(estimator)
    for labels in again.labels_, again.result_.labels:
        np.testing.assert_array_equal(labels, estimator.labels_.get())


def test_dask_labels_are_computed():
    import dask.array

    again = through_pickle(gpukm.KMeans(3, init=X[:3]).fit(dask.array.from_array(X, 40)))
    for labels in again.labels_, again.result_.labels:
        np.testing.assert_array_equal(labels, gpukm.fit(X, 3, init=X[:3]).labels)


def test_a_later_releases_pickle_asks_for_an_upgrade():
    state = gpukm.fit(X, 3).__getstate__()
    state["header"] = json.dumps(json.loads(state["header"]) | {"version": 99})
    with pytest.raises(ValueError, match=r"version 99.*upgrade gpukm"):
        object.__new__(gpukm.Clustering).__setstate__(state)


# Whole packages move, a module moves, and classes leave modules that stay.
MOVES = {"backends/mixture": "backends/gaussian", "models/scaled_centers.py": "models/units.py"}
MOVES |= {"data/preprocessing": "data/prepare", "choice": "choosing"}
RENAMES = {"Gaussians": "Parameters", "PairwiseMetric": "TableMetric"}
OPEN_ALL = """
import pathlib, pickle, sys
for path in pathlib.Path(sys.argv[1]).glob("*/*.pickle"):
    print(path.parent.name, repr(pickle.loads(path.read_bytes())).partition("(")[0][:30])
assert {"gpukm.data.prepare", "gpukm.choosing"} <= set(sys.modules)
"""


@pytest.mark.slow
def test_released_pickles_open_after_the_modules_that_they_name_have_moved(tmp_path):
    from tests.bare import bare_python

    package = shutil.copytree(ROOT / "gpukm", tmp_path / "gpukm")
    names = dict(RENAMES)
    for old, new in MOVES.items():
        (package / old).rename(package / new)
        old, new = (f"gpukm/{each}".removesuffix(".py").replace("/", ".") for each in (old, new))
        names[old] = new
    for path in set(package.rglob("*.py")) - {package / "migrations" / "modules.py"}:
        pattern = rf"\b({'|'.join(map(re.escape, names))})\b"
        path.write_text(re.sub(pattern, lambda found: names[found[0]], path.read_text()))
    command = bare_python(tmp_path / "bare"), "-c", OPEN_ALL, ROOT / "tests" / "fixtures"
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert {"1117574 Choice", "026f028 Mixture", "026f028 DBSCAN", "026f028 Choice"} <= set(lines)
