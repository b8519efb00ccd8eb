"""Each compiled kernel gives the bits of its NumPy twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import issparse

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.numpy.seeding_steps import StepRule, Targets
from gpukm.backends.protocol import Block, Measure, Stopping
from tests.backends.compiled.strategies import problems

measures = st.sampled_from([Measure.SQUARED, Measure.MANHATTAN])


def assert_same(found, expected):
    if issparse(expected):
        np.testing.assert_array_equal(found.indptr, expected.indptr)
        np.testing.assert_array_equal(found.indices, expected.indices)
        found, expected = found.data, expected.data
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found.tobytes() == expected.tobytes()


def some_weights(random, n):
    return [None, random.integers(0, 3, n) * 1.0, 10.0 ** random.uniform(-9, 9, n)][
        random.integers(3)
    ]


@settings(max_examples=200)
@given(problems(), measures)
def test_nearest(engine, twin, problem, measure):
    rows, centers, _ = problem
    assert_same(engine.nearest(rows, centers, measure), twin.nearest(rows, centers, measure))


@given(problems(), st.sampled_from([0.0, 0.0, 0.3, 1e200]))
def test_pruned_labels_and_sums_as_the_centres_move(engine, twin, problem, reserve):
    rows, centers, random = problem
    block = Block(rows, some_weights(random, rows.shape[0]))
    weights = None if block.weights is None else twin.extent(block.weights[:, None])
    sum_format = FixedPointFormat.covering(twin.extent(rows), rows.dtype, weights)
    both = [
        (
            backend.assignment(block, len(centers), prune=True, reserve=reserve),
            backend.clusters(centers, sum_format, Stopping(1, 0.0)).sums,
        )
        for backend in (engine, twin)
    ]
    for step in (0, 1e-7, 1e-3, 0.1, 0, 1e-2):
        pull = centers[random.permutation(len(centers))] / 2 - centers / 2
        centers = centers + pull * step * (random.random((len(centers), 1)) < 0.7)
        for assignment, sums in both:
            assignment.relabel(centers, sums)
        assert_same(both[0][0].labels, both[1][0].labels)
        assert_same(both[0][1].limbs, both[1][1].limbs)


@given(problems(), st.sampled_from(list(Measure)))
def test_costs_and_their_total(engine, twin, problem, measure):
    rows, centers, random = problem
    labels = random.integers(0, len(centers), rows.shape[0], np.int32)
    assert_same(engine.costs(rows, centers[:1]), twin.costs(rows, centers[:1]))
    costs = twin.costs(rows, centers, labels, measure)
    assert_same(engine.costs(rows, centers, labels, measure), costs)
    weights = some_weights(random, len(costs))
    assert engine.total(costs, weights) == twin.total(costs, weights)


@given(st.lists(st.floats(0, allow_infinity=False), max_size=40))
def test_total_of_any_floats(engine, twin, values):
    assert engine.total(np.array(values)) == twin.total(np.array(values))


@settings(max_examples=50)
@given(problems(), st.sampled_from(Measure), st.sampled_from([np.float32, np.float64]))
def test_distances(engine, twin, problem, measure, dtype):
    arguments = *problem[:2], measure, dtype, 2.0**-3
    assert_same(engine.distances(*arguments), twin.distances(*arguments))


@given(problems())
def test_extent_magnitudes_and_unit_rows(engine, twin, problem):
    rows = problem[0]
    assert engine.extent(rows) == twin.extent(rows)
    assert engine.magnitudes(rows) == twin.magnitudes(rows)
    assert_same(engine.unit_rows(rows), twin.unit_rows(rows))


@given(problems(), st.booleans())
def test_recentering(engine, twin, problem, spherical):
    rows, centers, random = problem
    block = Block(rows, some_weights(random, rows.shape[0]))
    weights = None if block.weights is None else twin.extent(block.weights[:, None])
    sum_format = FixedPointFormat.covering(twin.extent(rows), rows.dtype, weights)
    labels = random.integers(0, len(centers), len(block), np.int32)
    outcomes = []
    for backend in (engine, twin):
        clusters = backend.clusters(centers, sum_format, Stopping(5, 0.0), spherical)
        backend.add_rows(block, labels, clusters.sums)
        clusters.recenter()
        if len(empty := clusters.empty()):
            clusters.refill(empty, centers[empty] / 2)
        outcomes.append((clusters.centers.tobytes(), empty.tolist(), clusters.status()))
    assert outcomes[0] == outcomes[1]


@given(problems(), st.booleans())
def test_seeding(engine, twin, problem, manhattan):
    rows, _, random = problem
    sample = Block(rows, some_weights(random, rows.shape[0]))
    uniforms = random.random((5, random.integers(1, 25), 2))
    both = [backend.potential(sample, uniforms, manhattan) for backend in (engine, twin)]
    for _ in uniforms:
        for potential in both:
            potential.draw()
            potential.keep_best()
        assert_same(both[0]._nearest, both[1]._nearest)
    assert_same(both[0].seeds, both[1].seeds)


@given(problems(), measures)
def test_pairs_within(engine, twin, problem, measure):
    """Each limit is a pair's own distance, or the next number above it."""
    rows, centers, random = problem
    limits = twin.costs(
        rows, centers, random.integers(0, len(centers), rows.shape[0], np.int32), measure
    )
    limits = np.where(random.random(len(limits)) < 0.5, limits, np.nextafter(limits, np.inf))
    given = rows, centers, limits, measure == Measure.MANHATTAN
    expected = twin.pairs_within(*given, 10**9)
    for own, other in zip(engine.pairs_within(*given, len(expected.rows)), expected, strict=True):
        assert_same(own, other)
    assert engine.pairs_within(*given, len(expected.rows) - 1) is None


@given(problems(), st.integers(0, 2**64 - 1))
def test_draw_by_cost(engine, twin, problem, key):
    rows, centers, random = problem
    block = Block(rows, some_weights(random, rows.shape[0]), key % 2**32)
    costs = twin.costs(rows, centers)
    both = [
        each.draw_by_cost(block, costs, key, float(np.median(costs))) for each in (engine, twin)
    ]
    for own, other in zip(*both, strict=True):
        assert_same(own, other)


@given(problems(), st.integers(0, 2**64 - 1), st.sampled_from([(0.3, 0), (0, 0.3), (0, 1e-30)]))
def test_sparsify(engine, twin, problem, key, chance):
    block = Block(problem[0], start=key % 2**32)
    assert_same(engine.sparsify(block, key, *chance), twin.sparsify(block, key, *chance))


@pytest.mark.parametrize("d", [1025, 65_536, 65_537])
def test_the_widest_rows_with_the_largest_codes(engine, twin, d):
    signs = np.float32([[1], [-1], [1], [-1], [0.999], [-0.999]])
    rows = signs * np.ones(d, np.float32)
    assert_same(engine.nearest(rows, rows[2:].copy()), twin.nearest(rows, rows[2:]))


@pytest.mark.parametrize(("n", "spread"), [(1, 0), (7, 9), (3000, 0), (3000, 3)])
def test_proposals(engine, twin, n, spread):
    random = np.random.default_rng(n)
    rates = random.lognormal(0, spread, n)
    given = np.sort(random.choice(10**10, n)), rates * (2000 / rates.sum()), 2**64 - 1, 5
    np.testing.assert_array_equal(engine.proposals(*given), twin.proposals(*given), strict=True)


@pytest.mark.parametrize(("window", "most_seeds"), [(4, 99), (9, 99), (400, 99), (400, 5)])
def test_greedy_steps(engine, twin, window, most_seeds):
    """The rows are on a grid, so gains tie, and each proposal is also a row of the sample."""
    random = np.random.default_rng(0)
    X, weights = random.integers(0, 12, (300, 2)) * 1.0, random.integers(1, 3, 300) * 1.0
    numbers, drawn = np.arange(120) * 3 // 2, random.integers(0, 300, 120)
    thresholds = random.random(120) * 9

    def steps(backend):
        def targets(rows):
            nearest = np.full(len(rows), 30.0)
            pairs = twin.pairs_within(X[rows], X[drawn], nearest, False, 10**9)
            return Targets(rows, weights[rows], nearest, pairs)

        sample, batch, rule = (
            targets(np.arange(300)),
            targets(drawn),
            StepRule(3, window, most_seeds),
        )
        chosen, after = backend.greedy_steps(sample, batch, numbers, thresholds, rule, 0)
        return chosen.tolist(), after, sample.nearest.tolist(), batch.nearest.tolist()

    assert steps(engine) == steps(twin)
    assert steps(twin)[0]
