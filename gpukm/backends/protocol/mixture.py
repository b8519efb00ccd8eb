"""Gaussian mixtures, for dense rows. Each backend has these in mixture.py."""

from typing import NamedTuple, Protocol

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import Moments
from gpukm.backends.protocol.rows import Array, Block, Rows


class Posterior(NamedTuple):
    """A value for each row."""

    labels: Array  # int32: the component of the highest level, ties to the lowest index
    probabilities: Array  # that component's share
    log_densities: Array


class MixtureOps(Protocol):
    """All arithmetic is float64, and no multiplication is fused with an addition.

    A row's *level* in a component is log_peak - min(q, FARTHEST) / 2. q is the sum of the squares
    of z = (row - mean) @ factor, in the order of the reference distance. Each z[a] is added up
    from column 0 to column a. The row's `odds` there are those of its level less its highest, and
    its *share* is those odds over their total, an exact integer. Its log-density is the highest
    level plus log(total / 2**ODDS_BITS).
    """

    def posterior(self, rows: Rows, components: Components) -> Posterior: ...

    def shares(self, rows: Rows, components: Components) -> Array:
        """n x k."""

    def add_moments(self, block: Block, components: Components, moments: Moments) -> Array:
        """Adds each row to the components, by its shares. Returns the rows' log-densities."""

    def add_labelled_moments(
        self, block: Block, labels: Array, shares: Array | None, moments: Moments
    ) -> None:
        """Adds each row to the one component that it is labelled with, with its share or 1."""
