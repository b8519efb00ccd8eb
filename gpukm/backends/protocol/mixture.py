"""Gaussian mixtures, for dense rows. Each backend has these in mixture.py."""

from typing import NamedTuple, Protocol

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.protocol.rows import Array, Block, Rows


class Posterior(NamedTuple):
    """A value for each row."""

    labels: Array  # int32: the likeliest component, ties to the lowest index
    probabilities: Array  # that component's responsibility
    log_densities: Array


class MixtureOps(Protocol):
    """All arithmetic is float64, and no multiplication is fused with an addition.

    A row's *level* in a component is its weighted log-probability,

        level = log_peak - min(q, FARTHEST) / 2,

    where q is the sum of the squares of z = (row - mean) @ factor, in the order of the reference
    distance. Each z[a] is added up from column 0 to column a.

    The row's integer weight there is odds(level - its highest level). Its responsibility, or
    *share*, is those odds divided by their total over the components, which is an exact integer.
    Its log-density is the highest level + log(total / 2**ODDS_BITS).
    """

    def posterior(self, rows: Rows, components: Components) -> Posterior: ...

    def shares(self, rows: Rows, components: Components) -> Array:
        """The n x k responsibilities."""

    def add_moments(self, block: Block, components: Components, moments: Moments) -> Array:
        """Adds each row to the moments, weighted by its responsibilities. Returns log-densities."""

    def add_labelled_moments(
        self, block: Block, labels: Array, shares: Array | None, moments: Moments
    ) -> None:
        """Adds each row to its labelled component only, with the given responsibility or 1."""
