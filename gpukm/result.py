"""Pickles made by the first release name this module."""

from gpukm.api import load
from gpukm.models.clustering import Clustering

__all__ = ["Clustering", "load"]
