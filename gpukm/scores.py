"""`gpukm.silhouette_score` and the other scores of any labels."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpukm import checks
from gpukm.api import preprocess
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import Block, HostArray
from gpukm.data.budget import MemoryNeeds, least_budget
from gpukm.data.dataset import Dataset
from gpukm.data.labels import NOISE, label_numbers
from gpukm.data.parts import Parts
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.sample import SampleIndices
from gpukm.data.session import Session, open_session
from gpukm.io.options import ReadOptions
from gpukm.methods.method import Method
from gpukm.metrics import ANGULAR, SPHERES
from gpukm.neighbors.spanning_tree import numbered_by_first_row
from gpukm.run import Run
from gpukm.scoring import silhouette, spreads
from gpukm.scoring.compared import PAIR_METRICS, unit_vectors
from gpukm.scoring.labelling import Clusterings, LabelRows, given_labels
from gpukm.scoring.pair_totals import PairTotals

T = TypeVar("T")

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}  # scikit-learn's
_LINEAR = *ANGULAR, "sqeuclidean"
_METRICS = *PAIR_METRICS, *_LINEAR, "precomputed", *_ALIASES
# A wide row's distances keep 36 bits. With more, a product would leave too many in doubt.
_MOST_UNROUNDED_COLUMNS, _DROPPED_BITS = 16, 53 - 36
_ROW_BYTES = 48  # on the host: the labels, the weights and the results


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    ignore_noise: bool = False,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> float:
    """The mean of `silhouette_samples`, from -1 to 1. Higher is better.

    Args:
        sample_size: Score only so many rows, and only against each other, as scikit-learn does.
        random_state: Fixes that sample. It is the one that scikit-learn draws.
    """
    size = None if sample_size is None else checks.whole_number("sample_size", sample_size)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        if random_state is not None:
            checks.whole_number("random_state", random_state, least=0)
        random_state = np.random.RandomState(random_state)
    draw = None if size is None else partial(_drawn, random_state, size)
    options = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    call = _Call(metric, ignore_noise, categorical, options, backend, memory_limit, progress, draw)
    return call.run(_mean_silhouette, X, labels)


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    ignore_noise: bool = False,
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Any:
    """Each row's silhouette, (b − a) / max(a, b), as float64. It is on a GPU if X is.

    Here a is the row's mean distance to the rest of its cluster, and b that to the nearest other
    cluster. A row that is alone in its cluster scores 0, and one that is left out NaN. The other
    arguments are those of `fit`.

    Args:
        X: Rows, as `fit` takes them.
        labels: A hashable value for each row, such as a number or a string.
        metric: "euclidean", "manhattan", "chebyshev", "haversine", "haversine-km" or "precomputed";
            or "cosine", "correlation" or "sqeuclidean", which take time linear in the rows.
        ignore_noise: Leave out the rows labelled -1. Otherwise they are one more cluster.
    """
    options = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    call = _Call(metric, ignore_noise, categorical, options, backend, memory_limit, progress)
    return call.run(_silhouettes_for_user, X, labels)


def davies_bouldin_score(
    X: Any,
    labels: Any,
    *,
    ignore_noise: bool = False,
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> float:
    """How much each cluster overlaps the one most like it, on average. Lower is better.

    The arguments are those of `silhouette_samples`, and distances are Euclidean.
    """
    options = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    call = _Call("euclidean", ignore_noise, categorical, options, backend, memory_limit, progress)
    return call.run(_davies_bouldin, X, labels)


def calinski_harabasz_score(
    X: Any,
    labels: Any,
    *,
    ignore_noise: bool = False,
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> float:
    """The variance between the clusters over that within them. Higher is better.

    The arguments are those of `silhouette_samples`. As in scikit-learn, the score is 1 if every
    cluster's rows are equal.
    """
    options = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    call = _Call("euclidean", ignore_noise, categorical, options, backend, memory_limit, progress)
    return call.run(_calinski_harabasz, X, labels)


class _Labelled(NamedTuple):
    """The session's rows, and their clusters from 0 to k − 1; or -1 for a row that is left out."""

    session: Session
    labels: HostArray
    k: int
    metric: str
    run: Run

    @property
    def label(self) -> LabelRows:
        """A row that is left out has no weight, so any cluster will do for it."""
        return partial(given_labels, np.maximum(self.labels, 0))

    def load(self, needs: MemoryNeeds, shows_passes: bool = True) -> Dataset:
        kept = self.labels != NOISE
        needs = needs._replace(fixed_bytes=needs.fixed_bytes + _ROW_BYTES * len(kept))
        weights = None if kept.all() else kept.astype(np.float64)
        on_progress = self.run.show_pass if shows_passes else None
        return Dataset.load(self.session, needs, weights, on_progress=on_progress)

    def load_for_means(self) -> Dataset:
        size = spreads.checked_bytes(
            self.k, self.session.source.shape[1], self.session.backend.budget
        )
        return self.load(MemoryNeeds(size))


@dataclass(frozen=True)
class _Call:
    """The options that the scores share."""

    metric: str
    ignore_noise: bool
    categorical: Any
    options: Preprocessing
    backend: str
    memory_limit: int | str | None
    progress: bool | None
    draw: Callable[[HostArray], HostArray] | None = None  # leaves out the rows beyond a sample

    def run(self, score: Callable[[_Labelled], T], X: Any, labels: Any) -> T:
        checks.one_of("metric", self.metric, _METRICS)
        metric = _ALIASES.get(self.metric, self.metric)
        ignore_noise = checks.flag("ignore_noise", self.ignore_noise)
        run, reading = Run(0, self.progress), ReadOptions.of_arguments(categorical=self.categorical)
        for attempt in ATTEMPTS:
            with attempt, open_session(X, self.backend, self.memory_limit, reading) as session:
                numbers = label_numbers(labels, session.source.shape[0], ignore_noise)
                preprocess(Method(metric=metric), self.options, session, None, run)
                numbers = numbers if session.dropped is None else session.dropped.kept(numbers)
                numbers, k = _clusters(self.draw(numbers) if self.draw else numbers)
                with run.fitting(None):
                    return score(_Labelled(session, numbers, k, metric, run))
        raise AssertionError("the last attempt suppresses nothing")


def _drawn(
    random: np.random.Generator | np.random.RandomState, size: int, numbers: HostArray
) -> HostArray:
    kept = np.flatnonzero(numbers != NOISE)
    numbers[kept[random.permutation(len(kept))[size:]]] = NOISE
    return numbers


def _clusters(numbers: HostArray) -> tuple[HostArray, int]:
    """Numbered by their first rows, so that the labels' names change no bit; and their count."""
    labels, scored = numbered_by_first_row(numbers)[0], np.count_nonzero(numbers != NOISE)
    if not 1 < (k := int(labels.max()) + 1) < scored:
        raise ValueError(
            f"Number of labels is {k}. Valid values are 2 to n_samples - 1 (inclusive), and "
            f"{scored:,} of the {len(labels):,} rows are scored"
        )
    return labels, k


def _mean_silhouette(rows: _Labelled) -> float:
    widths = _silhouettes(rows)[rows.labels != NOISE]
    return math.fsum(widths) / len(widths)


def _silhouettes_for_user(rows: _Labelled) -> Any:
    widths, session = _silhouettes(rows), rows.session
    widths[rows.labels == NOISE] = np.nan
    return session.output(widths if session.dropped is None else session.dropped.marked(widths))


def _silhouettes(rows: _Labelled) -> HostArray:
    """The values of the rows that are left out mean nothing."""
    if rows.metric not in (*_LINEAR, "precomputed"):
        return _from_pairs(rows)
    parts = _from_spreads(rows) if rows.metric in _LINEAR else _from_distances(rows)
    widths = parts.per_row(lambda own: own, silhouette.WIDTHS)
    return np.array(rows.session.backend.to_host(widths))


def _from_pairs(rows: _Labelled) -> HostArray:
    budget = rows.session.backend.budget
    data = rows.load(MemoryNeeds(min(budget // 4, 1 << 29)), shows_passes=False)
    data = _in_one_process(data)
    if rows.metric in SPHERES:
        data = unit_vectors(data, rows.metric)
    data.stats()
    dropped_bits = _DROPPED_BITS * (data.shape[1] > _MOST_UNROUNDED_COLUMNS)
    totals = PairTotals(Clusterings({rows.k: rows.label}), PAIR_METRICS[rows.metric], dropped_bits)
    kept, widths = np.flatnonzero(rows.labels != NOISE), np.zeros(len(rows.labels))
    on_progress = partial(rows.run.show_stage, "distances")
    widths[kept] = silhouette.from_pairs(data, totals, kept, on_progress)[:, 0]
    return widths


def _in_one_process(data: Dataset) -> Dataset:
    """A cluster's workers would add their totals in any order, so its rows are fetched."""
    if data.local is not None:
        return data
    backend, n = data.backend, data.shape[0]
    if (least := least_budget(n * (2 * data.row_bytes + _ROW_BYTES))) > backend.budget:
        raise MemoryError(
            f"this silhouette needs all the rows in one process: that takes {least:,} bytes, and "
            f"the memory limit is {backend.budget:,}. Raise memory_limit, or use choose_k, whose "
            "silhouette runs on the workers"
        )
    weights = None if data.weights is None else backend.to_device(data.weights)
    block = Block(data.gather(SampleIndices(np.arange(n), None)).rows, weights)
    return replace(Dataset.of(backend, block), row_bytes=data.row_bytes, weights=data.weights)


def _from_spreads(rows: _Labelled) -> Parts[HostArray]:
    data, are_units = rows.load_for_means(), rows.metric in ANGULAR
    data = unit_vectors(data, rows.metric) if are_units else data
    found = spreads.cluster_spreads(data, data.stats(), rows.k, rows.label)
    found = silhouette.with_zero_rows(found) if are_units else found
    return silhouette.all_from_spreads(data, rows.label, found, are_units)


def _from_distances(rows: _Labelled) -> Parts[HostArray]:
    (n, d), stored = rows.session.source.shape, rows.session.source.stored
    if n != d:
        raise ValueError(f"precomputed distances must be square, but X has shape {(n, d)}")
    if stored is not None and 2 * stored <= n * (n - 1):
        raise ValueError(
            f"the silhouette needs the distances of all pairs, but X stores only {stored:,} of "
            f"{n * n:,}, as a neighbour graph or a triangle does: pass them all, or the rows"
        )
    return silhouette.from_distances(rows.load(MemoryNeeds(rereads=False)), rows.labels, rows.k)


def _davies_bouldin(rows: _Labelled) -> float:
    data = rows.load_for_means()
    return spreads.davies_bouldin(data, data.stats(), rows.k, rows.label)


def _calinski_harabasz(rows: _Labelled) -> float:
    data = rows.load_for_means()
    found = spreads.cluster_spreads(data, data.stats(), rows.k, rows.label)
    if not found.inertia:
        return 1.0
    n = int(np.count_nonzero(rows.labels != NOISE))
    return spreads.calinski_harabasz(found.weights, found.means, found.inertia, n)
