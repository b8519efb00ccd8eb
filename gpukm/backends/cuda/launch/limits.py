"""What a device offers a launch, and the arithmetic of dividing work."""

from typing import NamedTuple


class Limits(NamedTuple):
    capability: int  # 90 for sm_90
    processors: int
    shared_bytes: int  # the most that one block can ask for


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size
