"""A scaled model's centres, which users see in the original units and labelling needs scaled."""

from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.models.centers import checked_centers


class ScaledCenters(NamedTuple):
    """Keeps the fit's scaled centres, as rounding makes them unrecoverable from the user's."""

    scaled: HostArray
    original: HostArray  # a private copy, which shows what a user has edited since

    def matching(self, centers: HostArray, preprocessing: Preprocessing) -> HostArray:
        """`centers` scaled. Values that the user has not edited keep the fit's exact bits."""
        if centers.shape[1] != self.original.shape[1]:
            raise ValueError(
                f"the centres have {centers.shape[1]} columns, but the model scales "
                f"{self.original.shape[1]}"
            )
        comparable = centers.shape == self.original.shape and centers.dtype == self.scaled.dtype
        if comparable and np.array_equal(centers, self.original):
            return self.scaled
        scaled = preprocessing.scaled(centers, centers.dtype)
        if comparable:
            np.copyto(scaled, self.scaled, where=centers == self.original)
        return checked_centers(scaled, "the scaled centres")

    def check_stored(self, preprocessing: Preprocessing) -> None:
        """Whether a file's two arrays are the same centres but for rounding."""
        scaled, centers = self
        if (scaled.shape, scaled.dtype) != (centers.shape, centers.dtype):
            raise ValueError("its scaled_centers do not have its centres' shape and type")
        assert preprocessing.offsets is not None
        assert preprocessing.divisors is not None
        scaled, kind = checked_centers(scaled, "scaled_centers"), np.finfo(centers.dtype)
        with np.errstate(all="ignore"):
            sizes = np.abs(preprocessing.offsets) + np.abs(centers) + kind.tiny
            slack = 8 * kind.eps * (sizes + float(kind.tiny) * preprocessing.divisors)
            gaps = np.abs(scaled * preprocessing.divisors + preprocessing.offsets - centers)
        if not (gaps <= slack).all():
            raise ValueError("its scaled_centers are not its centres, scaled")
