"""The scores of any labels, beside scikit-learn's and beside plain float64 distances."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import StandardScaler

import gpukm
from gpukm.backends.compiled import library
from gpukm.run import Run
from tests.data import blobs, mnist, real, shards_of, sparse_rows, with_gaps
from tests.oracles import within

INDICES = "davies_bouldin_score", "calinski_harabasz_score"
SCORES = "silhouette_score", *INDICES
assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-10)


def some_labels(X, k=4):
    """Those of the nearest few rows, with some wrong, and two clusters of one."""
    labels = cdist(X.astype(float), X[1 : k + 1].astype(float)).argmin(axis=1)
    labels[::9], labels[[5, -1]] = 0, (k, k + 1)
    return labels


def places(n):
    """Latitudes and longitudes in degrees, across the date line."""
    X = blobs(n, 2, 4, dtype=np.float64) * [6, 20] + [0, 170]
    return np.column_stack([X[:, 0], (X[:, 1] + 180) % 360 - 180])


def every_score(X, labels, **options):
    widths = [
        gpukm.silhouette_samples(X, labels, metric=metric, **options)
        for metric in ("euclidean", "cosine")
    ]
    return widths + [getattr(gpukm, name)(X, labels, **options) for name in INDICES]


@pytest.mark.parametrize("metric", ["euclidean", "l1", "cosine", "sqeuclidean"])
@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (40, np.float32)])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_silhouettes_are_scikit_learns(metric, d, dtype, form):
    X = sparse_rows(90, d, 4, dtype=dtype)  # some are rows of zeros
    labels = some_labels(X)
    expected = metrics.silhouette_samples(X.astype(float), labels, metric=metric)
    found = gpukm.silhouette_samples(form(X), labels, metric=metric)
    assert_close(found, expected, atol=1e-7 if d == 2 else 1e-10)  # scikit-learn's product cancels
    assert (found[[5, -1]] == 0).all()
    assert gpukm.silhouette_score(form(X), labels, metric=metric) == pytest.approx(found.mean())


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_every_type_of_rows(dtype):
    X = blobs(70, 35, 4, dtype=dtype)
    labels, wide = some_labels(X), X.astype(float)
    assert_close(gpukm.silhouette_samples(X, labels), metrics.silhouette_samples(wide, labels))
    for name in INDICES:
        expected = pytest.approx(getattr(metrics, name)(wide, labels), rel=1e-8)
        assert getattr(gpukm, name)(X, labels) == expected
        assert getattr(gpukm, name)(csr_array(wide), labels) == expected


def test_places_and_given_distances():
    X = places(80)
    labels, table = some_labels(X), metrics.pairwise.haversine_distances(np.radians(X))
    expected = metrics.silhouette_samples(table, labels, metric="precomputed")
    for rows, metric in [
        (np.radians(X), "haversine"),
        (pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]}), "haversine-km"),
        (table, "precomputed"),
        (csr_array(table), "precomputed"),
    ]:
        assert_close(gpukm.silhouette_samples(rows, labels, metric=metric), expected)


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("hard", ["far", "near-duplicates", "outlier", "huge", "tiny"])
def test_nothing_cancels(hard, d):
    X, labels = blobs(60, d, 1, dtype=np.float64), np.arange(60) % 4
    X += labels[:, None]
    if hard == "far":
        X += 1e7 * (labels[:, None] // 2 * 2 - 1)
    elif hard == "near-duplicates":
        X = X[labels // 2] + 1e-6 * X
    elif hard == "outlier":
        X[0], labels[0] = 1e60, 4
    else:
        X *= {"huge": 1e90, "tiny": 1e-90}[hard]
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    for metric, table in {
        "euclidean": cdist(X, X),
        "sqeuclidean": cdist(X, X, "sqeuclidean"),
        "cosine": cdist(units, units, "sqeuclidean"),
    }.items():
        expected = metrics.silhouette_samples(table, labels, metric="precomputed")
        found = gpukm.silhouette_samples(X, labels, metric=metric)
        assert_close(found, expected, atol=1e-10 if metric == "euclidean" else 1e-7)
    means = np.array([X[labels == each].mean(axis=0) for each in np.unique(labels)])
    radii = np.bincount(labels, np.linalg.norm(X - means[labels], axis=1)) / np.bincount(labels)
    apart = cdist(means, means) + np.diag([np.inf] * len(means))
    worst = ((radii + radii[:, None]) / apart).max(axis=1)
    assert gpukm.davies_bouldin_score(X, labels) == pytest.approx(worst.mean())
    expected = metrics.calinski_harabasz_score(X, labels)
    assert gpukm.calinski_harabasz_score(X, labels) == pytest.approx(expected)


@pytest.mark.parametrize("apart", [0, 1])
def test_clusters_of_equal_rows(apart):
    labels = np.arange(21) % 3
    X = np.full((21, 40), 0.1) + apart * np.eye(3, 40)[labels]
    np.testing.assert_equal(every_score(X, labels), [np.full(21, apart)] * 2 + [0, 1])
    scaled = X * np.arange(1, 22)[:, None]
    assert gpukm.silhouette_score(scaled, labels, metric="cosine") == apart


def test_any_hashable_labels_give_the_same_bits():
    X = blobs(40, 3, 4)
    labels = some_labels(X)
    names = np.array(list("fedcba"))[labels]
    mixed = [1, "1", (1, 2), 2.5, frozenset(), b"1"]
    expected = every_score(X, labels)
    for other in [
        names,
        labels[:, None] * -1e17,
        [mixed[each] for each in labels],
        pd.Series(names, dtype="category"),
        labels.astype("datetime64[D]"),
    ]:
        np.testing.assert_equal(every_score(X, other), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_noise_is_a_cluster_unless_it_is_left_out(metric):
    X = blobs(70, 5, 4, dtype=np.float64)
    labels, kept = some_labels(X), np.arange(70) % 6 > 0
    labels[~kept] = -1
    rows = cdist(X, X) if metric == "precomputed" else X
    expected = metrics.silhouette_samples(rows, labels, metric=metric)
    assert_close(gpukm.silhouette_samples(rows, labels, metric=metric), expected)
    found = gpukm.silhouette_samples(rows, labels.tolist(), metric=metric, ignore_noise=True)
    alone = rows[kept][:, kept] if metric == "precomputed" else rows[kept]
    assert np.isnan(found[~kept]).all()
    np.testing.assert_equal(
        found[kept], gpukm.silhouette_samples(alone, labels[kept], metric=metric)
    )
    for score in (getattr(gpukm, name) for name in SCORES):
        assert score(X, labels, ignore_noise=True) == score(X[kept], labels[kept])


def test_a_sample_is_scikit_learns():
    X = blobs(90, 3, 4, dtype=np.float64)
    options = {"labels": some_labels(X), "sample_size": 30, "random_state": 3}
    assert_close(gpukm.silhouette_score(X, **options), metrics.silhouette_score(X, **options))


def test_a_fit_of_scaled_rows_with_gaps():
    X, options = (
        with_gaps(blobs(90, 4, 3, dtype=np.float64)),
        {"scale": "standard", "missing": "drop"},
    )
    labels, kept = gpukm.fit(X, 3, random_state=0, **options).labels, ~np.isnan(X).any(axis=1)
    scaled, found = StandardScaler().fit_transform(X[kept]), every_score(X, labels, **options)
    assert np.isnan(found[0][~kept]).all()
    assert_close(found[0][kept], metrics.silhouette_samples(scaled, labels[kept]))
    assert found[3] == pytest.approx(metrics.calinski_harabasz_score(scaled, labels[kept]))


@pytest.mark.parametrize("d", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_the_same_bits_from_files_within_a_limit(d, tmp_path):
    X = blobs(1500, d, 4)
    labels = some_labels(X, 4 if d > 2 else 60)
    labels[3::50] = -1
    expected, files = every_score(X, labels, ignore_noise=True), shards_of(X, tmp_path, 3)
    with within(500_000):
        found = every_score(files, labels, ignore_noise=True, memory_limit="500KB")
    np.testing.assert_equal(found, expected)
    sparse = gpukm.silhouette_samples(csr_array(X), labels, ignore_noise=True, memory_limit="4MB")
    np.testing.assert_equal(sparse, expected[0])


def test_the_same_bits_in_plain_numpy(monkeypatch):
    X = blobs(150, 40, 4)
    expected = every_score(X, labels := some_labels(X))
    monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    np.testing.assert_equal(every_score(X, labels), expected)


def test_the_same_bits_on_a_gpu_in_several_chunks(cuda):
    X = blobs(70, 35, 4)
    score = partial(gpukm.silhouette_samples, X, some_labels(X) - 1, ignore_noise=True)
    np.testing.assert_equal(score(backend=cuda, memory_limit="40KB"), score(backend="numpy"))


@pytest.mark.slow
@pytest.mark.parametrize("sparse", [False, True])
def test_every_score_of_rows_on_a_gpu(cuda, sparse):
    import cupy

    X = sparse_rows(40, 35, 4)
    labels, rows = some_labels(X) - 1, csr_array(X) if sparse else X
    expected = every_score(rows, labels, ignore_noise=True, backend="numpy")
    rows = rows if sparse else cupy.asarray(X)
    found = every_score(rows, cupy.asarray(labels), ignore_noise=True, backend=cuda)
    widths = [each if sparse else each.get() for each in found[:2]]
    np.testing.assert_equal(widths + found[2:], expected)


def test_the_cosine_silhouette_computes_no_pairs():
    """These rows have too many pairs for any test."""
    labels = np.arange(500_000) % 2
    X = np.float32([[1, 0], [-1, 0], [1, 0], [0, 1]])[np.arange(len(labels)) % 4]
    found = gpukm.silhouette_samples(X, labels, metric="cosine")
    assert_close(found[:4], [1, 0.75, 1, 0.5], atol=1e-5)


def test_progress_rises_to_the_end(monkeypatch, capsys):
    X, shares = blobs(600, 40, 4), []
    gpukm.silhouette_score(X, labels := some_labels(X), progress=True)
    assert "gpukm:" in capsys.readouterr().err
    monkeypatch.setattr(Run, "show_stage", lambda self, stage, share: shares.append(share))
    gpukm.silhouette_score(X, labels, memory_limit="400KB")
    assert len(shares) > 20
    assert 0 < np.diff(shares).min() <= np.diff(shares).max() < 0.05
    assert shares[-1] == pytest.approx(1)


def test_the_functions_pickle_by_their_public_names():
    assert b"gpukm.scores" not in pickle.dumps(gpukm.silhouette_score)


ROWS, LABELS = blobs(12, 2, 3, dtype=np.float64), np.arange(12) % 3
GAP = np.where(np.arange(12)[:, None] == 11, np.nan, ROWS)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("X", "labels", "options", "message"),
    [
        (ROWS, LABELS * 0, {}, "Number of labels is 1"),
        (ROWS, range(12), {}, "Number of labels is 12"),
        (ROWS, LABELS % 2 - 1, {"ignore_noise": True}, "Number of labels is 1.* 4 of the 12"),
        (ROWS, [-1] * 12, {"ignore_noise": True}, "Number of labels is 0"),
        (ROWS, LABELS[1:], {}, r"shape \(11,\), but X has 12 rows"),
        (ROWS, ROWS, {}, r"shape \(12, 2\)"),
        (ROWS, None, {}, "a label for each row"),
        (ROWS, [[0], [1]] * 6, {}, "hashable"),
        (ROWS, GAP[:, 0], {}, "label of row 11 is missing"),
        (ROWS, ["a", None] * 6, {}, "label of row 1 is missing"),
        (ROWS, pd.array(["a", "b", pd.NA] * 4), {}, "label of row 2 is missing"),
        (GAP, LABELS, {}, "row 11.* NaN"),
        (ROWS, LABELS, {"ignore_noise": -1}, "True or False"),
    ],
)
def test_bad_input(name, X, labels, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(gpukm, name)(X, labels, **options)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (ROWS, {"metric": "cosin"}, "did you mean 'cosine'"),
        (ROWS, {"sample_size": 0}, "sample_size"),
        (GAP, {"metric": "cosine"}, "row 11.* NaN"),
        (ROWS * 100, {"metric": "haversine"}, "radians"),
        (ROWS, {"metric": "precomputed"}, "square"),
        (-cdist(ROWS, ROWS), {"metric": "precomputed"}, "Negative"),
        (np.exp(-cdist(ROWS, ROWS)), {"metric": "precomputed"}, r"X\[0, 0\] is 1"),
        (cdist(GAP, ROWS), {"metric": "precomputed"}, "row 11.* NaN"),
        (kneighbors_graph(ROWS, 2, mode="distance"), {"metric": "precomputed"}, "neighbour graph"),
    ],
)
def test_bad_input_for_a_metric(X, options, message):
    with pytest.raises(ValueError, match=message):
        gpukm.silhouette_score(X, LABELS, **options)


def test_means_that_pass_the_limit_are_refused_with_one_that_serves():
    X, labels = blobs(400, 100, 4), np.arange(400) // 2
    with pytest.raises(MemoryError, match="means of 200 clusters") as refusal:
        gpukm.davies_bouldin_score(X, labels, memory_limit="100KB")
    limit = int(str(refusal.value).split("need ")[1].split()[0].replace(",", ""))
    with within(limit):
        found = gpukm.davies_bouldin_score(X, labels, memory_limit=limit)
    assert found == gpukm.davies_bouldin_score(X, labels)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_real_images(metric):
    X, labels = mnist()[:3500], real("mnist", "y")[:3500]
    expected = metrics.silhouette_samples(X.astype(float), labels, metric=metric)
    assert_close(gpukm.silhouette_samples(X, labels, metric=metric), expected)
