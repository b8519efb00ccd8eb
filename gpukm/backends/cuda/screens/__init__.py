"""The screens. Each labels the rows it is certain of, and lists the rest for the recheck."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.protocol import Array


class ProductTile(NamedTuple):
    """Some rows' products with every centre, valid until the next tile is asked for."""

    first: int
    n_rows: int
    values: Array | None = None
    row_stride: int = 0
    center_stride: int = 0


class Screen(Protocol):
    scale: float  # of the margins that it leaves
    fused: bool  # made of our own kernels, which can skip rows and do nothing once halted
    manhattan: bool
    shortlists: bool  # if not, the recheck goes over every centre
    coarse: bool  # an 8-bit screen goes first

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]: ...
