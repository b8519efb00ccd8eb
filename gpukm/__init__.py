"""Fast, exact clustering: one answer, bit for bit, on a GPU or a CPU."""

from importlib import import_module
from typing import Any

from gpukm.api import fit, linkage, load
from gpukm.batch import fit_batch
from gpukm.choice import choose_k
from gpukm.choice.result import Choice
from gpukm.methods.graph.leiden import Communities
from gpukm.methods.graph.spectral import SpectralPartition
from gpukm.migrations.modules import keep_released_paths
from gpukm.models.clustering import Clustering
from gpukm.models.density.dbscan import DBSCANClustering
from gpukm.models.density.hdbscan import HDBSCANClustering
from gpukm.models.density.model import DensityClustering
from gpukm.models.graph import GraphClustering
from gpukm.models.hierarchy import Hierarchy
from gpukm.models.mixture.model import Mixture
from gpukm.models.profile import CategoryShares, Profile
from gpukm.neighbor_graph import knn, knn_graph
from gpukm.report.writing import write_report, write_segments
from gpukm.run.state import Iteration
from gpukm.scores import (
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)

__version__ = "0.3.0"

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "CategoryShares",
    "Choice",
    "Clustering",
    "Communities",
    "DBSCANClustering",
    "DensityClustering",
    "GaussianMixture",
    "GraphClustering",
    "HDBSCANClustering",
    "Hierarchy",
    "Iteration",
    "KMeans",
    "KMedians",
    "KMedoids",
    "KNeighborsTransformer",
    "Leiden",
    "MiniBatchKMeans",
    "Mixture",
    "Profile",
    "SpectralClustering",
    "SpectralPartition",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "fit",
    "fit_batch",
    "knn",
    "knn_graph",
    "linkage",
    "load",
    "silhouette_samples",
    "silhouette_score",
    "write_report",
    "write_segments",
]

for _function in (
    choose_k,
    fit,
    fit_batch,
    knn,
    knn_graph,
    linkage,
    load,
    write_report,
    write_segments,
):
    _function.__module__ = __name__  # pickles name the public path
for _score in calinski_harabasz_score, davies_bouldin_score, silhouette_samples, silhouette_score:
    _score.__module__ = __name__
keep_released_paths()


def __getattr__(name: str) -> Any:
    """scikit-learn and Matplotlib are slow to import, so they wait until they are needed."""
    if name == "plot":
        return import_module("gpukm.plot")
    if name in __all__:
        return getattr(import_module("gpukm.estimators"), name)
    raise AttributeError(f"module 'gpukm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plot", "__version__"]
