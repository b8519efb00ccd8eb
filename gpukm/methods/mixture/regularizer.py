"""What is added to the variances, so that no covariance is singular."""

from typing import NamedTuple, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.one_hot import are_indicators
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.methods.mixture.spreads import ColumnSpreads

_FRACTION = 1e-6  # times a column's spread²; scikit-learn adds the same to a unit variance
_LEAST = 1e-250  # so that it has an inverse
_LEAST_OWN_FRACTION = (
    2.0**-40
)  # times the variance; less would be lost in the Cholesky factorisation
_SWAMPING_FRACTION = 0.01  # an amount above this x a column's spread² swamps that column
_NEARLY_CONSTANT = 0.9  # if this fraction of the rows share a value, the spread is unreliable


class Regularizer(NamedTuple):
    amounts: float | HostArray  # one for all the columns, or one for each
    own_fraction: float = 0.0  # a variance gets this fraction of itself instead, if that is more

    @classmethod
    def following(cls, spreads: ColumnSpreads, preferred: float | None = None) -> Self:
        """Amounts proportional to each column's spread²; or `preferred`, if it swamps no column."""
        if preferred is not None:
            varying = spreads.sampled[spreads.tied_fractions < _NEARLY_CONSTANT]
            least = (varying if len(varying) else spreads.of_all_columns()).min()
            if preferred <= _SWAMPING_FRACTION * least * least:
                return cls(preferred, _LEAST_OWN_FRACTION)
        amounts = np.maximum(_FRACTION * np.square(spreads.of_all_columns()), _LEAST)
        return cls(amounts, _LEAST_OWN_FRACTION)

    def at_least(self, floors: HostArray) -> Self:
        return self._replace(amounts=np.maximum(self.amounts, floors))

    @property
    def least(self) -> float:
        return float(np.min(self.amounts))

    def added_to(self, variances: HostArray) -> HostArray:
        return np.asarray(variances + np.maximum(self.amounts, self.own_fraction * variances))


def indicator_floors(preprocessing: Preprocessing) -> HostArray | None:
    """The least amounts for scaled rows with categories: 0 but for the indicators.

    An indicator is constant in a component of one category, whose density would then have no
    bound, whatever the weight of a mismatch. With this floor, a mismatch of weight 1 is 3.5 of such
    a component's standard deviations. A higher one lets EM merge pure components into one.
    """
    if not preprocessing.categorical or (divisors := preprocessing.divisors) is None:
        return None
    heights = 1 / (divisors * preprocessing.categorical_weight)
    return np.where(are_indicators(preprocessing.categorical, len(heights)), heights, 0) ** 2 / 6
