"""`gpukm.choose_k`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from gpukm import checks
from gpukm.api import data_for, preprocess
from gpukm.backends import host
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import center_dtype
from gpukm.choice.criteria import CRITERIA, MIXTURE_CRITERIA, best_k, elbow
from gpukm.choice.curves import curves_of
from gpukm.choice.fits import FittedForEachK, WithK, fits_of
from gpukm.choice.result import Choice
from gpukm.data.coordinates import read_options_for
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LABELS
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session, open_session
from gpukm.methods import METHODS
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import draw_sample
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.multilevel.method import Multilevel
from gpukm.metrics import OF_PAIRS
from gpukm.options import DEFAULT_METHOD, configure
from gpukm.run import Run
from gpukm.scoring.spreads import checked_bytes

_MOST_REPEATS = 100_000  # in ks; more mean an iterator that never ends
_FIT_BYTES = 2000  # of a result's own objects


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    criterion: Literal["silhouette", "calinski_harabasz", "elbow", "bic", "aic"] | None = None,
    silhouette_size: int = 5000,
    **options: Any,
) -> Choice:
    """Fit each k in `ks`, on data that is read or uploaded once, and score the fits.

    A hierarchy is built only once, and cut at each k. So is the neighbour graph of "leiden" and
    "spectral", which is then clustered for each k.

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
    chosen = _taken(options, "columns", "exclude", "categorical")
    reading = read_options_for(metric).of_arguments(**chosen)
    preprocessing = Preprocessing(**_taken(options, "scale", "missing", "categorical_weight"))
    run = Run(*(options.pop(each, None) for each in ("random_state", "progress", "callback")))
    checks.one_of("method", name, [n for n in METHODS if issubclass(METHODS[n], WithK)])
    is_mixture = name == GaussianMixture.name
    if criterion in MIXTURE_CRITERIA and not is_mixture:
        raise ValueError(f"criterion {criterion!r} is for method 'mixture', not for {name!r}")
    if criterion is None:
        criterion = "bic" if is_mixture else "silhouette"
    if "k" in options:
        raise TypeError("choose_k takes ks, and not k")
    for other in {"distance_threshold", "resolution"} & options.keys():
        if options[other] is not None:
            raise ValueError(f"choose_k tries each of ks, so it takes no {other}")
    method = configure(name, metric, {**options, "k": 1})
    assert isinstance(method, WithK)
    is_seeded = isinstance(method, GaussianMixture) and method.is_seeded
    breathes = isinstance(method, CentroidMethod) and not isinstance(method, Multilevel)
    if "improve" not in options and (breathes or is_seeded):
        assert isinstance(method, FittedForEachK)
        method = replace(method, improve=True)
    if pairs := OF_PAIRS.get(method.metric):
        raise ValueError(f"choose_k needs the rows themselves, not {pairs}")
    for attempt in ATTEMPTS:
        with attempt, open_session(X, backend, memory_limit, reading) as session:
            counts = _checked_counts(ks, session)
            first, learned, kept = preprocess(
                replace(method, k=counts[0]), preprocessing, session, weights, run
            )
            assert isinstance(first, WithK)
            methods = {k: replace(first, k=k).checked_against(session.source) for k in counts}
            largest = methods[counts[-1]]
            if not largest.streams and not isinstance(largest, CentroidMethod):  # it has no means
                checked_bytes(counts[-1], session.source.shape[1], session.backend.budget)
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


def _taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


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
    methods: dict[int, WithK],
    data: Dataset,
    run: Run,
    criterion: str,
    size: int,
    learned: Preprocessing,
) -> Choice:
    fits, indices = fits_of(methods, data, run), draw_sample(data, run, size, 1)
    with run.fitting(None):
        curves = curves_of(fits, methods[max(methods)], data, indices, learned, run)
    return Choice(
        best_k=best_k(curves, criterion),
        elbow=elbow(curves["inertia"]),
        fits=fits,
        sample_indices=indices.positions,
        **curves,
    )
