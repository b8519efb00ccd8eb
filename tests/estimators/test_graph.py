"""`Leiden`, and `SpectralClustering` beside scikit-learn's."""

import inspect
import pickle
import sys
import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array, issparse
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import gpukm
from gpukm import Leiden, SpectralClustering
from tests.data import blobs

X = np.abs(blobs(90, 3, 3, seed=3, spread=0.8, dtype=np.float64))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        Leiden(),
        Leiden(metric="cosine"),
        SpectralClustering(n_init=2),
        SpectralClustering(3, affinity="nearest_neighbors", n_neighbors=6, n_init=2),
    ],
    ids=str,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_it_has_scikit_learns_parameters_and_defaults():
    theirs = inspect.signature(cluster.SpectralClustering).parameters.values()
    ours = inspect.signature(SpectralClustering).parameters.values()
    for own, other in zip(list(ours)[:-2], theirs, strict=True):
        assert (own.name, own.kind, own.default) == (other.name, other.kind, other.default)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {}),
        (csr_array(X), {"gamma": 0.5, "assign_labels": "discretize"}),
        (X, {"affinity": "laplacian", "assign_labels": "cluster_qr"}),
        (X, {"affinity": "chi2", "gamma": 3, "eigen_solver": "arpack", "eigen_tol": 1e-8}),
        (
            X[:40],
            {"affinity": lambda a, b, s: np.exp(-s * abs(a - b).max()), "kernel_params": {"s": 3}},
        ),
        (X, {"affinity": "nearest_neighbors", "n_components": 3}),
        (rbf_kernel(X), {"affinity": "precomputed"}),
        (
            kneighbors_graph(X, 20, mode="distance", include_self=True),
            {"affinity": "precomputed_nearest_neighbors"},
        ),
    ],
)
def test_it_has_scikit_learns_affinities_and_clusters(rows, options):
    options = options | {"n_clusters": 3, "n_init": 2, "random_state": 0}
    ours = pickle.loads(pickle.dumps(SpectralClustering())).set_params(**options).fit(rows)
    with warnings.catch_warnings(action="ignore"):  # of a graph in pieces
        theirs = cluster.SpectralClustering(**options).fit(rows)
    matrices = [each.affinity_matrix_ for each in (ours, theirs)]
    np.testing.assert_allclose(*(m.toarray() if issparse(m) else m for m in matrices), atol=1e-12)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    np.testing.assert_array_equal(ours.predict(rows), ours.labels_)


def test_the_kernel_has_the_same_bits_on_a_gpu_and_labels_a_far_row(cuda):
    fits = [SpectralClustering(3, backend=each).fit(X[:40]) for each in (cuda, "numpy")]
    np.testing.assert_array_equal(*(each.affinity_matrix_ for each in fits))
    nearest = pairwise_distances([[500, 0, 0]], X[:40]).argmin()
    assert fits[1].predict([[500, 0, 0]]) == fits[1].labels_[nearest]


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (SpectralClustering(affinity="knn"), ValueError, "affinity must be one of"),
        (SpectralClustering(affinity="additive_chi2"), ValueError, "Negative values"),
        (SpectralClustering(gamma="1"), ValueError, "gamma must be a number"),
        (SpectralClustering(memory_limit="9kB"), MemoryError, "affinity='nearest_neighbors'"),
        (Leiden(0), ValueError, "n_clusters must be at least 1"),
        (Leiden(resolution=-1), ValueError, "resolution must be finite and not negative"),
    ],
)
def test_refusals(estimator, error, message):
    with pytest.raises(error, match=message):
        estimator.fit(X)


def test_leiden_is_fit_with_any_metric():
    model = gpukm.fit(X, 5, method="leiden", metric="manhattan", random_state=0)
    for estimator, rows in [
        (Leiden(5, metric="l1", random_state=0), X),
        (Leiden(5, metric=lambda a, b: abs(a - b).sum(), random_state=0), X),
        (Leiden(5, metric="adjacency", random_state=0), model.graph),
    ]:
        np.testing.assert_array_equal(estimator.fit_predict(rows), model.labels)
        assert (estimator.n_clusters_, estimator.modularity_) == (5, model.modularity)


@pytest.mark.slow
def test_leiden_is_bertopics_cluster_model(monkeypatch):
    for optional in ("umap", "sentence_transformers", "transformers"):  # a minute to import
        monkeypatch.setitem(sys.modules, optional, None)
    with warnings.catch_warnings(action="ignore"):
        from bertopic import BERTopic
        from bertopic.dimensionality import BaseDimensionalityReduction

    words, groups = ["apple", "violin", "glacier"], np.arange(90) % 3
    texts = [f"{words[group]} the number{row % 7}" for row, group in enumerate(groups)]
    embeddings = np.random.default_rng(0).normal(np.eye(3, 8)[groups], 0.1)
    topics = BERTopic(hdbscan_model=Leiden(), umap_model=BaseDimensionalityReduction())
    found = topics.fit_transform(texts, embeddings)[0]
    assert [topics.get_topic(topic)[0][0] for topic in found] == [words[each] for each in groups]
    assert list(topics.transform(texts[:6], embeddings[:6] + 0.01)[0]) == found[:6]
