"""What a model says of rows that are far from its own, or all zero."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from tests.density import with_noise


@pytest.mark.parametrize("d", [1, 2, 30])
@pytest.mark.parametrize("options", [{}, {"min_samples": 1}, {"metric": "manhattan"}], ids=str)
def test_a_far_row_is_noise_however_far_apart_the_clusters_are(d, options):
    rows, new = np.random.default_rng(0).normal(size=(2, 400, d))
    rows[200:, 0] += 1000
    model = gpukm.fit(rows, method="hdbscan", min_cluster_size=50, **options)
    assert model.sizes.tolist() == [200, 200]
    assert set(model.predict(np.outer([-900, -60, 60, 500, 1900], np.eye(d)[0]))) == {-1}
    assert np.mean(model.predict(new) == 0) > 0.98
    np.testing.assert_array_equal(model.predict(rows), model.labels)


def test_a_clusters_one_outlier_does_not_widen_all_of_it():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    rows[200:, 0] += 1000
    rows[0] = -300, 0
    model = gpukm.fit(rows, method="hdbscan", min_cluster_size=50)
    assert model.predict([[-300, 0], [100, 0], [0, 100]]).tolist() == [0, -1, -1]


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "options",
    [
        *({"method": "agglomerative", "k": 5, "linkage": name} for name in ("single", "average")),
        {"method": "agglomerative", "k": 5, "linkage": "complete"},
        {"method": "dbscan", "eps": 0.01},
        {"method": "dbscan", "eps": 0.01, "min_samples": 1},
        {"method": "dbscan", "eps": 1.1},
        {"method": "hdbscan", "min_samples": 1},
        {"method": "hdbscan", "allow_single_cluster": True, "cluster_selection_epsilon": 1.1},
        {"method": "lloyd", "k": 3},
        {"method": "medoids", "k": 3},
    ],
    ids=str,
)
def test_a_row_of_zeros_gets_its_own_label(kind, options):
    rows = np.abs(with_noise(60, 4))
    rows[17] = 0
    model = gpukm.fit(kind(rows), metric="cosine", **options)
    np.testing.assert_array_equal(model.predict(kind(rows)), model.labels)


def test_a_row_of_zeros_is_its_own_nearest(backend):
    rows = np.abs(with_noise(20, 4))
    rows[[3, 17]] = 0
    model = gpukm.fit(rows, method="hdbscan", metric="cosine", min_samples=1, backend=backend)
    assert not model.core_distances.any()
    np.testing.assert_allclose(model.spanning_tree[-2:, 2], 1)
