"""What `MiniBatchKMeans` has beyond `gpukm.fit`."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from gpukm import MiniBatchKMeans
from tests.data import blobs, shards_of
from tests.oracles import assert_same_bits

X = blobs(2000, 4, 5, spread=2, dtype=np.float64)
UNIFORM = np.random.default_rng(0).random((100, 20, 1))
FAR_START = [[0], [1], [1000]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_by_default_a_fit_is_the_methods_even_with_a_tiny_cluster(metric):
    rows = np.vstack([X, [[0, 0, 0, 900]]])
    options = {"init": rows[-6:], "metric": metric, "batch_size": 64, "random_state": 0}
    expected = gpukm.fit(rows, 6, method="minibatch", tol=1e-300, max_iter=100, **options)
    assert_same_bits(MiniBatchKMeans(6, **options).fit(rows).result_, expected)


@pytest.mark.parametrize("compute_labels", [False, True])
def test_n_steps_counts_the_batches(compute_labels, monkeypatch, tmp_path):
    from gpukm.methods.kmeans import minibatch

    batches, drawn = minibatch._batches, []
    monkeypatch.setattr(
        minibatch, "_batches", lambda *given: (drawn.append(1) or each for each in batches(*given))
    )
    model = MiniBatchKMeans(5, batch_size=30, compute_labels=compute_labels, random_state=0)
    assert model.fit(shards_of(X, tmp_path, 2)).n_steps_ == len(drawn)
    assert model.partial_fit(X).partial_fit(X).n_steps_ == len(drawn) + 2
    assert MiniBatchKMeans(5).partial_fit(X).n_steps_ == 1


def test_more_patience_runs_more_batches():
    options = {"init": X[:5], "batch_size": 64, "max_iter": 60, "random_state": 0}
    steps = [
        MiniBatchKMeans(5, max_no_improvement=patience, **options).fit(X).n_steps_
        for patience in (0, 3, 10, 40, None)
    ]
    assert steps == sorted(set(steps))
    assert (steps[0], steps[-1]) == (8, 480)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_seeds_come_from_init_size_rows(init, call, monkeypatch):
    from gpukm.methods.kmeans import minibatch

    starts, seen = minibatch.starts, []
    monkeypatch.setattr(minibatch, "starts", lambda given: seen.append(given) or starts(given))
    model = MiniBatchKMeans(5, init=init, init_size=40, random_state=0)
    getattr(model, call)(X, sample_weight=np.arange(2000) % 3)
    assert [(each.data.shape, len(each.sample)) for each in seen] == [((40, 4), 40)]
    assert len(set(model.labels_)) == 5


def test_a_function_seeds_from_init_size_rows_and_too_few_are_warned_of():
    sizes = []
    model = MiniBatchKMeans(
        5, init=lambda rows, k, random_state: sizes.append(len(rows)) or rows[:k]
    )
    with pytest.warns(RuntimeWarning, match="init_size=4 should be larger than n_clusters=5"):
        model.set_params(init_size=4).fit(X)
    assert sizes == [15, 15, 15]


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"n_init": 3}])
def test_without_labels_the_centres_are_the_same(options):
    model = MiniBatchKMeans(5, random_state=0, **options).fit(X)
    expected = model.result_
    model.set_params(compute_labels=False).fit(X)
    assert not hasattr(model, "labels_")
    np.testing.assert_array_equal(model.cluster_centers_, expected.centers)
    assert model.inertia_ == pytest.approx(expected.inertia)  # the sample has every row
    # Cosine labels a normalised copy, which is no pass over X; several starts are ranked on X.
    assert model.result_.n_passes == expected.n_passes - (not options)
    np.testing.assert_array_equal(model.fit_predict(X), expected.labels)
    before = model.score(X[:50])
    assert not hasattr(model.partial_fit(X[:50]), "labels_")
    assert model.inertia_ == pytest.approx(-before)


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize("first", [[[0.5]], [[0.5], [999]]], ids=["never used", "used once"])
def test_partial_fit_moves_an_unused_centre(kind, first):
    moving, staying = (
        MiniBatchKMeans(3, init=FAR_START, reassignment_ratio=ratio, random_state=0)
        for ratio in (0.01, 0)
    )
    for model in (moving, staying):
        for batch in [np.vstack([UNIFORM[0], first]), *UNIFORM[:40]]:
            model.partial_fit(kind(batch))
    assert np.bincount(moving.predict(np.vstack(UNIFORM)), minlength=3).min() > 200
    assert staying.cluster_centers_[2, 0] >= 999


def test_a_small_group_that_keeps_coming_keeps_its_centre():
    model = MiniBatchKMeans(3, init=FAR_START)
    for index, batch in enumerate(UNIFORM.reshape(20, 100, 1)):
        model.partial_fit(np.vstack([batch, [[1000]]]) if index % 5 == 0 else batch)
    assert model.cluster_centers_[2, 0] == 1000


def test_a_centre_never_moves_to_a_row_of_weight_zero():
    rows, weights = np.vstack([*UNIFORM[:5], [[-50]]]), np.arange(101) < 100
    model = MiniBatchKMeans(3, init=FAR_START).partial_fit(rows, sample_weight=weights)
    assert 0 < model.cluster_centers_[2, 0] < 1


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_higher_ratio_moves_light_centres_that_are_in_use(call):
    rows = np.vstack([*UNIFORM[:10], 30 + UNIFORM[10, :10]])

    def farthest_center(ratio):
        options = {"max_iter": 1, "reassignment_ratio": ratio, "random_state": 1}
        return getattr(MiniBatchKMeans(3, init=[[0], [1], [30]], **options), call)(
            rows
        ).cluster_centers_[2, 0]

    assert farthest_center(0) == farthest_center(0.01) == pytest.approx(30.5, abs=0.2)
    assert farthest_center(0.5) in rows


def test_fit_leaves_an_unused_centre_only_at_ratio_zero():
    rows = np.vstack(UNIFORM)
    assert MiniBatchKMeans(3, init=FAR_START).fit(rows).cluster_centers_.max() < 1
    staying = MiniBatchKMeans(3, init=FAR_START, reassignment_ratio=0).fit(rows)
    assert staying.cluster_centers_[2, 0] == 1000


def test_a_cosine_partial_fit_is_the_running_mean_direction():
    model, given = MiniBatchKMeans(2, init=[[9, 0], [0, 9]], metric="cosine"), []
    for batch in np.split(np.abs(X[:200, :2]), 4):
        given.append(model.predict(batch) if given else batch.argmax(axis=1))
        model.partial_fit(np.vstack([batch, [0, 0]]), sample_weight=3)
    units = np.abs(X[:200, :2]) / np.linalg.norm(X[:200, :2], axis=1, keepdims=True)
    sums = np.eye(2)[np.concatenate(given)].T @ units
    np.testing.assert_allclose(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1)[:, None])
    assert model.inertia_ == pytest.approx(3 - 3 * model.score(batch))


@pytest.mark.parametrize("fitted", [False, True])
def test_partial_fit_goes_on_from_centres_set_by_hand(fitted):
    model = MiniBatchKMeans(3).fit(UNIFORM[0]) if fitted else MiniBatchKMeans(2)
    model.cluster_centers_ = centers = np.array([[0.0], [10.0]])
    assert model.partial_fit([[1], [3], [8]]).cluster_centers_.tolist() == [[2], [8]]
    assert centers.tolist() == [[0], [10]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_gives_numpys_bits_and_goes_on_after_pickling(cuda, metric):
    def fitted(backend):
        options = {"batch_size": 48, "max_iter": 1, "init_size": 20, "reassignment_ratio": 0.9}
        model = MiniBatchKMeans(3, metric=metric, random_state=0, backend=backend, **options)
        return pickle.loads(pickle.dumps(model.fit(X[:90]))).partial_fit(X[90:150]).result_

    assert_same_bits(fitted(cuda), fitted("numpy"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"reassignment_ratio": -1},
        {"init_size": 0},
        {"max_no_improvement": -1},
        {"compute_labels": "no"},
        {"metric": "manhattan"},
    ],
    ids=str,
)
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_wrong_parameter_is_named(wrong, call):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        getattr(MiniBatchKMeans(3, **wrong), call)(X)
