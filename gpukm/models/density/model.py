"""What the results of DBSCAN and HDBSCAN share."""

from dataclasses import dataclass

from gpukm.models.fitted_rows import RowsModel


@dataclass(frozen=True, kw_only=True, eq=False)
class DensityClustering(RowsModel):
    """What a density method returns: a `DBSCANClustering` or an `HDBSCANClustering`.

    Attributes:
        labels: Each row's cluster, as int32; -1 for noise, and for a dropped row.
        n_clusters: How many clusters there are, which may be none.
        min_samples: As given to `fit`.
    """

    __module__ = "gpukm"  # pickles name the public path
    _has_noise = True

    min_samples: int
