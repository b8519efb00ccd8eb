"""HDBSCAN's shares in every cluster, its exemplars and its clusters' persistence."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpukm
from gpukm.models import room
from gpukm.models.density import membership
from tests.data import blobs, shards_of, with_gaps
from tests.density import mostly_zeros, rows_for, with_noise
from tests.oracles import within
from tests.released import record_0_2 as record

X = with_noise(300, 3, np.float32)


def fit(rows, min_cluster_size=6, **options):
    options = {"cluster_selection_method": "leaf"} | options
    return gpukm.fit(rows, method="hdbscan", min_cluster_size=min_cluster_size, **options)


def plain_shares(distances, model):
    """From [row, fitted row] distances, by the formula of docs/density.md."""
    cores = np.sort(distances, axis=1)[:, model.min_samples - 1, None]
    least = [distances[:, model.labels == label].min(axis=1) for label in range(model.n_clusters)]
    weights = (cores**2 + np.column_stack(least) ** 2) ** -4
    return weights / weights.sum(axis=1, keepdims=True)


def chords(places, others):
    def units(places):
        latitude, longitude = places.T
        across = np.cos(latitude)
        return np.c_[across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]

    return cdist(units(places), units(others))


@pytest.mark.parametrize(
    ("metric", "d", "between"),
    [
        ("euclidean", 2, cdist),
        ("euclidean", 20, cdist),
        ("manhattan", 3, lambda *rows: cdist(*rows, "cityblock")),
        ("cosine", 4, lambda *rows: np.sqrt(cdist(*rows, "cosine"))),
        ("haversine", 2, chords),
        ("precomputed", 3, cdist),
    ],
)
def test_shares_follow_the_formula_and_agree_with_labels(metric, d, between, monkeypatch):
    monkeypatch.setattr(membership, "_KEPT_ROWS", 12)
    every = rows_for(metric, 330, d)
    every[1:4] = every[5]
    distances = between(every, every[:300])
    every = distances if metric == "precomputed" else every
    model = fit(every[:300], metric=metric)
    shares, labels = model.predict_proba(every), model.predict(every)
    assert model.n_clusters > 3
    np.testing.assert_allclose(shares, plain_shares(distances, model), 1e-5, 2**-24)
    np.testing.assert_array_equal(shares.argmax(axis=1)[labels >= 0], labels[labels >= 0])
    members = np.flatnonzero(model.labels >= 0)
    nearest = members[distances[:, members].argmin(axis=1)]
    np.testing.assert_array_equal(shares.argmax(axis=1), model.labels[nearest])
    monkeypatch.setenv("GPUKM_CPU", "numpy")
    np.testing.assert_array_equal(model.predict_proba(every), shares)


def test_far_clusters_that_are_not_searched_would_have_had_no_share():
    rows = np.random.default_rng(0).integers(0, 300, (500, 2)).astype(float)  # so, exact squares
    distances = cdist(rows, rows, "cityblock")
    shares = fit(rows, 3, metric="manhattan").predict_proba(rows)
    assert 0.3 < np.mean(shares == 0) < 0.95
    expected = fit(distances, 3, metric="precomputed").predict_proba(distances)
    np.testing.assert_array_equal(shares, expected)


def test_any_source_and_any_limit_give_the_same_bits(tmp_path):
    model = fit(X, 20)
    expected = model.predict_proba(X)
    for source in shards_of(X, tmp_path, 3), da.from_array(X, 70), csr_array(X), X.astype(float):
        shares = model.predict_proba(source, memory_limit="100kB")
        np.testing.assert_array_equal(np.asarray(shares), expected, strict=True)
    np.testing.assert_array_equal(model.predict_proba(X[7:8]), expected[7:8])


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_the_unit_changes_nothing(unit):
    rows = X.astype(float)
    model, expected = fit(rows * unit), fit(rows)
    np.testing.assert_array_equal(model.predict_proba(rows * unit), expected.predict_proba(rows))
    np.testing.assert_array_equal(model.persistence, expected.persistence)


def test_sparse_rows_and_rows_without_a_direction():
    rows = mostly_zeros(np.vstack([X, np.zeros((2, 3))]))
    model = fit(rows, 20, metric="cosine")
    shares = model.predict_proba(rows)
    np.testing.assert_array_equal(shares[-2:], 1 / model.n_clusters)
    dense = fit(rows.toarray(), 20, metric="cosine")
    np.testing.assert_allclose(shares, dense.predict_proba(rows.toarray()), atol=1e-6)


def test_a_graph_gives_shares_only_along_its_links():
    distances = cdist(X, X)
    linked = distances < 1.5
    graph = csr_array((distances[linked], np.nonzero(linked)))
    model = fit(graph, metric="precomputed")
    shares = model.predict_proba(graph)
    reached = linked @ (model.labels[:, None] == np.arange(model.n_clusters))
    assert not shares[~reached].any()
    np.testing.assert_allclose(shares.sum(axis=1), reached.any(axis=1))
    assert not reached.any(axis=1).all()
    np.testing.assert_array_equal(model.predict_proba(np.where(linked, distances, np.inf)), shares)


def test_clusters_of_equal_rows():
    model = fit(np.repeat([[0.0], [4.0]], 8, axis=0))
    assert model.predict_proba([[0], [2], [4]]).tolist() == [[1, 0], [0.5, 0.5], [0, 1]]
    assert model.persistence.tolist() == [1, 1]
    assert np.array_equal(model.exemplar_indices, np.arange(16).reshape(2, 8))


def test_no_cluster_and_one():
    none = fit(X[:9])
    assert none.predict_proba(X).shape == (300, 0)
    assert none.predict_proba(da.from_array(X, 70)).compute().shape == (300, 0)
    assert (none.persistence.shape, none.exemplar_indices) == ((0,), [])
    one = none.select(cluster_selection_method="eom", allow_single_cluster=True)
    np.testing.assert_array_equal(one.predict_proba(X), np.ones((300, 1)))
    assert 0 < one.persistence.item() <= 1
    assert not one.labels[one.exemplar_indices[0]].any()
    for model in none, one:
        with pytest.raises(ValueError, match="which is a missing value"):
            model.predict_proba(with_gaps(X))
        with pytest.raises(ValueError, match="X has 2 columns, but the model has 3"):
            model.predict_proba(X[:, :2])


def test_dropped_rows_and_a_file_without_labels(tmp_path):
    kept = np.flatnonzero(~np.isnan(gapped := with_gaps(X)).any(axis=1))
    fit(gapped, scale="standard", missing="drop").save(tmp_path / "model", labels=False)
    model, expected = gpukm.load(tmp_path / "model"), fit(X[kept], scale="standard")
    shares = model.predict_proba(gapped)
    np.testing.assert_array_equal(shares[kept], expected.predict_proba(X[kept]))
    assert np.isnan(np.delete(shares, kept, axis=0)).all()
    for rows, among_kept in zip(model.exemplar_indices, expected.exemplar_indices, strict=True):
        np.testing.assert_array_equal(rows, kept[among_kept])


def test_what_release_0_2_stored_has_them_too():
    folder = Path(__file__).parents[1] / "fixtures" / "026f028"
    rows = record.FITS["hdbscan"][0]
    model = gpukm.load(folder / "hdbscan.gpukm")
    np.testing.assert_array_equal(
        model.predict_proba(rows).argmax(axis=1)[model.labels >= 0], model.labels[model.labels >= 0]
    )
    estimator = pickle.loads((folder / "HDBSCAN.pickle").read_bytes())
    shares = estimator.predict_proba(record.ESTIMATORS["HDBSCAN"][0])
    assert shares.shape[1] == len(estimator.exemplars_) == len(estimator.cluster_persistence_) > 1


def test_only_the_result_lies_outside_the_memory_limit(monkeypatch):
    rows = blobs(6000, 2, 30, spread=0.05)
    model = fit(rows, 100)
    model.predict_proba(rows[:1])  # which imports modules
    with within(3e6 + 8 * len(rows) * model.n_clusters):
        model.predict_proba(rows, memory_limit="3MB")
    monkeypatch.setattr(room, "_WORTH_ASKING", 0)
    monkeypatch.setattr(room.host, "free_memory", lambda: 10**5)
    with pytest.raises(MemoryError, match=r"6,000 x \d+ probabilities .* fewer rows at a time"):
        model.predict_proba(rows, memory_limit="3MB")


def test_persistence_and_exemplars_of_a_tree_worked_by_hand():
    """Each group loses a row at distance 2. The first two part at 3, and from the last at 40."""
    rows = np.array([0, 1, 3, 6, 7, 9, 49, 49.5, 51.5])[:, None]
    leaves = fit(rows, 2, min_samples=1)
    assert [each.tolist() for each in leaves.exemplar_indices] == [[0, 1], [3, 4], [6, 7]]
    first, last = (1 + 1 + 1 / 2) / 3 - 1 / 3, (2 + 2 + 1 / 2) / 3 - 1 / 40
    np.testing.assert_allclose(leaves.persistence, np.array([first, first, last]) / 2)
    joined = leaves.select(cluster_selection_epsilon=4)
    assert [each.tolist() for each in joined.exemplar_indices] == [[0, 1, 3, 4], [6, 7]]
    np.testing.assert_allclose(joined.persistence, np.array([1 / 3 - 1 / 40, last]) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["eom", "leaf"])
def test_persistence_and_exemplars_are_the_hdbscan_packages(selection):
    """With the nearest other row as the core distance, no edges tie."""
    from hdbscan import HDBSCAN

    rows, options = X.astype(float), {"cluster_selection_method": selection}
    theirs = HDBSCAN(8, 1, approx_min_span_tree=False, **options).fit(rows)
    ours = gpukm.HDBSCAN(8, 2, **options).fit(rows)
    order = [theirs.labels_[ours.labels_ == label][0] for label in range(ours.labels_.max() + 1)]
    np.testing.assert_allclose(ours.cluster_persistence_, theirs.cluster_persistence_[order])
    for own, label in zip(ours.exemplars_, order, strict=True):
        assert sorted(own.tolist()) == sorted(theirs.exemplars_[label].tolist())
