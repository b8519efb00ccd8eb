"""k-means++ by rejection draws what the plain algorithm draws."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

import gpukm
from gpukm.backends import select_backend
from gpukm.backends.numpy import seeding_steps
from gpukm.backends.protocol import Block, Measure
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid import cost_sample, proposals, rejection, seeding, seeding_plan
from gpukm.methods.centroid.seeding_plan import SeedingPlan

# Two close pairs, so that a stale distance is far from the true one. Tests are seeded, so they
# pass or fail for good; a right sampler is below the level for one seed in a thousand.
POINTS = np.array([0.0, 1.0, 7.0, 8.0, 12.0])
WEIGHTS = np.array([2.0, 9.0, 3.0, 1.5, 0.5])
LEVEL = 1e-3


@pytest.fixture
def cpu():
    backend = select_backend("numpy", None, None)
    with backend.activate():
        yield backend


def plain_chances(first, k, candidates, power):
    """The exact chance of each sequence of seeds under greedy k-means++, by enumeration."""
    table = np.abs(POINTS[:, None] - POINTS) ** power
    chances = Counter(first)
    for _ in range(k - 1):
        longer = Counter()
        for seeds, chance in chances.items():
            nearest = table[list(seeds)].min(axis=0)
            shares = WEIGHTS * nearest / (WEIGHTS @ nearest)
            for drawn in product(np.flatnonzero(shares), repeat=candidates):
                best = min(drawn, key=lambda row: WEIGHTS @ np.minimum(nearest, table[row]))
                longer[*seeds, int(best)] += chance * shares[list(drawn)].prod()
        chances = longer
    return chances


def p_value(found, chances):
    """Of the chi-squared test, with the unlikely outcomes pooled."""
    found, total = Counter(found), len(found)
    assert found.keys() <= chances.keys()
    likely = sorted(chances, key=chances.get, reverse=True)
    likely = [each for each in likely[:-1] if chances[each] * total >= 5]
    observed, expected = [found[each] for each in likely], [chances[each] for each in likely]
    expected = total * np.array([*expected, 1 - sum(expected)])
    return chisquare([*observed, total - sum(observed)], expected).pvalue


def places(seeds):
    return tuple(POINTS.searchsorted(seeds[:, 0]).tolist())


@pytest.mark.parametrize(
    ("candidates", "measure", "power", "window"),
    [
        (1, Measure.SQUARED, 2, 30),
        pytest.param(1, Measure.SQUARED, 2, 1, marks=pytest.mark.slow),  # a pass at each rejection
        pytest.param(1, Measure.MANHATTAN, 1, 30, marks=pytest.mark.slow),
        pytest.param(2, Measure.SQUARED, 2, 30, marks=pytest.mark.slow),
    ],
)
def test_sequences_of_seeds_have_the_plain_algorithms_chances(
    cpu, candidates, measure, power, window
):
    data = Dataset.of(cpu, Block(POINTS[:, None], WEIGHTS))
    # With one candidate a sample that misses rows must do. With more, gains must be exact.
    plan = SeedingPlan(candidates, window, 12 if candidates == 1 else 2000, 12)
    found = [
        places(rejection.seeds_by_rejection(data, POINTS[:1, None], 4, measure, plan, key))
        for key in range(600)
    ]
    assert p_value(found, plain_chances({(0,): 1.0}, 4, candidates, power)) > LEVEL
    assert p_value([each[:2] for each in found], plain_chances({(0,): 1.0}, 2, 3, power)) < LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_a_fit_draws_its_seeds_with_those_chances(monkeypatch, weighted):
    """The points are repeated as often as they weigh, or share their weight among their copies."""
    X = np.repeat(POINTS, 500 if weighted else (200 * WEIGHTS).astype(int))[:, None]
    weights, found = np.repeat(WEIGHTS, 500) if weighted else None, []

    def recorded(*arguments):
        seeds = seeding.kmeans_plus_plus(*arguments)
        found.append(places(seeds))
        return seeds

    monkeypatch.setattr(seeding_plan, "_EXACT_ROWS", 0)
    monkeypatch.setitem(seeding.SEEDINGS, "k-means++", recorded)
    for seed in range(600):
        gpukm.fit(X, 2, sample_weight=weights, random_state=seed, max_iter=1, backend="numpy")
    first = {(row,): weight / WEIGHTS.sum() for row, weight in enumerate(WEIGHTS)}
    assert p_value(found, plain_chances(first, 2, 2, 2)) > LEVEL


def drawn_by_value(cpu, values, size, key):
    data = Dataset.of(cpu, Block(values[:, None]))
    return cost_sample.cost_sample(data, lambda _, rows, __: rows[:, 0], values[:1], size, key)


def test_proposals_are_independent_draws_by_cost(cpu):
    """Heavy rows are certain to be in the sample, and light ones seldom are."""
    values = np.append(np.ones(1000), [500.0, 1500.0])
    pairs = []
    for key in range(60):
        sample = drawn_by_value(cpu, values, 100, key)
        kinds = np.maximum(sample.positions[proposals.proposals(sample, key + 100)] - 999, 0)
        pairs += zip(kinds[::2].tolist(), kinds[1::2].tolist(), strict=False)
    shares = [1 / 3, 1 / 6, 1 / 2]
    assert p_value(pairs, {(a, b): shares[a] * shares[b] for a, b in np.ndindex(3, 3)}) > LEVEL
    assert len(pairs) == pytest.approx(60 * 50, rel=0.05)


@pytest.mark.parametrize("factor", [1, 5])
def test_a_samples_weights_estimate_all_the_rows(cpu, factor):
    values = np.random.default_rng(0).lognormal(0, 1.5, 4000)
    samples = [
        drawn_by_value(cpu, values, 1000, key).reduced(cpu, factor, ~key % 997) for key in range(60)
    ]
    totals = [each.unbiased_weights @ np.sqrt(each.costs) for each in samples]
    assert np.mean(totals) == pytest.approx(np.sqrt(values).sum(), rel=0.03)
    sizes = [len(each.costs) for each in samples]
    expected = np.minimum(values / values.sum() * 1000 / factor, 1).sum()
    assert np.mean(sizes) == pytest.approx(expected, rel=0.03)


def test_waiting_times_are_exponential():
    uniforms = np.append(uniform(0, np.arange(5000)), [2.0**-33, 1 - 2.0**-33])
    times = seeding_steps._exponential(uniforms)
    np.testing.assert_allclose(times, -np.log1p(-uniforms), rtol=1e-14)
    assert kstest(times, "expon").pvalue > LEVEL
