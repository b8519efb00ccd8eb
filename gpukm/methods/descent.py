"""Pickles made by the first release name this module."""

from gpukm.run.state import Iteration

__all__ = ["Iteration"]
