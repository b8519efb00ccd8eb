"""`gpukm.choose_k`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np

from gpukm import checks
from gpukm.api import data_for, preprocess
from gpukm.backends import host
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Rows, center_dtype
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.parts import LABELS
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import SampleIndices
from gpukm.data.session import Session, open_session
from gpukm.methods import METHODS
from gpukm.methods.balanced.method import Balanced
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, draw_sample
from gpukm.methods.centroid.scores import calinski_harabasz
from gpukm.methods.centroid.silhouette import LabelRows, silhouettes
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.mixture.scores import mixture_scores
from gpukm.options import DEFAULT_METHOD, configure
from gpukm.run import Run

CRITERIA = "silhouette", "calinski_harabasz", "elbow", "bic", "aic"
MIXTURE_CRITERIA = "bic", "aic"
_FORMATS = {"inertia": ".6g", "silhouette": ".4f", "calinski_harabasz": ".6g"}
_FORMATS |= dict.fromkeys(MIXTURE_CRITERIA, ".8g")
_MOST_REPEATS = 100_000  # in ks; more mean an iterator that never ends
_FIT_BYTES = 2000  # of a result's own objects
# How many times as steeply the inertia falls before a bend as after it: between neighbouring ks,
# and over any stretch. The curves of shapeless data wobble by less; overlapping blobs give more.
_LOCAL_BEND, _LASTING_BEND = 1.75, 1.35

_WithK = CentroidMethod | GaussianMixture


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """What `choose_k` found. The mappings go from k, in ascending order.

    Attributes:
        best_k: The k that the criterion prefers.
        elbow: The k at which the inertia curve bends most, or None if it has no clear bend.
        inertia: Each fit's cost; for a mixture, the squared distances to the means, by shares.
        silhouette: The sample's mean, against the whole clusters: -1 to 1, or NaN for one cluster.
        calinski_harabasz: The spread between clusters over that within; NaN for one cluster.
        bic: The Bayesian information criterion of each mixture, or else None; less is better.
        aic: The same for Akaike's.
        fits: Each `Clustering` or `Mixture`.
        sample_indices: The rows of the silhouette's sample.
    """

    __module__ = "gpukm"  # pickles name the public path

    best_k: int
    elbow: int | None
    inertia: dict[int, float]
    silhouette: dict[int, float]
    calinski_harabasz: dict[int, float]
    bic: dict[int, float] | None = None
    aic: dict[int, float] | None = None
    fits: dict[int, Any] = field(repr=False)
    sample_indices: HostArray = field(repr=False)

    def __repr__(self) -> str:
        table = [self._headings(), *self._lines()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (
            "  ".join([*map(str.rjust, line[:-1], widths), line[-1]]).rstrip() for line in table
        )
        return "\n".join([self._title(), *lines])

    def _repr_html_(self) -> str:
        """For a notebook."""
        head = "".join(f"<th>{heading}</th>" for heading in self._headings())
        body = ""
        for k, line in zip(self.inertia, self._lines(), strict=True):
            style = ' style="font-weight: bold"' if k == self.best_k else ""
            body += f"<tr{style}>" + "".join(f"<td>{cell}</td>" for cell in line) + "</tr>"
        return (
            f"<table><caption>{self._title()}</caption>"
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )

    def _title(self) -> str:
        return f"Choice(best_k={self.best_k}, elbow={self.elbow})"

    def _scores(self) -> dict[str, dict[int, float]]:
        """Those that the fits have, by name."""
        return {name: getattr(self, name) for name in _FORMATS if getattr(self, name)}

    def _headings(self) -> tuple[str, ...]:
        return "k", *self._scores(), ""

    def _lines(self) -> list[tuple[str, ...]]:
        """The table's cells for each k."""
        marks = {"best": self.best_k, "elbow": self.elbow}
        return [
            (
                str(k),
                *(format(curve[k], _FORMATS[name]) for name, curve in self._scores().items()),
                ", ".join(mark for mark, marked in marks.items() if marked == k),
            )
            for k in self.inertia
        ]


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    criterion: Literal["silhouette", "calinski_harabasz", "elbow", "bic", "aic"] | None = None,
    silhouette_size: int = 5000,
    **options: Any,
) -> Choice:
    """Fit each k in `ks`, on data that is read or uploaded once, and score the fits.

    Args:
        X: As for `fit`.
        ks: The numbers of clusters to try.
        criterion: What decides `best_k`: by default the silhouette, or for method "mixture" the
            BIC. "bic" and "aic" make that the default method. If there is no elbow, the
            silhouette decides in its place.
        silhouette_size: How many rows the silhouette is taken from.
        options: Any other argument of `fit` but `checkpoint`. `improve` is True by default, as
            a local optimum at one k would mislead the comparison.
    """
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers, such as range(2, 21), not {ks!r}")
    if criterion is not None:
        checks.one_of("criterion", criterion, CRITERIA)
    size = checks.whole_number("silhouette_size", silhouette_size, least=2)
    usual = GaussianMixture.name if criterion in MIXTURE_CRITERIA else DEFAULT_METHOD
    name, metric = options.pop("method", usual), options.pop("metric", None)
    backend, memory_limit = options.pop("backend", "auto"), options.pop("memory_limit", None)
    weights = options.pop("sample_weight", None)
    preprocessing = Preprocessing(options.pop("scale", None), options.pop("missing", "error"))
    run = Run(*(options.pop(each, None) for each in ("random_state", "progress", "callback")))
    checks.one_of("method", name, [n for n in METHODS if issubclass(METHODS[n], _WithK)])
    is_mixture = name == GaussianMixture.name
    if criterion in MIXTURE_CRITERIA and not is_mixture:
        raise ValueError(f"criterion {criterion!r} is for method 'mixture', not for {name!r}")
    if criterion is None:
        criterion = "bic" if is_mixture else "silhouette"
    if "k" in options:
        raise TypeError("choose_k takes ks, and not k")
    method = configure(name, metric, {**options, "k": 1})
    assert isinstance(method, _WithK)
    if "improve" not in options and (isinstance(method, CentroidMethod) or method.is_seeded):
        method = replace(method, improve=True)
    if method.metric == "precomputed":
        raise ValueError("choose_k needs the rows themselves, not precomputed distances")
    for attempt in ATTEMPTS:
        with attempt, open_session(X, backend, memory_limit) as session:
            counts = _checked_counts(ks, session)
            first, learned, kept = preprocess(
                replace(method, k=counts[0]), preprocessing, session, weights, run
            )
            assert isinstance(first, _WithK)
            methods = {k: replace(first, k=k).checked_against(session.source) for k in counts}
            largest = methods[counts[-1]]
            found = _choose(
                methods, data_for(largest, session, kept, run), run, criterion, size, learned
            )
            fits = {k: model._of_given_rows(learned, session) for k, model in found.fits.items()}
            rows, dropped = found.sample_indices, session.dropped
            return replace(
                found,
                fits=fits,
                sample_indices=rows if dropped is None else dropped.among_all(rows),
            )
    raise AssertionError("the last attempt suppresses nothing")


def _checked_counts(ks: Iterable[int], session: Session) -> list[int]:
    """The different ks, in ascending order. An absurd `ks` is refused before it is all read."""
    source, counts = session.source, set[int]()
    (n, d), room = source.shape, host.free_memory()
    label_bytes = 0 if session.on_cluster else n * LABELS.itemsize
    kept = 0  # bytes of the fits
    ends = ks[-1:] if isinstance(ks, range) else ()  # a range's worst may be its last
    for seen, value in enumerate(chain(ends, ks)):
        k = checks.whole_number("each of ks", value)
        if k > n:
            raise ValueError(
                f"k = {k} is more than the {n} rows of {source.name}: give ks that are far "
                "fewer than the rows, such as range(2, 21)"
            )
        if k not in counts:
            kept += _FIT_BYTES + label_bytes + k * d * center_dtype(source.dtype).itemsize
            counts.add(k)
        if kept > room:
            raise MemoryError(
                f"choose_k keeps the labels and centres of every fit, and {len(counts):,} of these "
                f"ks already take more than the free {room:,} bytes: try a few that are widely "
                "spaced, such as 10, 100 and 1000, and then those near the best"
            )
        if seen - len(counts) > _MOST_REPEATS:
            raise ValueError(f"ks repeats itself over {_MOST_REPEATS:,} times: give each k once")
    if not counts:
        raise ValueError("ks is empty")
    return sorted(counts)


def _choose(
    methods: dict[int, _WithK],
    data: Dataset,
    run: Run,
    criterion: str,
    size: int,
    learned: Preprocessing,
) -> Choice:
    ks = list(methods)
    fits: dict[int, Any] = {}
    for k, method in methods.items():
        before = data.n_passes
        with run.fitting(method.max_iter):
            model = method.fit(data, run)
        fits[k] = replace(model, n_passes=model.n_passes - before)

    largest = methods[ks[-1]]
    indices = draw_sample(data, run, size, 1)
    if isinstance(largest, GaussianMixture):
        found = mixture_scores(fits, largest, data, indices, learned, run.rng("members"))
    else:
        found = _centroid_scores(fits, largest, data, indices, run)
    best = elbow = _elbow(found["inertia"])
    if criterion in MIXTURE_CRITERIA:
        best = min(ks, key=found[criterion].__getitem__)
    elif criterion != "elbow" or best is None:
        # Silhouettes tie where a cluster is too rare for the sample. The other score sees it.
        names = "silhouette" if criterion == "elbow" else criterion, "calinski_harabasz"
        ranks = [list(found[name].values()) for name in names]
        by_k = dict(zip(ks, np.nan_to_num(ranks, nan=-np.inf).T.tolist(), strict=True))
        best = max(ks, key=by_k.__getitem__)
    return Choice(best_k=best, elbow=elbow, fits=fits, sample_indices=indices.positions, **found)


def _centroid_scores(
    fits: dict[int, Any], largest: CentroidMethod, data: Dataset, indices: SampleIndices, run: Run
) -> dict[str, dict[int, float]]:
    problem = Problem.of(replace(largest, tol=0), data, run, seeded_here=False)
    backend, objective, measure = data.backend, problem.objective, problem.objective.measure
    labellers: dict[int, LabelRows] = {}
    spreads = {}
    for k, model in fits.items():
        centers, labels = backend.to_host(model.centers), None
        if measure == Measure.COSINE:
            centers = cosine.unit_centers(backend, centers)
        labellers[k] = partial(_nearest_centers, centers, measure)
        if isinstance(largest, Balanced):  # its labels are not the nearest centres
            labels = _kept_labels(model.labels, data)
            labellers[k] = partial(_given_labels, labels)
        spreads[k] = calinski_harabasz(problem.data, replace(objective, k=k), centers, labels)
    extent, key = problem.stats.extent, run.rng("members")
    return {
        "inertia": {k: model.inertia for k, model in fits.items()},
        "silhouette": silhouettes(problem.data, indices, labellers, measure, extent, key),
        "calinski_harabasz": spreads,
    }


def _kept_labels(labels: Any, data: Dataset) -> HostArray:
    assert data.session is not None
    labels, dropped = on_host(labels, "labels"), data.session.dropped
    return labels if dropped is None else dropped.kept(labels)


def _nearest_centers(
    centers: HostArray, measure: Measure, backend: Backend, rows: Rows, positions: HostArray
) -> Array:
    return backend.nearest(rows, backend.to_device(centers), measure)


def _given_labels(labels: HostArray, backend: Backend, rows: Rows, positions: HostArray) -> Array:
    return labels[positions]


def _elbow(inertia: dict[int, float]) -> int | None:
    """The sharpest bend on logarithmic axes, on which shapeless data gives a line."""
    ks, costs = list(inertia), np.array(list(inertia.values()))
    if not costs.all():
        return ks[int(costs.argmin())]
    x, y, turns = np.log(ks), np.log(costs), {}
    for at in range(1, len(ks) - 1):
        before = (y[:at] - y[at]) / (x[at] - x[:at])
        after = (y[at] - y[at + 1 :]) / (x[at + 1 :] - x[at])
        if before[-1] > _LOCAL_BEND * after[0] and before.min() > _LASTING_BEND * abs(after.max()):
            turns[ks[at]] = before[-1] - after[0]
    return max(turns, key=turns.__getitem__, default=None)
