"""The k-medians estimator."""

from typing import Any

from gpukm.estimators.centroid import CentroidEstimator


class KMedians(CentroidEstimator):
    """Manhattan distances, and medians for centres."""

    __module__ = "gpukm"  # pickles name the public path
    _method = "medians"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        improve: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.improve = improve
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        return {"method": "medians", "tol": self.tol, "improve": self.improve}
