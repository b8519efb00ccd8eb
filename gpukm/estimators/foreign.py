"""Arguments that the same classes have in cuML or the `hdbscan` package, and what replaces each."""

from collections.abc import Collection
from inspect import signature

_NEEDLESS = "omit it, as {}".format
_PROGRESS = "gpukm.fit(..., progress=True) shows a progress bar"

_OF_ANY = {  # all cuML's
    "output_type": _NEEDLESS(
        "results are CuPy arrays if X is on a GPU, and otherwise NumPy's or Dask's. cupy.asarray "
        "and cupy.asnumpy convert them"
    ),
    "handle": "choose the GPU by backend, as in backend='cuda:1'",
}
_BY_METHOD = {
    "lloyd": {
        "max_samples_per_batch": "bound the memory by memory_limit, as in memory_limit='2GB'",
        "oversampling_factor": _NEEDLESS("init='k-means||' chooses its own"),
    },
    "dbscan": {
        "max_mbytes_per_batch": _NEEDLESS(
            "no table of distances is kept. memory_limit bounds the whole fit, as in "
            "memory_limit='2GB'"
        ),
        "verbose": _PROGRESS,
        "calc_core_sample_indices": _NEEDLESS("core_sample_indices_ is always there"),
    },
    "hdbscan": {
        "prediction_data": _NEEDLESS("predict and predict_proba always work"),
        "gen_min_span_tree": _NEEDLESS("result_.spanning_tree is always there"),
        "approx_min_span_tree": _NEEDLESS("the tree is always exact"),
        "build_algo": _NEEDLESS("the tree is always exact"),
        "verbose": _PROGRESS,
        "core_dist_n_jobs": _NEEDLESS("every core is used"),
        "memory": "result_.select tries other options on the same tree, without a cache",
        "p": "give metric_params={'p': ...}",
        "cluster_selection_persistence": "drop clusters by cluster_persistence_ after the fit",
        "cluster_selection_epsilon_max": "for smaller clusters, give max_cluster_size",
    },
}
_MIN_SAMPLES = (
    "min_samples counts the row itself here, so for the clusters of cuML or the hdbscan package "
    "give one more than there, or min_cluster_size + 1 if you gave none"
)


def refuse_foreign(estimator: type, method: str | None, given: Collection[str]) -> None:
    """Raises a TypeError that has advice for each such argument, unless a subclass takes it."""
    advice = _OF_ANY | _BY_METHOD.get(method or "", {})
    if not (names := [name for name in given if name in advice]):
        return
    own = signature(estimator.__init__).parameters  # type: ignore[misc]
    if any(each.kind == each.VAR_KEYWORD for each in own.values()):
        return
    if lines := [
        f"{estimator.__name__} takes no {name}: {advice[name]}" for name in names if name not in own
    ]:
        raise TypeError(".\n".join(lines + [_MIN_SAMPLES] * (method == "hdbscan")))
