"""Fast, exact clustering: one answer, bit for bit, on a GPU or a CPU."""

from gpukm.api import fit
from gpukm.methods.problem import Iteration
from gpukm.result import Clustering

__all__ = ["Clustering", "Iteration", "fit"]
