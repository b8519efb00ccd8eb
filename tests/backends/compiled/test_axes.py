"""The screen on the leading axes: any axes give a bound, and good ones a tight one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import issparse

import gpukm
from gpukm.backends import axes
from gpukm.backends.compiled.centering import centering_with
from gpukm.backends.compiled.planning import Screen
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Block
from tests import oracles
from tests.backends.compiled.strategies import problems
from tests.backends.compiled.test_pruning import follow, wander
from tests.backends.compiled.test_screens import pair_bounds
from tests.data import some_rows


def low_rank(n, d=200, rank=20, noise=0.15, dtype=np.float32):
    random = np.random.default_rng(0)
    spread = random.normal(size=(n, rank)) @ random.normal(size=(rank, d)) / rank**0.5
    return (spread + random.normal(0, noise, (n, d))).astype(dtype)


@pytest.fixture
def chosen(monkeypatch):
    """Makes axes pay on small inputs. It lists whether each sample got some."""
    found, choose = [], axes.leading_axes
    monkeypatch.setattr(axes, "_LEAST_SAVING", -np.inf)
    monkeypatch.setattr(axes, "_SAMPLE_BYTES", 0)
    monkeypatch.setattr(axes, "_FITTED", 200)
    monkeypatch.setattr("gpukm.backends.compiled.centers._FEW_ROWS", 0)
    monkeypatch.setattr(axes, "leading_axes", lambda X: found.append(choose(X)) or found[-1])
    return found


def any_axes(kind, rows):
    d, random = rows.shape[1], np.random.default_rng(0)
    if kind == "the rows' own":  # the tails are then rounding errors
        with np.errstate(all="ignore"):
            values = np.nan_to_num((rows - rows[0].astype(np.float64)).T / np.abs(rows).max())
        matrix = np.linalg.svd(values, full_matrices=False)[0][:, : axes.AXES]
        return np.pad(matrix, ((0, 0), (0, axes.AXES - matrix.shape[1])))
    return {
        "columns": np.eye(d, axes.AXES),
        "slightly long": np.eye(d, axes.AXES) * 1.001,
        "all the same": np.ones((d, axes.AXES)) / d**0.5,
        "huge": random.normal(0, 1e30, (d, axes.AXES)),
        "zero": np.zeros((d, axes.AXES)),
    }[kind]


KINDS = "the rows' own", "columns", "slightly long", "all the same", "huge", "zero"


@settings(max_examples=150)
@given(problems().filter(lambda problem: not issparse(problem[0])), st.sampled_from(KINDS))
def test_any_axes_bound_the_reference_distance(engine, problem, kind):
    rows, centers, _ = problem
    matrix = np.ascontiguousarray(any_axes(kind, rows), np.float32)
    centering = centering_with(engine, rows, matrix)
    for screen, singly in (Screen.AXES, False), (Screen.INT8, True):
        lower, exact, upper = pair_bounds(engine, rows, centers, screen, centering, singly=singly)
        assert (lower <= exact).all()
        assert (exact <= upper).all()


def test_the_bound_is_reached_where_the_tails_are_parallel(engine):
    rows = np.zeros((2, 200), np.float32)
    rows[0, 64:], rows[1, 64:] = 1, -1
    centering = centering_with(engine, rows, np.eye(200, 64, dtype=np.float32))
    lower, exact, _ = pair_bounds(engine, rows, 3 * rows[:1], Screen.AXES, centering)
    assert 0.999 * exact[0, 0] < lower[0, 0] <= exact[0, 0]


def test_a_sample_decides_whether_they_pay():
    X = low_rank(1400)
    found = axes.leading_axes(X)
    np.testing.assert_allclose(found.T @ found, np.eye(axes.AXES), atol=1e-4)
    assert np.square(X @ found).sum() > 0.97 * np.square(X).sum()
    assert axes.leading_axes(low_rank(1400, noise=3)) is None
    assert axes.sample_rows(70_000, 784, 1000, 1 << 30) is not None
    for n, d, targets, budget in [
        (70_000, 784, 10, 1 << 30),
        (2000, 784, 2000, 1 << 30),
        (70_000, 100, 1000, 1 << 30),
        (70_000, 784, 1000, 1 << 24),
    ]:
        assert axes.sample_rows(n, d, targets, budget) is None


def test_a_few_far_rows_do_not_switch_them_off():
    X = low_rank(1400)
    X[3::100] += np.random.default_rng(0).normal(0, 1e4, (14, 200))
    assert axes.leading_axes(X) is not None


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X * 0,
        lambda X: X[:, :1] * np.ones(200, np.float32),
        lambda X: X * np.float32(1e37),
        lambda X: X.astype(np.float64) * 1e-100,
        lambda X: np.vstack([X[:700], X[:1] * np.float32(1e30), X[700:]]),
        lambda X: (X * 40 + 128).clip(0, 255).astype(np.uint8),
    ],
)
def test_awkward_samples_give_finite_axes_or_none(spoil):
    found = axes.leading_axes(spoil(low_rank(1400)))
    assert found is None or np.isfinite(found).all()


@pytest.mark.parametrize(("k", "dtype"), [(20, "f8"), (150, "f4"), (150, "f2")])
def test_labels_and_margins_hold_as_centres_wander(engine, chosen, k, dtype):
    X = low_rank(600, d=260, dtype=dtype)
    centers = some_rows(X, k).astype("f8" if dtype == "f8" else "f4")
    centers[k // 2 :: 3] = centers[0]
    follow(engine, X, wander(centers), k)
    assert chosen[0] is not None


def test_few_pairs_need_all_the_columns(engine, chosen):
    X = low_rank(1000)
    assignment, centers = engine.assignment(Block(X), 300, prune=True), some_rows(X, 300)
    assignment.relabel(centers)
    np.testing.assert_array_equal(assignment.labels, oracles.nearest(X, centers))
    assert len(X) <= assignment.pair_counts.refined < 8 * len(X)


def test_centres_that_the_axes_cannot_tell_apart_go_to_the_next_screen(engine, chosen):
    X = low_rank(600)
    centers = np.random.default_rng(1).normal(0, 3, (200, 200)).astype(np.float32)
    follow(engine, X, wander(centers), 200)
    assert chosen[0] is not None


def test_every_search_gives_its_twins_bits(engine, chosen):
    X, twin = low_rank(700), NumpyBackend()
    X[5::50] = X[0]
    centers, limits, prices = X[::2].copy(), np.full(700, 150.0), np.linspace(0, 30, 350)
    queries = np.arange(700, dtype=np.int32)
    for search in [
        lambda backend: backend.k_nearest(X, centers, 3),
        lambda backend: backend.k_nearest(X, centers, 20, prices=prices),
        lambda backend: backend.pairs_within(X, centers, limits, False, 10**6),
        lambda backend: backend.neighbor_index(X).nearest(queries, 5),
        lambda backend: backend.neighbor_index(X).weight_within(150.0, None, 1000),
    ]:
        chosen.clear()
        np.testing.assert_equal(search(engine), search(twin))
        assert chosen[-1] is not None


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_a_hierarchy_has_the_same_merges(path, chosen, monkeypatch, linkage):
    X = low_rank(600)
    metric = "euclidean" if linkage == "ward" else "cosine"
    merges = gpukm.linkage(X, linkage, metric=metric, backend="numpy")
    assert any(found is not None for found in chosen)
    monkeypatch.setattr(axes, "_LEAST_SAVING", np.inf)
    np.testing.assert_array_equal(merges, gpukm.linkage(X, linkage, metric=metric, backend="numpy"))
