from functools import partial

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


def plain_and_improved_costs(X, k, options):
    """For three seeds, from random rows."""
    options = options | {"init": "random", "sample_weight": np.arange(len(X)) % 3}
    fits = partial(gpukm.fit, X, k, **options)
    return [
        np.array([fits(improve=improve, random_state=seed).inertia for seed in range(3)])
        for improve in (False, True)
    ]


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"method": "medians"}, {"method": "minibatch"}], ids=str
)
def test_mends_a_poor_start(options):
    plain, improved = plain_and_improved_costs(blobs(600, 4, 12, spread=0.4), 12, options)
    assert (improved < plain).all()
    assert improved.sum() < 0.85 * plain.sum()


def test_never_costs_medoids_more_and_helps_a_short_search():
    """Swaps leave few local optima, so it is only after one sweep that there is more to gain."""
    options = {"method": "medoids"}
    plain, improved = plain_and_improved_costs(blobs(600, 4, 12, spread=0.4), 12, options)
    assert (improved <= plain).all()
    options["max_iter"] = 1
    plain, improved = plain_and_improved_costs(blobs(240, 2, 40, spread=0.2), 40, options)
    assert (improved < plain).all()


def test_gives_numpys_bits(cuda):
    X, options = blobs(80, 2, 3, spread=0.3), {"improve": True, "random_state": 0}
    assert_same_bits(
        gpukm.fit(X, 3, backend=cuda, **options), gpukm.fit(X, 3, backend="numpy", **options)
    )
