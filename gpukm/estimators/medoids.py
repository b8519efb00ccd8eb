"""The k-medoids estimator."""

from typing import Any, Self

from gpukm.estimators.centroid import CentroidEstimator
from gpukm.models.clustering import Clustering


class KMedoids(CentroidEstimator):
    """Rows for centres; `medoid_indices_` says which."""

    __module__ = "gpukm"  # pickles name the public path
    _method = "medoids"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "manhattan",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        return {"method": "medoids", "metric": self.metric}

    def _keep(self, result: Clustering) -> Self:
        self.medoid_indices_ = result.medoid_indices
        return super()._keep(result)
