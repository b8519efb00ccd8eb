"""The screens. Each labels the rows it is certain of, and lists the rest for the recheck."""

from collections.abc import Mapping
from typing import Any, Protocol

from gpukm.backends.cuda.launch.loader import Launch
from gpukm.backends.protocol import Array


class Screen(Protocol):
    scale: float  # of the margins that it leaves
    fused: bool  # made of our own kernels, which can skip rows and do nothing once halted
    manhattan: bool
    shortlists: bool  # if not, the recheck goes over every centre
    coarse: bool  # an 8-bit screen goes first

    def launches(self, halted: Array, work: Mapping[str, Any], centers: Array) -> list[Launch]: ...
