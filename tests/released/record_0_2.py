"""Records what release 0.2.0, commit 026f028, stores, in tests/fixtures/026f028/.

To make the folder again, copy tests/released/ into a checkout of that commit, and there run
`python -m tests.released.record_0_2 FOLDER`.
"""

import hashlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

import gpukm
from tests.released.bits import rows

X, WIDE = rows(120, 5) * np.float32([1, 2, 1, 0.5, 1]), rows(240, 128)
GAPS = np.where(np.arange(600).reshape(120, 5) % 47 == 3, np.nan, X)
SPARSE = csr_array(rows(150, 60, np.float64))
SPARSE.data[SPARSE.data < 1.9] = 0  # they stay stored
PLACES = pd.DataFrame(rows(120, 2, np.float64) * 20, columns=["longitude", "latitude"])
INDEXED = pa.table(pd.DataFrame(X, np.arange(120) ** 2 % 7, list("abcde")))

_CENTROID = {"k": 4, "random_state": 3, "max_iter": 12, "tol": 0}
_METHODS = {
    "lloyd": (X, _CENTROID),
    "project": (WIDE, _CENTROID | {"k": 7}),
    "sparsify": (WIDE, _CENTROID | {"k": 7}),
    "fekm": (X, _CENTROID | {"init": "random"}),
    "minibatch": (X, _CENTROID | {"batch_size": 32}),
    "medians": (X, _CENTROID),
    "medoids": (X, {"k": 4, "random_state": 3, "init": "random"}),
    "balanced": (X, _CENTROID),
    "mixture": (X, {"k": 3, "random_state": 3}),
    "dbscan": (X, {"eps": 1.1, "min_samples": 4}),
    "hdbscan": (X, {"min_cluster_size": 3, "store_centers": "both"}),
    "agglomerative": (X, {"k": 4}),
}
_SKETCH = {"k": 7, "random_state": 3}
FITS = {
    name + suffix: (data, options | scale | {"method": name})
    for name, (data, options) in _METHODS.items()
    for suffix, scale in {"": {}, "-scale": {"scale": "standard"}}.items()
} | {
    "project-defaults": (WIDE, _SKETCH | {"method": "project"}),
    "project-dim": (WIDE, _SKETCH | {"method": "project", "dim": 16, "refine": 2, "n_init": 2}),
    "project-eps": (WIDE, _SKETCH | {"method": "project", "eps": 0.5}),
    "sparsify-defaults": (WIDE, _SKETCH | {"method": "sparsify"}),
    "sparsify-keep": (WIDE, _SKETCH | {"method": "sparsify", "keep": 0.5}),
    "sparsify-dim": (WIDE, _SKETCH | {"method": "sparsify", "keep": 0.6, "dim": 32}),
    "mixture-diag": (
        X,
        {"method": "mixture", "k": 3, "random_state": 3, "covariance": "diag", "reg_covar": 1e-4},
    ),
    "lloyd-drop": (GAPS, _CENTROID | {"missing": "drop", "scale": "robust"}),
    "hdbscan-drop": (GAPS, {"method": "hdbscan", "min_cluster_size": 3, "missing": "drop"}),
    "mixture-median": (GAPS, {"method": "mixture", "k": 3, "random_state": 3, "missing": "median"}),
    "stored-zeros": (SPARSE, _CENTROID | {"metric": "cosine"}),
    "dbscan-sparse": (SPARSE, {"method": "dbscan", "metric": "cosine", "eps": 0.3}),
    "places": (PLACES, {"method": "dbscan", "metric": "haversine-km", "eps": 450}),
    "indexed": (INDEXED, _CENTROID),
}
RESUMABLE = [
    name
    for name, (_, options) in FITS.items()
    if options.get("method") not in ("dbscan", "hdbscan", "agglomerative") and name != "indexed"
]
ESTIMATORS = {
    "KMeans": (X, {"n_clusters": 4, "random_state": 3}),
    "KMeans-indexed": (INDEXED, {"n_clusters": 4, "random_state": 3}),
    "MiniBatchKMeans": (X, {"n_clusters": 4, "random_state": 3}),
    "KMedians": (X, {"n_clusters": 4, "random_state": 3}),
    "KMedoids": (X, {"n_clusters": 4, "random_state": 3}),
    "KMedoids-seuclidean": (X, {"n_clusters": 4, "random_state": 3, "metric": "seuclidean"}),
    "KMedoids-places": (PLACES / 60, {"n_clusters": 4, "random_state": 3, "metric": "haversine"}),
    "GaussianMixture": (X, {"n_components": 3, "random_state": 3}),
    "DBSCAN": (X, {"eps": 1.1, "min_samples": 4}),
    "DBSCAN-chebyshev": (X, {"eps": 0.7, "min_samples": 4, "metric": "chebyshev"}),
    "DBSCAN-places": (PLACES, {"eps": 450, "metric": "haversine-km"}),
    "HDBSCAN": (X, {"min_cluster_size": 3}),
    "AgglomerativeClustering": (X, {"n_clusters": 4}),
}
# Every documented member of any model but `n_passes`, which a resumed fit lowers.
_MEMBERS = """
    labels sizes method metric backend columns scale missing centers inertia n_iter converged
    sketch_labels medoid_indices eps min_samples core_indices min_cluster_size
    cluster_selection_method cluster_selection_epsilon max_cluster_size allow_single_cluster
    store_centers probabilities outlier_scores core_distances centroids medoids spanning_tree
    linkage linkage_matrix distance_threshold covariance log_likelihood lower_bounds weights means
    covariances
"""


def fit(name, **more):
    data, options = FITS[name]
    return gpukm.fit(data, backend="numpy", **options | more)


def plain(value):
    """As JSON gives it back, with a hash for an array."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:12]}"
    return json.loads(json.dumps(value))


def members(model):
    """Those that the model has in that release."""
    return [name for name in _MEMBERS.split() if hasattr(model, name)] + ["history", "predict"]


def describe(model, data, names):
    computed = {
        "history": lambda: np.array([step.shift for step in getattr(model, "history", ())]),
        "predict": lambda: model.predict(data),
    }
    return {
        name: plain(computed[name]() if name in computed else getattr(model, name))
        for name in names
    }


def edited():
    model = fit("lloyd-scale")
    model.centers[1, :2] = X[7, :2]
    return model


def _interrupted(name, path):
    """Stops the fit in its second iteration, or in its first if it has just two."""
    total, steps = [], []
    fit(name, callback=total.append)
    stop = min(2, len(total) - 1)
    assert stop, f"the fit {name!r} ends before it can be interrupted"

    def interrupt(step):
        steps.append(step)
        if len(steps) == stop:
            raise KeyboardInterrupt

    try:
        fit(name, checkpoint=path, callback=interrupt)
    except KeyboardInterrupt:
        return len(total) - stop


def record(folder):
    def store(name, value):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))

    expected = {}
    for name, (data, _) in FITS.items():
        model = fit(name)
        model.save(folder / f"{name}.gpukm")
        expected[name] = describe(model, data, [*members(model), "n_passes"])
        store(name, model)  # with all that `predict` has cached
        if name in RESUMABLE:
            expected[f"{name}.checkpoint"] = _interrupted(name, folder / f"{name}.checkpoint")
    for name, (data, options) in ESTIMATORS.items():
        estimator = getattr(gpukm, name.partition("-")[0])(**options).fit(data)
        fitted = [each for each in vars(estimator) if each.endswith("_") and each != "result_"]
        fitted = [each for each in fitted if each != "feature_names_in_"]
        expected[name] = describe(estimator, data, [*fitted, "predict"])
        store(name, estimator)
    store("edited", model := edited())
    expected["edited"] = describe(model, X, members(model)) | {"score": model.score(X)}
    store("Choice", choice := gpukm.choose_k(X, [2, 3], criterion="bic", scale="minmax"))
    expected["Choice"] = {
        "bic": list(choice.bic.values()),
        "fits": [describe(model, X, members(model)) for model in choice.fits.values()],
    }
    store("Profile", profile := fit("lloyd").profile(X))
    expected["Profile"] = profile.to_records()
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
