"""`gpukm.fit`, `gpukm.linkage` and `gpukm.load`."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpukm import checks
from gpukm.backends import select_backend
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import Backend, HostArray, center_dtype
from gpukm.data import sphere
from gpukm.data.budget import DataShape, copied_bytes, least_budget, row_bytes_of
from gpukm.data.coordinates import is_longitude_first, read_options_for
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights, square_distances
from gpukm.data.preprocessing.categorical import find_categories
from gpukm.data.preprocessing.fitting import check_wide_integers, learn
from gpukm.data.preprocessing.transform import Missing, Preprocessing, Scale
from gpukm.data.session import Session, open_session
from gpukm.methods import METHODS
from gpukm.methods.hierarchy.method import LinkageName
from gpukm.methods.method import Method
from gpukm.metrics import METRICS, OF_PAIRS, SPHERES
from gpukm.migrations import stored_zeros
from gpukm.models import file
from gpukm.models.call import spelled
from gpukm.models.hierarchy import Hierarchy
from gpukm.models.merge_tree import LINKAGES, OF_MEANS
from gpukm.models.model import Model
from gpukm.options import (
    DEFAULT_METHOD,
    PRIVATE,
    checked_metric,
    configure,
    methods_that,
    with_options,
)
from gpukm.run import Run
from gpukm.run.checkpoint import VERSION as CHECKPOINT_VERSION
from gpukm.run.state import Iteration
from gpukm.sources.frames import is_series_of_lists

_SURELY_FITS = 1 << 26  # bytes; for less, the machine is not asked what it has


@with_options
def fit(
    X: Any,
    k: int | None = None,
    *,
    method: str = DEFAULT_METHOD,
    metric: str | None = None,
    columns: str | Iterable[str | int] | None = None,
    exclude: str | Iterable[str | int] | None = None,
    categorical: str | Iterable[str | int] | None = None,
    categorical_weight: float = 1.0,
    scale: Scale | None = None,
    missing: Missing = "error",
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
    callback: Callable[[Iteration], object] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Model:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.
    """
    configured = configure(method, metric, {"k": k, **options})
    run = Run(random_state, progress, callback)
    reading = read_options_for(metric).of_arguments(
        columns=columns, exclude=exclude, categorical=categorical
    )
    preprocessing = Preprocessing(scale, missing, categorical_weight=categorical_weight)
    for attempt in ATTEMPTS:
        with attempt, open_session(X, backend, memory_limit, reading) as session:
            algorithm, learned, weights = preprocess(
                configured, preprocessing, session, sample_weight, run
            )
            algorithm = algorithm.checked_against(session.source)
            if checkpoint is not None:
                settings = algorithm.settings() | learned.settings()
                if session.source.stored is not None:
                    session.keeps_zeros = stored_zeros.are_kept_by(
                        Path(checkpoint), CHECKPOINT_VERSION
                    )
                    settings |= {} if session.keeps_zeros else stored_zeros.DROPPED
                algorithm = replace(algorithm, **run.open_checkpoint(checkpoint, settings))
            with run.fitting(getattr(algorithm, "max_iter", None)):
                model = algorithm.fit(data_for(algorithm, session, weights, run), run)
            model = model._of_given_rows(learned, session)
            if PRIVATE not in options:
                given = {"k": k, "method": method, "metric": metric, "scale": scale, **options}
                vars(model)["_call"] = spelled(given, reading, learned, sample_weight, run.seed)
            return model
    raise AssertionError("the last attempt suppresses nothing")


def linkage(
    X: Any,
    method: LinkageName = "ward",
    metric: str | Callable[[HostArray, HostArray], float] = "euclidean",
    optimal_ordering: bool = False,
    *,
    scale: Scale | None = None,
    missing: Missing = "error",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Any:
    """SciPy's linkage matrix of the rows of `X`, for its `dendrogram` and `fcluster`.

    Row i of the (n - 1) x 4 float64 result has two clusters, the height at which they merge into
    cluster n + i, and its size. It is on a GPU if X is. The other arguments are those of `fit`.

    Args:
        X: Rows, as `fit` takes them; or a 1-D array of condensed distances, as `pdist` gives.
        method: "ward", "single", "average", "complete", "weighted", "centroid" or "median".
        metric: "euclidean", "cosine", "manhattan" or "cityblock", "chebyshev", "correlation",
            "haversine", "haversine-km" or "precomputed". Any other name or function that `pdist`
            takes is computed by SciPy, for all pairs at once, and its last bits are then SciPy's.
        optimal_ordering: Flip the branches so that neighbouring leaves are near, as SciPy does.
    """
    checks.one_of("method", method, LINKAGES)
    is_flat = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Real)
    if is_flat or (len(getattr(X, "shape", ())) == 1 and not is_series_of_lists(X)):
        X, metric = square_distances(X), "precomputed"
    own = "manhattan" if metric == "cityblock" else metric
    private: dict[str, Any] = {"keeps_rows": False}
    if not isinstance(own, str) or own not in METRICS:
        if method in OF_MEANS:
            raise ValueError(f"{method} linkage takes only Euclidean distances, not {metric!r}")
        own, private = "euclidean", private | {"pdist_metric": metric}
    options = {"linkage": method, "optimal_ordering": optimal_ordering, PRIVATE: private}
    model = fit(
        X,
        1,
        method="agglomerative",
        metric=own,
        scale=scale,
        missing=missing,
        backend=backend,
        memory_limit=memory_limit,
        progress=progress,
        **cast(dict[str, Any], options),
    )
    return cast(Hierarchy, model).linkage_matrix


def preprocess(
    method: Method, options: Preprocessing, session: Session, sample_weight: Any, run: Run
) -> tuple[Method, Preprocessing, Any]:
    """Makes the session give its rows scaled and without missing values, if the options say so.

    Returns the method and the weights for those rows, and what was learned from the given ones.
    """
    if session.source.coded:
        if method.metric in (*SPHERES, *OF_PAIRS):
            raise ValueError(f"metric {method.metric!r} takes no categorical columns")
        options = find_categories(session, options)
    elif options.categorical_weight != 1:
        raise ValueError("categorical_weight is for categorical columns, and none is named")
    if not method.fits_unit_vectors:
        return _preprocess_columns(method, options, session, sample_weight, run)
    if options.imputes:
        raise ValueError(
            f"a column's {options.missing} would put a row at a place where it is not, and move "
            "the centres: leave such rows out with --missing drop (in Python, missing='drop')"
        )
    method, learned, weights = _preprocess_columns(method, options, session, sample_weight, run)
    session.read_as_unit_vectors(metric := method.metric)
    run.to_original_units = lambda vectors: learned.unscaled(sphere.places_of(vectors, metric))
    run.shift_unit = SPHERES[metric].squared_radius
    return method, learned, weights


def _preprocess_columns(
    method: Method, options: Preprocessing, session: Session, sample_weight: Any, run: Run
) -> tuple[Method, Preprocessing, Any]:
    check_wide_integers(session)
    if method.metric in SPHERES:
        options = replace(options, longitude_first=is_longitude_first(session.source.columns))
    if options.is_default:
        return method, options, sample_weight
    if pairs := OF_PAIRS.get(method.metric):
        raise ValueError(
            f"scale and missing are for a table's columns, and not for {pairs}: "
            "apply them before you compute those"
        )
    if method.metric in SPHERES and options.scale is not None:
        raise ValueError(
            f"metric {method.metric!r} takes latitude and longitude as they are: omit scale"
        )
    weights = checked_weights(sample_weight, session.source.shape[0])
    with run.fitting(None):
        learned = learn(session, options, method.metric, weights, run.show_pass)
    if (dropped := session.dropped) is not None and weights is not None:
        weights = dropped.kept(weights)
    if learned.rescales:
        run.to_original_units = partial(_unscaled, learned)
    return method.preprocessed(learned, dropped), learned, weights


def _unscaled(preprocessing: Preprocessing, centers: HostArray) -> HostArray:
    """A sketch's centres have columns of their own, which have no units."""
    assert preprocessing.offsets is not None
    is_sketch = centers.shape[1] != len(preprocessing.offsets)
    return centers.copy() if is_sketch else preprocessing.unscaled(centers)


def data_for(method: Method, session: Session, sample_weight: Any, run: Run) -> Dataset:
    """The session's rows, loaded or streamed as the method's memory needs allow."""
    source, budget = session.source, session.backend.budget
    if source.stored is not None and not method.takes_sparse:
        able = methods_that(lambda other: other.takes_sparse)
        raise ValueError(
            f"method {method.name!r} cannot take sparse X; use {able}, or pass X.toarray()"
        )
    if session.on_cluster and not method.runs_on_cluster:
        able = methods_that(lambda other: other.runs_on_cluster)
        raise ValueError(
            f"method {method.name!r} cannot run on a Dask cluster; use {able}, "
            "or pass X.compute() if it fits one machine"
        )
    weights, dtype = checked_weights(sample_weight, source.shape[0]), center_dtype(source.dtype)
    shape = DataShape(*source.shape, dtype, row_bytes_of(source, dtype), weights is not None)
    needs = method.memory(shape._replace(checkpointed=run.has_checkpoint))
    session.keeps_zeros |= method.metric == "precomputed"
    if needs.fixed_bytes > _SURELY_FITS:
        _check_room(needs.fixed_bytes, needs.k, shape, session.backend)
    least = least_budget(needs.fixed_bytes)
    if not method.streams:
        needs = needs._replace(resident_for=method.name)
    elif least > budget and not copied_bytes(source, session.backend):  # that has its own warning
        warnings.warn(
            f"the centres and the samples cannot be streamed, so this fit may pass the memory "
            f"limit of {budget:,} bytes; a limit of {least:,} has room for them",
            RuntimeWarning,
            stacklevel=3,
        )
    data = Dataset.load(session, needs, weights, on_progress=run.show_pass)
    run.check_rows(data, normalized=method.metric == "cosine")
    return data


def _check_room(fixed_bytes: int, k: int, shape: DataShape, backend: Backend) -> None:
    """Refuses what no memory limit could make fit, before any of it is allocated."""
    room = select_backend(backend.name, None, None).budget
    if fixed_bytes > 2 * room:  # the estimate is generous, and a default budget is not all there is
        raise MemoryError(
            f"k = {k:,} centres of {shape.d:,} columns, with their sums and samples, need about "
            f"{fixed_bytes:,} bytes, and {backend.name} has {room:,} to spare. They cannot be "
            "streamed: use a smaller k or fewer columns, or a machine with more memory"
        )


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote, with NumPy arrays. No code in the file is run."""
    with file.read(Path(path)) as (header, arrays):
        name, kind = header["method"], header["kind"]
        if name not in METHODS or METHODS[name].model._kind != kind:
            raise ValueError(f"this gpukm has no method {name!r} with models of kind {kind!r}")
        checked_metric(name, header["metric"])
        model = METHODS[name].model._from_file(header, arrays)
        model._check_stored()
        return model
