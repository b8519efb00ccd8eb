"""A small `predict` reuses the prepared centres, and notices when they have been edited."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

import gpukm
from gpukm.backends.compiled import centers, library
from tests import oracles
from tests.data import blobs

X = blobs(300, 40, 5)


@pytest.fixture
def model():
    return gpukm.KMeans(50, random_state=0, backend="numpy").fit(X)


def test_the_centres_are_prepared_once(model, monkeypatch):
    monkeypatch.setattr(centers, "prepare", Mock(wraps=centers.prepare))
    assert [model.predict(row[None])[0] for row in X] == model.labels_.tolist()
    np.testing.assert_array_equal(model.result_.predict(X), model.labels_)
    assert centers.prepare.call_count == 1


@pytest.mark.parametrize("form", [np.asarray, csr_array, np.float64])
def test_edits_are_noticed(model, form):
    row = X[:1]
    assert model.predict(form(row)) != 49
    model.cluster_centers_[49] = row
    assert model.predict(form(row)) == 49
    model.cluster_centers_[3] = model.cluster_centers_[49]
    assert model.predict(form(row)) == 3
    model.cluster_centers_[3, -1] = np.nextafter(row[0, -1], np.inf)  # by one bit
    assert model.predict(form(row)) == 49
    model.cluster_centers_ = model.cluster_centers_[:20][::-1]
    assert model.predict(form(row)) == oracles.nearest(row, model.cluster_centers_)


def test_they_are_forgotten_with_the_model_and_never_pickled():
    model = gpukm.fit(X, 50, random_state=0, backend="numpy")
    stored, key = pickle.dumps(model), id(model.centers)
    model.predict(X[:1])
    assert key in centers._cache
    assert pickle.dumps(model) == stored
    del model
    gc.collect()
    assert key not in centers._cache


def test_threads_share_them(model):
    rows = X + np.float32(1e4) * (np.arange(300)[:, None] % 2).astype(np.float32)
    model.fit(rows)  # far groups, so that the finer screen's table is made at first use
    with ThreadPoolExecutor(4) as pool:
        labels = np.concatenate(list(pool.map(model.predict, np.split(rows, 100))))
    np.testing.assert_array_equal(labels, model.labels_)


def test_a_small_array_still_gets_scikit_learns_checks(model):
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.predict(X[:1] * np.nan)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(X[:1, :3])
    with pytest.raises(NotFittedError):
        gpukm.KMeans().predict(X[:1])
    model.fit(pd.DataFrame(X).add_prefix("x"))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X[:1])
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("cpu", library.available_paths())
def test_a_centre_set_to_nan_gets_no_row(d, form, cpu, monkeypatch):
    monkeypatch.setenv(library.VARIABLE, cpu)
    rows = X[:, :d]
    for lost in (0, 2, 4):
        model = gpukm.KMeans(5, init=rows[:5], max_iter=1, backend="numpy").fit(rows)
        others = np.delete(np.arange(5), lost)
        expected = others[oracles.nearest(rows, model.cluster_centers_[others])]
        model.cluster_centers_[lost, 0] = np.nan
        np.testing.assert_array_equal(model.predict(form(rows)), expected)


def test_large_centres_are_not_kept(monkeypatch):
    model = gpukm.fit(X, 50, random_state=0, backend="numpy")
    model = replace(model, centers=model.centers.copy())
    monkeypatch.setattr(centers, "_KEPT_BYTES", model.centers.nbytes - 1)
    np.testing.assert_array_equal(model.predict(X), model.labels)
    assert id(model.centers) not in centers._cache
