import numpy as np
import pytest

import gpukm
from tests.data import blobs, real
from tests.oracles import assert_same_bits, missed_centers

SIPU = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]


def successes(name, seeds):
    X, true = real("sipu", name), real("sipu", f"{name}_centers")
    fits = (gpukm.fit(X, len(true), improve=True, random_state=seed) for seed in range(seeds))
    return sum(missed_centers(fit.centers, true) == 0 for fit in fits)


def test_finds_every_cluster_of_a3():
    assert successes("a3", 3) == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", SIPU)
def test_finds_every_true_cluster_in_19_of_20_seeds(name):
    assert successes(name, 20) >= 19


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "cosine"}, *({"method": m} for m in ["medians", "medoids", "minibatch"])],
    ids=str,
)
def test_never_costs_more_than_the_plain_fit(options):
    X = blobs(600, 4, 12, spread=0.4)
    options = options | {"init": "random", "sample_weight": np.arange(600) % 3}
    costs = [
        [
            gpukm.fit(X, 12, improve=improve, random_state=seed, **options).inertia
            for improve in (False, True)
        ]
        for seed in range(3)
    ]
    assert all(improved <= plain for plain, improved in costs)


def test_gives_numpys_bits(cuda):
    X, options = blobs(80, 2, 3, spread=0.3), {"improve": True, "random_state": 0}
    assert_same_bits(
        gpukm.fit(X, 3, backend=cuda, **options), gpukm.fit(X, 3, backend="numpy", **options)
    )
