"""scikit-learn estimators over `gpukm.fit`. docs/migrating.md lists the differences."""

from gpukm.estimators.density import DBSCAN, HDBSCAN
from gpukm.estimators.graph import Leiden, SpectralClustering
from gpukm.estimators.hierarchy import AgglomerativeClustering
from gpukm.estimators.kmeans import KMeans
from gpukm.estimators.medians import KMedians
from gpukm.estimators.medoids import KMedoids
from gpukm.estimators.minibatch import MiniBatchKMeans
from gpukm.estimators.mixture import GaussianMixture
from gpukm.estimators.neighbors import KNeighborsTransformer
from gpukm.migrations.modules import keep_released_paths

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "GaussianMixture",
    "KMeans",
    "KMedians",
    "KMedoids",
    "KNeighborsTransformer",
    "Leiden",
    "MiniBatchKMeans",
    "SpectralClustering",
]

keep_released_paths()
