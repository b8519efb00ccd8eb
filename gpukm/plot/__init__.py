"""Pictures of a fit. Each function returns a Matplotlib figure, and draws on `figure` if given."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("gpukm.plot needs Matplotlib: pip install matplotlib") from error

from gpukm.plot.centroid import centers, convergence
from gpukm.plot.density import condensed_tree, k_distance
from gpukm.plot.hierarchy import dendrogram
from gpukm.plot.mixture import ellipses, likelihood
from gpukm.plot.profiles import profile
from gpukm.plot.scatter import clusters
from gpukm.plot.scores import choice

__all__ = [
    "centers",
    "choice",
    "clusters",
    "condensed_tree",
    "convergence",
    "dendrogram",
    "ellipses",
    "k_distance",
    "likelihood",
    "profile",
]
