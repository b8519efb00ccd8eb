"""A fitted scaling and filling of the columns."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.one_hot import CategoricalColumn

Scale = Literal["standard", "minmax", "robust"]
Missing = Literal["error", "drop", "mean", "median"]
SCALES, MISSING = get_args(Scale), get_args(Missing)

_MOST_DECIMALS = 6
_WEIGHT_RANGE = 1e6


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """A missing value becomes its column's fill, and then x becomes (x - offset) / divisor.

    The arrays have a float64 for each column. They are None until they have been learned from
    the rows, and where the options do not need them. Places are never scaled; if their longitude
    comes first, `scaled` swaps the two columns instead, and `unscaled` swaps them back.

    With `categorical` columns, the columns here are the features that one_hot.py makes. An
    indicator has the offset 0, and a divisor that gives a mismatch its weight.
    """

    scale: Scale | None = None
    missing: Missing = "error"
    fills: HostArray | None = None
    offsets: HostArray | None = None
    divisors: HostArray | None = None
    longitude_first: bool = False
    categorical: tuple[CategoricalColumn, ...] = ()
    categorical_weight: float = 1.0
    has_names: bool = True  # if X had none, its categorical columns are found by their places

    def __post_init__(self) -> None:
        if self.scale is not None:
            checks.one_of("scale", self.scale, SCALES)
        checks.one_of("missing", self.missing, MISSING)
        weight = checks.positive("categorical_weight", self.categorical_weight)
        if not 1 / _WEIGHT_RANGE <= weight <= _WEIGHT_RANGE:
            raise ValueError(
                f"categorical_weight must be between {1 / _WEIGHT_RANGE:g} and {_WEIGHT_RANGE:g}, "
                f"not {weight:g}"
            )
        object.__setattr__(self, "categorical_weight", weight)  # as JSON can hold it

    @property
    def is_default(self) -> bool:
        return not self.rescales and self.missing == "error" and not self.longitude_first

    @property
    def rescales(self) -> bool:
        """Whether it has offsets and divisors, once it is learned."""
        return self.scale is not None or bool(self.categorical)

    @property
    def imputes(self) -> bool:
        return self.missing in ("mean", "median")

    @property
    def arrays(self) -> dict[str, HostArray]:
        """Those that have been learned, by name."""
        every = {"fills": self.fills, "offsets": self.offsets, "divisors": self.divisors}
        return {name: array for name, array in every.items() if array is not None}

    def without_scale(self) -> "Preprocessing":
        return replace(self, scale=None, offsets=None, divisors=None)

    def settings(self) -> dict[str, Any]:
        """For a checkpoint. A default is None, as in the checkpoints that have neither."""
        return {
            "scale": self.scale,
            "missing": None if self.missing == "error" else self.missing,
            "categorical": [column.name for column in self.categorical] or None,
            "categorical_weight": self.categorical_weight if self.categorical else None,
        }

    def filled(self, rows: HostArray) -> HostArray:
        return rows if self.fills is None else np.where(np.isnan(rows), self.fills, rows)

    def scaled(self, rows: HostArray, dtype: np.dtype[Any]) -> HostArray:
        """Computed in float64, and then rounded to `dtype`."""
        with np.errstate(all="ignore"):
            if self.offsets is not None:
                rows = np.subtract(rows, self.offsets, dtype=np.float64)
                rows /= self.divisors
            return (rows[:, ::-1] if self.longitude_first else rows).astype(dtype)

    def unscaled(self, centers: HostArray) -> HostArray:
        """In the original units, and of the same type.

        Scaling rounds, so several values give each scaled one. Where a short decimal is among
        them it is taken: a cluster of zeros has its centre at 0, and not at 1e-17.
        """
        if self.offsets is None:
            return centers[:, ::-1].copy() if self.longitude_first else centers
        with np.errstate(all="ignore"):
            nearest = centers * self.divisors + self.offsets
            values = nearest.astype(centers.dtype)
            for decimals in range(_MOST_DECIMALS, -1, -1):
                short = (nearest.round(decimals) + 0.0).astype(centers.dtype)  # never -0.0
                np.copyto(values, short, where=self.scaled(short, centers.dtype) == centers)
        return values
