import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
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


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("weight", [2, np.float32(2), np.array(2.0)])
def test_one_number_weighs_every_row(estimator, weight, tmp_path):
    expected = estimator(3, init=X[:3], random_state=0).fit(X, sample_weight=np.full(300, 2))
    for rows in (X, shards_of(X, tmp_path, 2)):
        model = estimator(3, init=X[:3], random_state=0).fit(rows, sample_weight=weight)
        assert model.inertia_ == expected.inertia_
        assert model.score(rows, sample_weight=weight) == 2 * model.score(X) == -model.inertia_


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("kind", [list, np.array, np.float16, pd.DataFrame])
def test_centres_set_by_hand(estimator, fitted, kind):
    model = estimator(3).fit(X[:, :2]) if fitted else estimator(3)
    model.cluster_centers_, rows = kind([[0, 0], [6, 8]]), np.array([[3.0, 0], [6, 7]])
    manhattan = estimator in (gpukm.KMedians, gpukm.KMedoids)
    expected = [[3, 11], [13, 1]] if manhattan else np.sqrt([[9, 73], [85, 1]])
    np.testing.assert_allclose(model.transform(rows), expected)
    assert model.predict(rows).tolist() == [0, 1]
    assert model.score(rows) == (-4 if manhattan else -10)
    assert len(model.get_feature_names_out()) == 2


@pytest.mark.parametrize("estimator", [gpukm.KMeans, gpukm.MiniBatchKMeans, gpukm.KMedoids])
@pytest.mark.parametrize("fitted", [False, True])
def test_cosine_centres_set_by_hand_count_by_direction(estimator, fitted, backend):
    model = estimator(2, metric="cosine", backend="numpy")
    model = model.fit(np.eye(2, dtype=np.float32)) if fitted else model
    model.set_params(backend=backend).cluster_centers_ = np.array([[1, 0], [0, 100]])
    rows = np.array([[0, 1]], np.float32)
    assert model.predict(rows).tolist() == [1]
    assert model.transform(rows).tolist() == [[1, 0]]
    assert model.score(rows) == 0
    assert model.cluster_centers_.tolist() == [[1, 0], [0, 100]]


@pytest.mark.parametrize("centers", [[1, 2], [["a", "b"]], np.zeros((2, 3))])
def test_what_is_set_by_hand_is_checked(centers):
    model = gpukm.KMeans()
    model.cluster_centers_ = centers
    with pytest.raises(ValueError, match="the centres"):
        model.predict(np.eye(2))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", ["n_clusters", "n_init", "max_iter", "random_state"])
def test_a_parameter_of_the_wrong_type_is_a_value_error_and_a_type_error(estimator, name):
    with pytest.raises(ValueError, match=f"{name} must be an integer") as error:
        estimator(**{name: 2.5}).fit(X)
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize("estimator", [gpukm.KMeans, gpukm.MiniBatchKMeans])
def test_further_starts_beside_given_centres_are_warned_of(estimator):
    with pytest.warns(RuntimeWarning, match="one start, and not n_init=4"):
        estimator(3, init=X[:3], n_init=4).fit(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("category", [ConvergenceWarning, RuntimeWarning])
def test_too_few_distinct_rows_are_a_warning_that_either_filter_matches(estimator, category):
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "X has fewer than k = 3", category)
        with pytest.raises(category) as raised:
            estimator(3).fit([[0], [1], [1], [1]])
    assert type(pickle.loads(pickle.dumps(raised.value))) is type(raised.value)


def test_a_seeding_function_is_given_csr_and_may_return_it():
    formats = []
    model = gpukm.KMeans(3, init=lambda rows, k, **_: formats.append(rows.format) or rows[:k])
    model.set_params(n_init=1).fit(csc_array(X))
    assert formats == ["csr"]
    np.testing.assert_array_equal(model.labels_, gpukm.fit(X, 3, init=X[:3]).labels)


def test_a_cluster_that_is_empty_at_the_last_iteration_is_warned_of():
    model = gpukm.KMeans(3, init=[[-1], [5], [11]], max_iter=1)
    with pytest.warns(ConvergenceWarning, match="only 2 of the 3 clusters have rows"):
        model.fit([[1], [2.1], [7.9], [9]])


def test_fit_transform_is_refused_before_the_fit_if_there_is_no_room():
    with pytest.raises(MemoryError, match="transform fewer rows"):
        gpukm.KMeans(10**6).fit_transform(np.broadcast_to(np.nan, (10**8, 1)))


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
