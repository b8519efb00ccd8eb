"""`gpukm.choose_k`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray, Measure
from gpukm.fitting import Request
from gpukm.methods import cosine, scores
from gpukm.methods.problem import Problem
from gpukm.result import Clustering
from gpukm.workspace import Workspace, work_on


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
    options.setdefault("improve", True)
    request = Request(**options)
    if request.metric == "precomputed":
        raise ValueError("choose_k needs the rows themselves, not precomputed distances")
    return work_on(
        X,
        request.backend,
        request.memory_limit,
        lambda workspace: _choose(workspace, request, counts, criterion, size),
    )


def _choose(
    workspace: Workspace, request: Request, ks: list[int], criterion: str, size: int
) -> Choice:
    backend, settings = workspace.backend, request.settings(workspace, ks[-1])
    dataset = request.dataset(workspace, ks[-1])
    fits = {}
    for k in ks:
        before = dataset.n_passes
        model = request.solve(workspace, dataset, request.settings(workspace, k))
        fits[k] = replace(model, n_passes=model.n_passes - before)

    problem = Problem.of(dataset, replace(settings, tol=0), trial_rows=size)
    sample, measure = problem.survey.samples[-1], settings.measure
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
            k: scores.calinski_harabasz(
                problem.dataset, replace(problem.objective, k=k), centers[k]
            )
            for k in ks
        },
    }
    best = elbow = _elbow(inertia)
    if criterion in found:
        best = ks[int(np.nan_to_num(list(found[criterion].values()), nan=-np.inf).argmax())]
    indices = Problem.picks(dataset, settings, size, run=1).positions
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
