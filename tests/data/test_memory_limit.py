"""A fit stays inside its memory limit, or warns and names a limit that it does stay inside."""

import re

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpukm
from tests.data import blobs
from tests.oracles import within

LABEL_BYTES = 8  # for each row, outside the limit


def many_centers():
    return blobs(1500, 1000, 20, spread=3), 200, None


def many_weighted_float64_centers():
    return blobs(1500, 1000, 20, spread=3) / np.float64(3), 200, np.linspace(0.1, 1, 1500)


def large_sample():
    return blobs(6000, 784, 10), 40, None


def wide_sparse():
    random = np.random.default_rng(0)
    places = np.arange(40_000) // 20, random.integers(0, 20_000, 40_000)
    return csr_array((random.random(40_000, np.float32), places), (2000, 20_000)), 10, None


FITS = [
    {},
    {"metric": "cosine"},
    {"improve": True},
    {"method": "fekm"},
    {"method": "fekm", "sample_size": 4000},
    {"method": "minibatch"},
    {"method": "minibatch", "batch_size": 6000},
    {"method": "project", "dim": 400, "refine": 1},
    {"method": "project", "dim": 8, "projection": "pca"},
    {"method": "sparsify"},
    {"method": "sparsify", "dim": 100},
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [
        pytest.param(make, options, id=f"{make.__name__}-{options}")
        for make in (many_centers, many_weighted_float64_centers, large_sample, wide_sparse)
        for options in FITS
        if make is not wide_sparse or options.get("method") != "fekm"
    ],
)
def test_the_limit_that_the_warning_names_is_kept(make, options):
    X, k, weights = make()
    init = X[:k].toarray() if make is wide_sparse else X[:k]
    options = options | {"max_iter": 3, "random_state": 0, "backend": "numpy"}
    gpukm.fit(X[:20], 2, **options)  # imports take memory too
    options |= {"init": init, "sample_weight": weights}
    with pytest.raises(RuntimeWarning, match="may pass the memory limit") as warning:
        gpukm.fit(X, k, memory_limit=1000, **options)
    limit = int(re.search(r"a limit of ([\d,]+)", str(warning.value))[1].replace(",", ""))
    with within(limit + LABEL_BYTES * X.shape[0]):
        gpukm.fit(X, k, memory_limit=limit, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "sparsify", "keep": 0.13},
        {"method": "sparsify", "keep": 0.13, "refine": 2},
        {"method": "project", "dim": 60, "refine": 2},
        {"method": "fekm"},
        {"method": "fekm", "metric": "cosine"},
    ],
    ids=str,
)
def test_limits_about_which_the_rows_and_their_copies_just_fit(options):
    X = blobs(300_000, 256, 8)
    options = options | {"init": X[:8], "max_iter": 3, "random_state": 0, "backend": "numpy"}
    for limit in (150e6, 158e6, 165e6, 180e6, 220e6, 260e6, 490e6, 520e6):
        with within(limit + LABEL_BYTES * len(X)):
            gpukm.fit(X, 8, memory_limit=limit, **options)
