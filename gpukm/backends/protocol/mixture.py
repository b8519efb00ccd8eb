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

    A row's weighted log-probability in a component is

        log_prob = log_peak - min(q, FARTHEST) / 2,

    where q is the sum of the squares of z = (row - mean) @ factor, in the order of the reference
    distance. Each z[a] is added up from column 0 to column a.

    Let w = fixed_point_exp(log_prob - the row's highest log_prob). The w are integers, so their
    total over the components is exact. The responsibility is w / total, and the row's log-density
    is its highest log_prob + log(total / 2**EXP_BITS).
    """

    def posterior(self, rows: Rows, components: Components) -> Posterior: ...

    def responsibilities(self, rows: Rows, components: Components) -> Array:
        """The n x k responsibilities."""

    def add_moments(self, block: Block, components: Components, moments: Moments) -> Array:
        """Adds each row to the moments, weighted by its responsibilities. Returns log-densities."""

    def add_labelled_moments(
        self, block: Block, labels: Array, responsibilities: Array | None, moments: Moments
    ) -> None:
        """Adds each row to its labelled component only, with the given responsibility or 1."""
