"""A Gaussian mixture with diagonal covariances on a GPU, beside scikit-learn's steps in CuPy."""

import math
from functools import partial
from typing import Any

import cupy

import gpukm
from bench import data, measure
from bench.gpu_works import emulated, require_gpu
from bench.measure import head, row
from bench.mixture import same_start, to_max_iter

_ITERATIONS = 3
_PAIRS = 2**27  # of a row and a component, in one block of the CuPy loop


def gpu_mixture() -> None:
    require_gpu()
    head("Work", "Library", "ms a fit", "Speed", "ms an E-step", "Log-likelihood a row")
    # In noise every component is responsible for every row, so the screen skips nothing.
    works = [(10**6, 128, 1024, "clustered"), (10**5, 128, 256, "Gaussian")]
    for n, d, k, kind in [(60, 5, 3, "clustered")] if emulated() else works:
        X = data.gaussian(n, d, k if kind == "clustered" else 1, xp=cupy)
        name = f"{'EMULATED ' * emulated()}{n:,} × {d} {kind}"
        _compare(f"{name}, diagonal, k = {k:,}, {_ITERATIONS} iterations", X, k)


def _compare(work: str, X: Any, k: int) -> None:
    options = same_start(X, {"n_components": k, "covariance_type": "diag", "max_iter": _ITERATIONS})
    given = options["weights_init"][:, None], options["means_init"], 1 / options["precisions_init"]
    parameters = [cupy.asarray(each.astype(X.dtype)) for each in given]
    start = gpukm.GaussianMixture(**options | {"max_iter": 0}).fit(X)
    ours = partial(to_max_iter, gpukm.GaussianMixture(**options), X)
    # Each returns a number from the device, and so waits for it.
    fits = {
        "gpukm": lambda: ours().result_.log_likelihood,
        "CuPy float32 loop": partial(_by_products, X, parameters, _ITERATIONS),
    }
    runs = partial(start.score, X), partial(_by_products, X, parameters, 0)
    steps = dict(zip(fits, runs, strict=True))
    scores = {name: fit() for name, fit in fits.items()}  # which also warms the steps up
    times, step_times = measure.medians(fits), measure.medians(steps)
    for name, elapsed in times.items():
        timing = f"{1000 * elapsed:.1f}", f"{times['CuPy float32 loop'] / elapsed:.2f}×"
        step = f"{1000 * step_times[name]:.1f}"
        row(work * (name == "gpukm"), name, *timing, step, f"{scores[name]:.3f}")


def _by_products(X: Any, parameters: list[Any], iterations: int) -> float:
    """The mean log-likelihood after so many iterations. Weights are k x 1."""
    (n, d), (weights, means, variances) = X.shape, parameters
    step = _PAIRS // len(means)
    for left in range(iterations, -1, -1):
        linear, quadratic = means / variances, variances**-1 * -0.5
        spread = (means * linear + cupy.log(variances)).sum(axis=1, keepdims=True)
        constants, sums, total = cupy.log(weights) - spread * 0.5, [], 0.0
        for rows in (X[first : first + step] for first in range(0, n, step)):
            squares = rows * rows
            log_probs = linear @ rows.T + quadratic @ squares.T + constants
            highest = log_probs.max(axis=0)
            likelihoods = cupy.exp(log_probs - highest)
            totals = likelihoods.sum(axis=0)
            total += float((highest + cupy.log(totals)).sum())
            if left:
                responsibilities = likelihoods / totals
                sums.append(
                    (
                        responsibilities.sum(axis=1, keepdims=True),
                        responsibilities @ rows,
                        responsibilities @ squares,
                    )
                )
        if left:
            counts, firsts, seconds = (sum(rest, one) for one, *rest in zip(*sums, strict=True))
            weights, means = counts / n, firsts / counts
            variances = seconds / counts - means * means + 1e-6
    return total / n - d / 2 * math.log(2 * math.pi)
