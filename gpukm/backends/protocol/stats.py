"""Summaries that do not depend on the order of the values. Each backend has these in stats.py."""

from fractions import Fraction
from typing import Protocol

from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol.rows import Array, Rows


class StatsOps(Protocol):
    def extent(self, rows: Rows) -> Extent:
        """The largest magnitude among the values, and the least that is not zero."""

    def total(self, values: Array, weights: Array | None = None) -> Fraction:
        """The exact sum of finite, non-negative float64 values, each times its weight."""
