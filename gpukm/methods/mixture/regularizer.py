"""What is added to the variances, so that no covariance is singular."""

from typing import NamedTuple, Self

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.methods.mixture.spreads import ColumnSpreads

_SHARE = 1e-6  # of a column's squared spread; scikit-learn adds as much to a unit variance
_LEAST = 1e-250  # so that it has an inverse
_LEAST_OWN_SHARE = 2.0**-40  # of a variance; less would be lost as the covariance is factorised
_SWAMPING_SHARE = 0.01  # of a squared spread
_NEARLY_CONSTANT = 0.9  # of the rows share a value: too few are left to show the column's spread


class Regularizer(NamedTuple):
    amounts: float | HostArray  # one for all the columns, or one for each
    own_share: float = 0.0  # a variance gets this share of itself instead, if that is more

    @classmethod
    def following(cls, spreads: ColumnSpreads, preferred: float | None = None) -> Self:
        """In proportion to the columns' scales; or the `preferred` amount, if it is harmless."""
        if preferred is not None:
            varying = spreads.sampled[spreads.tied_shares < _NEARLY_CONSTANT]
            least = (varying if len(varying) else spreads.of_all_columns()).min()
            if preferred <= _SWAMPING_SHARE * least * least:
                return cls(preferred, _LEAST_OWN_SHARE)
        amounts = np.maximum(_SHARE * np.square(spreads.of_all_columns()), _LEAST)
        return cls(amounts, _LEAST_OWN_SHARE)

    @property
    def least(self) -> float:
        return float(np.min(self.amounts))

    def added_to(self, variances: HostArray) -> HostArray:
        return np.asarray(variances + np.maximum(self.amounts, self.own_share * variances))
