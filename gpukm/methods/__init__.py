"""The table of methods. `fit`'s checks and help and the command line's flags all follow from it."""

from gpukm.methods.balanced.method import Balanced
from gpukm.methods.density.dbscan import Dbscan
from gpukm.methods.density.hdbscan import Hdbscan
from gpukm.methods.fekm.method import Fekm
from gpukm.methods.graph.leiden import Leiden
from gpukm.methods.graph.spectral import Spectral
from gpukm.methods.hierarchy.method import Agglomerative
from gpukm.methods.kmeans.lloyd import Lloyd
from gpukm.methods.kmeans.minibatch import MiniBatch
from gpukm.methods.medians import Medians
from gpukm.methods.medoids.method import Medoids
from gpukm.methods.method import Method
from gpukm.methods.mixture.method import GaussianMixture
from gpukm.methods.multilevel.method import Multilevel
from gpukm.methods.sketches.project import Project
from gpukm.methods.sketches.sparsify import Sparsify

_TABLE: list[type[Method]] = [
    Lloyd,
    Project,
    Sparsify,
    Fekm,
    Multilevel,
    MiniBatch,
    Medians,
    Medoids,
    Balanced,
    Dbscan,
    Hdbscan,
    GaussianMixture,
    Agglomerative,
    Leiden,
    Spectral,
]

METHODS = {method.name: method for method in _TABLE}
