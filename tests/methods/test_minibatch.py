import numpy as np
import pytest
from sklearn.cluster import MiniBatchKMeans

import gpukm
from tests.data import blobs, mnist
from tests.oracles import assert_same_bits


@pytest.mark.slow
@pytest.mark.parametrize("k", [10, 100])
def test_costs_within_one_percent_of_scikit_learns_on_mnist(k):
    ours = [gpukm.fit(mnist(), k, method="minibatch", random_state=seed) for seed in range(3)]
    theirs = [MiniBatchKMeans(k, random_state=seed).fit(mnist()) for seed in range(3)]
    assert sum(fit.inertia for fit in ours) <= 1.01 * sum(fit.inertia_ for fit in theirs)
    assert all(fit.converged for fit in ours)


def test_gives_numpys_bits(cuda):
    X = blobs(200, 3, 4)
    options = {"method": "minibatch", "batch_size": 32, "max_iter": 2, "random_state": 0}
    options["sample_weight"] = np.arange(200) % 3
    assert_same_bits(
        gpukm.fit(X, 4, backend=cuda, **options), gpukm.fit(X, 4, backend="numpy", **options)
    )


def test_a_centre_that_no_row_reaches_is_moved():
    X = blobs(2000, 3, 3)
    result = gpukm.fit(X, 3, method="minibatch", init=np.vstack([X[:2], [99, 99, 99]]))
    assert len(set(result.labels)) == 3
