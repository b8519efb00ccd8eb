"""Every method's result from one seed, to compare two builds. As a script, it pickles them."""

import pickle
import sys
from pathlib import Path

import numpy as np

import gpukm
from gpukm.methods import METHODS
from gpukm.models.model import Model
from tests.every_method import assert_same_model, options_for
from tests.released.bits import WEIGHTS, rows, sparse

SMALL = {"max_iter": 5, "dim": 12, "keep": 0.4, "batch_size": 100, "eps": 3.4}


def results():
    X, narrow, csr = rows(300, 40), rows(300, 5, np.float64), sparse(300, 60, np.float64)
    places = rows(300, 2, np.float64) * 20

    def fit(rows, method, **options):
        k = None if method in ("dbscan", "hdbscan", "leiden") else 4
        options = options_for(method, **SMALL) | options
        return gpukm.fit(rows, k, random_state=0, backend="numpy", **options)

    found = {name: fit(X, name) for name in METHODS}
    for metric in "cosine", "euclidean":
        found[f"sparse, {metric}"] = fit(csr, "lloyd", metric=metric, sample_weight=WEIGHTS[:300])
    for method in "project", "sparsify", "hdbscan":
        found[f"sparse, {method}"] = fit(csr, method)
    for linkage in "single", "average", "complete":
        found[linkage] = fit(narrow, "agglomerative", linkage=linkage)
    for covariance in "full", "tied", "diag", "spherical":
        found[covariance] = fit(narrow, "mixture", covariance=covariance)
    for method in "lloyd", "hdbscan":
        found[f"places, {method}"] = fit(places, method, metric="haversine-km")
    found["scaled"] = fit(
        np.where(narrow > 3, np.nan, narrow), "lloyd", scale="standard", missing="mean"
    )
    labels = found["lloyd"].labels
    return found | {
        "transform": found["lloyd"].transform(X),
        "probabilities": found["full"].predict_proba(narrow),
        "neighbours": gpukm.knn(X, 5, metric="cosine", backend="numpy"),
        "silhouettes": gpukm.silhouette_samples(X, labels, backend="numpy"),
        "sparse silhouettes": gpukm.silhouette_samples(csr, labels, backend="numpy"),
        "Davies-Bouldin": gpukm.davies_bouldin_score(X, labels, backend="numpy"),
        "Calinski-Harabasz": gpukm.calinski_harabasz_score(X, labels, backend="numpy"),
    }


def assert_same_as_here(file):
    found = pickle.loads(file.read_bytes())
    for name, expected in results().items():
        print(name)  # the last line then names a result that differs
        compare = assert_same_model if isinstance(expected, Model) else np.testing.assert_equal
        compare(found[name], expected)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(results()))
