"""scikit-learn estimators over `gpukm.fit`. docs/migrating.md lists the differences."""

from gpukm.estimators.kmeans import KMeans, MiniBatchKMeans
from gpukm.estimators.medians import KMedians
from gpukm.estimators.medoids import KMedoids

__all__ = ["KMeans", "KMedians", "KMedoids", "MiniBatchKMeans"]
