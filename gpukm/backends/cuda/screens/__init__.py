"""The screens: fast, approximate distances with an error bound.

Each labels the rows whose nearest centre is certain, and queues the others for the recheck.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.protocol import Array


class ProductTile(NamedTuple):
    """The dot products of some rows with every centre. The next tile overwrites them."""

    first: int
    n_rows: int
    values: Array | None = None
    row_stride: int = 0
    center_stride: int = 0


class Screen(Protocol):
    scale: float  # the margins that it stores are distances times this
    fused: bool  # it uses no library call, so it can skip rows and obey the `halted` flag
    manhattan: bool
    shortlists: bool  # if false, the recheck considers every centre
    coarse: bool  # an 8-bit screen runs first

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]: ...
