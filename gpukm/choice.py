"""`gpukm.choose_k`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gpukm import checks
from gpukm.api import data_for
from gpukm.backends.protocol import HostArray, Measure
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.session import open_session
from gpukm.methods import METHODS
from gpukm.methods.centroid import scores
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, draw_sample
from gpukm.models.clustering import Clustering
from gpukm.options import DEFAULT_METHOD, configure
from gpukm.run import Run


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """What `choose_k` found. The mappings go from k, in ascending order.

    Attributes:
        best_k: The k that the criterion prefers.
        elbow: The k at which the inertia curve bends most.
        inertia: Each fit's cost.
        silhouette: The mean silhouette of the sample, from -1 to 1; NaN for one cluster.
        calinski_harabasz: The spread between clusters over that within; NaN for one cluster.
        fits: Each `Clustering`.
        sample_indices: The rows of the silhouette's sample.
    """

    __module__ = "gpukm"  # pickles name the public path

    best_k: int
    elbow: int
    inertia: dict[int, float]
    silhouette: dict[int, float]
    calinski_harabasz: dict[int, float]
    fits: dict[int, Clustering] = field(repr=False)
    sample_indices: HostArray = field(repr=False)


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    criterion: Literal["silhouette", "calinski_harabasz", "elbow"] = "silhouette",
    silhouette_size: int = 5000,
    **options: Any,
) -> Choice:
    """Fit each k in `ks`, on data that is read or uploaded once, and score the fits.

    Args:
        X: As for `fit`.
        ks: The numbers of clusters to try.
        criterion: What decides `best_k`.
        silhouette_size: How many rows the silhouette is taken from.
        options: Any other argument of `fit` but `checkpoint`. `improve` is True by default, as
            a local optimum at one k would mislead the comparison.
    """
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers, such as range(2, 21), not {ks!r}")
    counts = sorted({checks.whole_number("each of ks", k) for k in ks})
    if not counts:
        raise ValueError("ks is empty")
    checks.one_of("criterion", criterion, ("silhouette", "calinski_harabasz", "elbow"))
    size = checks.whole_number("silhouette_size", silhouette_size, least=2)
    name, metric = options.pop("method", DEFAULT_METHOD), options.pop("metric", None)
    backend, memory_limit = options.pop("backend", "auto"), options.pop("memory_limit", None)
    weights = options.pop("sample_weight", None)
    run = Run(*(options.pop(each, None) for each in ("random_state", "progress", "callback")))
    checks.one_of("method", name, [n for n in METHODS if issubclass(METHODS[n], CentroidMethod)])
    if "k" in options:
        raise TypeError("choose_k takes ks, and not k")
    method = configure(name, metric, {"improve": True, **options, "k": counts[-1]})
    assert isinstance(method, CentroidMethod)
    if method.metric == "precomputed":
        raise ValueError("choose_k needs the rows themselves, not precomputed distances")
    with open_session(X, backend, memory_limit) as session:
        largest = method.checked_against(session.source)
        methods = {k: replace(method, k=k).checked_against(session.source) for k in counts}
        return _choose(methods, data_for(largest, session, weights, run), run, criterion, size)


def _choose(
    methods: dict[int, CentroidMethod], data: Dataset, run: Run, criterion: str, size: int
) -> Choice:
    backend, ks, fits = data.backend, list(methods), {}
    for k, method in methods.items():
        before = data.n_passes
        with run.fitting(method.max_iter):
            model = method.fit(data, run)
        assert isinstance(model, Clustering)
        fits[k] = replace(model, n_passes=model.n_passes - before)

    largest = replace(methods[ks[-1]], tol=0)
    problem = Problem.of(largest, data, run, second_sample=size, seeded_here=False)
    sample, measure = problem.stats.samples[-1], problem.objective.measure
    centers = {k: backend.to_host(model.centers) for k, model in fits.items()}
    if measure == Measure.COSINE:
        centers = {k: cosine.unit_centers(backend, each) for k, each in centers.items()}
    labelings = [
        backend.to_host(backend.nearest(sample.rows, backend.to_device(centers[k]), measure))
        for k in ks
    ]
    inertia = {k: model.inertia for k, model in fits.items()}
    found = {
        "silhouette": dict(
            zip(ks, scores.silhouettes(backend, sample, measure, labelings), strict=True)
        ),
        "calinski_harabasz": {
            k: scores.calinski_harabasz(problem.data, replace(problem.objective, k=k), centers[k])
            for k in ks
        },
    }
    best = elbow = _elbow(inertia)
    if criterion in found:
        best = ks[int(np.nan_to_num(list(found[criterion].values()), nan=-np.inf).argmax())]
    indices = draw_sample(data, run, size, 1).positions  # as `second_sample` drew them
    return Choice(
        best_k=best, elbow=elbow, inertia=inertia, fits=fits, sample_indices=indices, **found
    )


def _elbow(inertia: dict[int, float]) -> int:
    """Where the curve turns most on logarithmic axes, on which shapeless data gives a line."""
    ks, costs = list(inertia), np.array(list(inertia.values()))
    if len(ks) < 3 or not costs.all():
        return ks[int(costs.argmin()) if not costs.all() else 0]
    slopes = np.diff(np.log(costs)) / np.diff(np.log(ks))
    return ks[1 + int(np.diff(slopes).argmax())]
