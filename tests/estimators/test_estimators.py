import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpukm
from tests.data import blobs, shards_of

ESTIMATORS = [gpukm.KMeans, gpukm.MiniBatchKMeans, gpukm.KMedians, gpukm.KMedoids]
X = blobs(300, 4, 3, dtype=np.float64)

# What scikit-learn excuses its own KMeans: a weighted row and its copies are drawn differently.
EXCUSED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "seeding draws rows",
)


@pytest.mark.filterwarnings("ignore:X has fewer than k")
@parametrize_with_checks([each(3) for each in ESTIMATORS], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans"])
def test_takes_every_argument_of_scikit_learns_with_its_default(name):
    theirs = getattr(cluster, name)().get_params()
    assert theirs.items() <= getattr(gpukm, name)().get_params().items()


def test_changing_the_import_keeps_the_result():
    def first_rows(rows, k, random_state):
        return rows[:k].copy()

    options = {"init": first_rows, "algorithm": "elkan", "copy_x": False}
    options["random_state"] = np.random.RandomState(0)
    ours, theirs = (library.KMeans(5, **options).fit(X) for library in (gpukm, cluster))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pipeline_search_pickle_and_frames_out(estimator):
    name, frame = estimator.__name__.lower(), pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler(), estimator(random_state=0))
    pipeline.set_output(transform="pandas")
    search = GridSearchCV(clone(pipeline), {f"{name}__n_clusters": [1, 3]}, cv=2).fit(frame)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(best.transform(frame).columns) == [f"{name}{index}" for index in range(3)]
    np.testing.assert_array_equal(best.predict(frame), best[-1].labels_)


def test_partial_fit_is_a_running_mean():
    ours, theirs = (
        library.MiniBatchKMeans(3, init=X[:3], n_init=1, reassignment_ratio=0)
        for library in (gpukm, cluster)
    )
    for batch in np.split(X, 5):
        ours.partial_fit(batch)
        theirs.partial_fit(batch)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_array_equal(ours.labels_, ours.predict(batch))


def test_files_and_other_methods(tmp_path):
    model = gpukm.KMeans(3, algorithm="fekm", method_options={"sample_size": 50}, random_state=0)
    labels = model.fit_predict(shards_of(X, tmp_path, 2))
    np.testing.assert_array_equal(labels, gpukm.fit(X, 3, random_state=0).labels)


def test_takes_cumls_name_for_its_seeding():
    model = gpukm.KMeans(5, init="scalable-k-means++", random_state=0).fit(X)
    assert model.inertia_ == gpukm.fit(X, 5, init="k-means||", random_state=0).inertia


def test_device_arrays_stay_on_the_device(cuda):
    import cupy

    model = gpukm.KMeans(3, init=X[:3]).fit(cupy.asarray(X))
    assert isinstance(model.predict(cupy.asarray(X)), cupy.ndarray)
    np.testing.assert_array_equal(model.labels_.get(), model.predict(X))


def test_importing_gpukm_loads_nothing_slow():
    script = "import sys, gpukm; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"cupy", "sklearn", "matplotlib", "dask", "pandas", "pyarrow", "click"}
